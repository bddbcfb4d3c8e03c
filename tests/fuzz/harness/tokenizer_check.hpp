#pragma once

#include <string_view>

#include "text/tokenizer.hpp"

namespace troupe::fuzz {

/// Encodes and decodes `bytes` in every way, and asserts what holds for any tokenizer.
void check_tokenizer(const tokenizer& subject, std::string_view bytes);

}  // namespace troupe::fuzz
