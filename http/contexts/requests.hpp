#pragma once

#include <string>
#include <string_view>

#include "http/field.hpp"
#include "http/wire_format.hpp"

namespace troupe {

/// Refuses an absent value, and one that no context can have.
std::string read_context_id(const field& given);

/// Reads what any call that makes a context says of it. Without an `id`, it gets a random one.
context_label read_context_label(const field& body);

/// The generation that makes the context that `body` describes.
/// Only the model's names and adapters are used.
generation_request read_new_context(const field& body, const served_model& model);

generation_call read_context_request(std::string_view body, const served_model& model,
                                     const std::string& reply_id);

inline const wire_format context_format{"ctxreq-", read_context_request};

}  // namespace troupe
