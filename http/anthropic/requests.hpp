#pragma once

#include <stop_token>
#include <string>
#include <string_view>

#include "http/wire_format.hpp"

namespace troupe {

generation_call read_message_request(std::string_view body, const served_model& model,
                                     const std::string& reply_id);

/// Turns a request's body into its reply's, or throws `error`.
std::string answer_count_tokens(std::string_view body, const served_model& model,
                                const std::stop_token& abandoned);

inline const wire_format messages_format{"msg_", read_message_request};

}  // namespace troupe
