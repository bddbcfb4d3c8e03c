#pragma once

// The commonest regexes of tokenizers as plain code, which is several times as fast as PCRE2's. All
// text here is valid UTF-8.

#include <cstddef>
#include <string_view>

namespace troupe {

/// Gives the size of the match at the start of `text`, which is not empty. There always is one.
using word_scanner = std::size_t (*)(std::string_view text);

/// Null for any but a few of the regexes in `word_patterns.hpp`.
word_scanner scanner_for(std::string_view regex);

/// Where the first character of `\p{N}` begins, or the text's size.
std::size_t find_number(std::string_view text);

}  // namespace troupe
