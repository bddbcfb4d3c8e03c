#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/tokenizer/added_tokens.hpp"
#include "text/tokenizer/definition.hpp"
#include "text/tokenizer/string_list.hpp"
#include "text/tokenizer/word_cache.hpp"

namespace troupe {

/// A definition, with the tables that encoding and decoding look things up in.
struct tokenizer_parts {
  /// Throws `error` if the definition's stages do not fit together.
  explicit tokenizer_parts(tokenizer_definition source);

  /// As the decoder reads it. Empty for an id without a token.
  std::string_view spelling_of(token_id token) const;

  tokenizer_definition definition;

  added_token_finder before_normalizing;
  added_token_finder after_normalizing;
  added_token_finder special_verbatim;  ///< Every special token, as a chat template writes it.

  std::unordered_map<std::string, token_id> added_id_by_content;
  std::unordered_map<token_id, std::string> added_spellings;
  string_list bytes_by_id;
  std::vector<bool> special_by_id;

  mutable word_cache_pool caches;
};

}  // namespace troupe
