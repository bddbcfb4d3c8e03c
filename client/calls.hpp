#pragma once

#include <functional>
#include <optional>
#include <string>

#include "client/replies.hpp"
#include "client/transfer_pool.hpp"

namespace troupe {

struct answer_handlers {
  std::function<void(const answer_chunk&)> on_chunk;
  /// Without a failure only if the server has said that the answer is complete.
  std::function<void(std::optional<client_failure>)> on_end;
};

/// Asks for a streamed chat or completion.
void start_answer(transfer_pool& pool, const server_url& url, std::string body,
                  answer_handlers handlers);

/// `wanted`, or if that is empty the first model of the API at `api`. Either way it throws an
/// `error` that points to `url_flag` if no server is there. The pool must be idle.
std::string choose_model(transfer_pool& pool, const server_url& api, const std::string& wanted,
                         const char* url_flag);

}  // namespace troupe
