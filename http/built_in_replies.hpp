#pragma once

#include <string_view>

#include "http/message.hpp"

namespace troupe {

/// Throws `error` unless the web page has a file of that name.
reply_part page_file_reply(std::string_view name);

reply_part openapi_reply();

}  // namespace troupe
