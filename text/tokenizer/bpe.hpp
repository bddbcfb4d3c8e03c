#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/ids.hpp"
#include "text/tokenizer/byte_alphabet.hpp"
#include "text/tokenizer/merge_table.hpp"
#include "text/tokenizer/vocabulary.hpp"

namespace troupe {

struct bpe_options {
  bool ignore_merges = false;  ///< A word that is a token is taken whole.
  bool byte_fallback = false;  ///< A character without a token becomes tokens such as "<0xC4>".
  std::optional<token_id> unknown;  ///< Without it, a character that has no token is dropped.
  bool fuse_unknown = false;        ///< One unknown token stands for a whole run.
};

/// Byte-pair encoding: a word starts as its characters, and neighbours join in order of rank.
class bpe_model {
public:
  bpe_model(vocabulary tokens, const string_list& merge_halves, bpe_options options);
  bpe_model(vocabulary tokens, merge_table merges, bpe_options options);

  const vocabulary& tokens() const { return tokens_; }

private:
  friend class bpe_encoder;

  void index_characters();

  vocabulary tokens_;
  merge_table merges_;
  bpe_options options_;
  std::array<std::optional<token_id>, byte_alphabet_limit> token_by_character_;
};

/// One thread's use of a model. It keeps its working memory from word to word.
class bpe_encoder {
public:
  explicit bpe_encoder(const bpe_model& model) : model_(model) {}

  /// Appends the tokens of `word` to `output`, in O(n log n) time.
  void encode(std::string_view word, std::vector<token_id>& output);

private:
  static constexpr std::int32_t none = -1;

  /// A link in the word's list of tokens. One that has joined its left neighbour holds `none`.
  struct symbol {
    token_id token;
    std::int32_t previous;
    std::int32_t next;
  };

  /// A merge of the symbol at `position` with the next, which later merges may make stale.
  struct candidate {
    std::uint32_t rank;
    std::int32_t position;

    auto operator<=>(const candidate&) const = default;
  };

  void split_into_symbols(std::string_view word);
  bool add_fallback_symbols(std::string_view character);
  void add_symbol(token_id token);

  void merge_symbols();
  const merge_table::merge* merge_at(std::int32_t position) const;
  void offer_merge_at(std::int32_t position);

  const bpe_model& model_;
  std::vector<symbol> symbols_;
  std::vector<candidate> candidates_;  ///< A heap with the lowest rank, then the leftmost, on top.
};

}  // namespace troupe
