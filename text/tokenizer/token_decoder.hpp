#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "text/tokenizer/normalizer.hpp"

namespace troupe {

/// Turns tokens' spellings into text. Its steps run in the order of its members, in which a token
/// gives the same bytes anywhere but at the start of a text. Streams and grammars depend on that.
struct token_decoder {
  struct metaspace {
    std::string mark;         ///< Stands for a space.
    bool drops_first = true;  ///< But for nothing in a text's first token.
  };
  /// Puts a space before each token but the first, and those that continue a word.
  struct word_pieces {
    std::string prefix;
    bool cleans_up = true;  ///< Nor before English punctuation and contractions.
  };
  /// Takes a character off the start of the whole text.
  struct strip {
    std::string character;
    std::size_t most = 0;
  };

  /// What a token adds to a text that has begun, which may be part of a character.
  std::string bytes_of(std::string_view spelling) const;

  /// A whole text, as valid UTF-8. Not for a byte-level decoder, whose text is just the bytes.
  std::string join(std::span<const std::string_view> spellings) const;

  bool is_byte_level = false;  ///< It then has no other step.
  normalizer replacing;
  std::optional<metaspace> spaces;
  std::optional<word_pieces> words;
  bool byte_fallback = false;
  strip stripping;
};

}  // namespace troupe
