#pragma once

#include "http/field.hpp"
#include "http/wire_format.hpp"

namespace troupe {

std::vector<std::string> read_stop_strings(const field& given);
std::string read_cache_salt(const field& body);

/// What holds for any request that computes a prompt.
generation_request read_serving_fields(const field& body, const served_model& model);
/// The same for a model that generates, whatever the request asks of the answer.
generation_request read_basic_fields(const field& body, const served_model& model);

generation_call read_chat_request(std::string_view body, const served_model& model,
                                  const std::string& reply_id);
generation_call read_completion_request(std::string_view body, const served_model& model,
                                        const std::string& reply_id);

inline const wire_format chat_format{"chatcmpl-", read_chat_request};
inline const wire_format completion_format{"cmpl-", read_completion_request};

}  // namespace troupe
