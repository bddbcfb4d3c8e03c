#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/client_options.hpp"

namespace troupe {

struct chat_turn {
  std::string role;
  std::string content;
};

struct answer_wishes {
  std::optional<int> max_tokens;
  bool wants_usage = false;
};

/// The bodies of requests for a streamed answer.
std::string chat_body(const std::vector<chat_turn>& messages, const answer_wishes& wishes,
                      const client_options& client);
std::string completion_body(const std::string& prompt, const answer_wishes& wishes,
                            const client_options& client);

}  // namespace troupe
