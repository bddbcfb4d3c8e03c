#pragma once

#include <string_view>
#include <vector>

#include "base/ids.hpp"
#include "text/tokenizer.hpp"

namespace troupe {

/// The tokens of `text` where it goes on from other tokens: with no special tokens around it, and
/// without the space that a SentencePiece-style tokenizer puts before a whole text.
std::vector<token_id> encode_continuation(const tokenizer& reader, std::string_view text,
                                          bool split_special_tokens = false);

}  // namespace troupe
