#pragma once

#include <memory>
#include <string>

#include "http/responses/store.hpp"
#include "http/wire_format.hpp"

namespace troupe {

/// What a request says of its response, apart from the answer.
struct response_options {
  std::string id;
  std::string settings_json;  ///< The members that a response has from its start.

  response_store* store = nullptr;  ///< Null if it is not to be kept.
  std::string stored_id;
  std::shared_ptr<const stored_turn> previous;
  std::string input_json;  ///< The request's own messages, as a `message_list` writes them.
};

std::shared_ptr<event_writer> make_response_events(response_options options);
std::shared_ptr<reply_collector> make_response_collector(response_options options);

}  // namespace troupe
