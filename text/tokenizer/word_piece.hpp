#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/ids.hpp"
#include "text/tokenizer/vocabulary.hpp"

namespace troupe {

struct word_piece_options {
  token_id unknown = 0;
  std::string prefix;  ///< Begins each token but a word's first.
  std::size_t max_word_characters = 0;
};

/// Takes the longest token that fits, again and again. A word that is too long, or that leaves a
/// rest, is one unknown token.
class word_piece_model {
public:
  word_piece_model(vocabulary tokens, word_piece_options options);

  const vocabulary& tokens() const { return tokens_; }

  void encode(std::string_view word, std::vector<token_id>& output) const;

private:
  bool encode_known(std::string_view word, std::vector<token_id>& output) const;

  vocabulary tokens_;
  word_piece_options options_;
  std::size_t longest_bytes_;
};

}  // namespace troupe
