#pragma once

#include <string>
#include <string_view>

namespace troupe {

/// `text` as valid UTF-8 that cannot drive a terminal. Line feeds and tabs stay, carriage returns
/// go, and the other control characters, C1's too, are spelled as in "\x1b".
std::string terminal_text(std::string_view text);

/// The same as one short line, for a message.
std::string terminal_line(std::string_view text);

}  // namespace troupe
