#pragma once

#include <optional>
#include <string>

#include "client/client_options.hpp"

namespace troupe {

struct chat_options {
  client_options client;
  std::string url = "http://127.0.0.1:8000/v1";
  std::string system_prompt;
  std::optional<std::string> only_message;  ///< "-" stands for all of the standard input.
  bool shows_speed = false;
};

/// Chats over the standard streams. Gives the exit status, or throws `error`.
int run_chat(chat_options options);

}  // namespace troupe
