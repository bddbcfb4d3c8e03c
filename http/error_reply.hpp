#pragma once

#include <string>
#include <string_view>

#include "base/error.hpp"
#include "http/message.hpp"

namespace troupe {

/// OpenAI's error object.
std::string error_json(const error_info& failure);

/// Its `code`, or its `type` where it has none.
std::string_view error_name(const error_info& failure);

/// That object, with the status and the headers that tell a client whether to try again.
reply_part error_reply(const error_info& failure);

/// The same shape for a request that fails as HTTP, such as a 405 or a 413.
reply_part refusal_reply(int status, std::string_view code, std::string_view message);

/// What to tell the client of a caught exception. Anything but an `error` is our own fault: its
/// text goes to the log only.
error_info describe(const std::exception& caught);

}  // namespace troupe
