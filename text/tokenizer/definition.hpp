#pragma once

#include <variant>
#include <vector>

#include "base/ids.hpp"
#include "text/tokenizer/added_tokens.hpp"
#include "text/tokenizer/bpe.hpp"
#include "text/tokenizer/normalizer.hpp"
#include "text/tokenizer/pre_tokenizer.hpp"
#include "text/tokenizer/token_decoder.hpp"
#include "text/tokenizer/unigram.hpp"
#include "text/tokenizer/word_piece.hpp"

namespace troupe {

/// A special token of a pair of texts, or one of the texts.
struct pair_piece {
  static constexpr token_id first_text = -1;
  static constexpr token_id second_text = -2;

  token_id token = 0;
  int type = 0;
};

/// The tokens that `add_special_tokens` puts around a text.
struct token_frame {
  std::vector<token_id> before;
  std::vector<token_id> after;
  /// Empty if the file's template for pairs is of no use.
  std::vector<pair_piece> pair = {{pair_piece::first_text, 0}, {pair_piece::second_text, 1}};
};

using word_model = std::variant<bpe_model, word_piece_model, unigram_model>;

/// A tokenizer's stages, in order, and free of the format that they were read from.
struct tokenizer_definition {
  const vocabulary& tokens() const {
    return std::visit([](const auto& any) -> const vocabulary& { return any.tokens(); }, model);
  }

  std::vector<added_token> added_tokens;
  normalizer normalization;
  pre_tokenizer splitting;
  word_model model;
  token_frame frame;
  token_decoder decoding;
};

}  // namespace troupe
