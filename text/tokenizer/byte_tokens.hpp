#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/ids.hpp"
#include "text/tokenizer/vocabulary.hpp"

// SentencePiece falls back on tokens such as "<0xC4>" for the bytes of an unknown character.

namespace troupe {

/// Nothing unless every byte has a token.
std::optional<std::vector<token_id>> find_byte_tokens(const vocabulary& tokens,
                                                      std::string_view bytes);

/// Nothing for any other kind of token.
std::optional<char> byte_of_token(std::string_view spelling);

}  // namespace troupe
