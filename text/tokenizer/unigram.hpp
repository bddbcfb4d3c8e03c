#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/ids.hpp"
#include "text/tokenizer/vocabulary.hpp"

namespace troupe {

struct unigram_options {
  token_id unknown = 0;        ///< Stands for a whole run of characters that have no token.
  bool byte_fallback = false;  ///< Such a run becomes tokens such as "<0xC4>".
};

/// Cuts a word into the tokens whose scores have the highest sum.
class unigram_model {
public:
  /// `scores` has one entry for each id. Throws `error` if the parts do not fit together.
  unigram_model(vocabulary tokens, std::vector<double> scores, unigram_options options);

  const vocabulary& tokens() const { return tokens_; }

  void encode(std::string_view word, std::vector<token_id>& output) const;

private:
  /// The best way to cut the start of a word, by its last token.
  struct path {
    double score = 0;
    token_id token = 0;
    std::uint32_t token_bytes = 0;  ///< 0 until a way is found.
  };

  /// One for each size in bytes, from 0.
  std::vector<path> best_paths(std::string_view word) const;
  void encode_unknown(std::string_view run, std::vector<token_id>& output) const;

  vocabulary tokens_;
  std::vector<double> scores_;
  unigram_options options_;
  std::size_t longest_bytes_;
  double unknown_score_ = 0;
};

}  // namespace troupe
