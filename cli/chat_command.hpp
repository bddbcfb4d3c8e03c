#pragma once

#include "client/chat/chat.hpp"

namespace CLI {
class App;  // NOLINT(readability-identifier-naming)
}

namespace troupe {

/// If this command is the one given, parsing leaves `options` complete.
CLI::App& add_chat_command(CLI::App& app, chat_options& options);

}  // namespace troupe
