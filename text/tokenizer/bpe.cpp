#include "text/tokenizer/bpe.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "text/tokenizer/byte_tokens.hpp"
#include "text/utf8.hpp"

namespace troupe {

bpe_model::bpe_model(vocabulary tokens, const string_list& merge_halves, bpe_options options)
    : tokens_(std::move(tokens)), merges_(merge_halves, tokens_), options_(options) {
  index_characters();
}

bpe_model::bpe_model(vocabulary tokens, merge_table merges, bpe_options options)
    : tokens_(std::move(tokens)), merges_(std::move(merges)), options_(options) {
  index_characters();
}

void bpe_model::index_characters() {
  for (char32_t code = 0; code < byte_alphabet_limit; ++code) {
    std::string character;
    append_utf8(character, code);
    token_by_character_[code] = tokens_.find(character);
  }
}

void bpe_encoder::encode(std::string_view word, std::vector<token_id>& output) {
  if (const auto whole = model_.options_.ignore_merges ? model_.tokens_.find(word) : std::nullopt) {
    output.push_back(*whole);
    return;
  }
  split_into_symbols(word);
  merge_symbols();
  for (const auto& remaining : symbols_) {
    if (remaining.token != none) {
      output.push_back(remaining.token);
    }
  }
}

void bpe_encoder::split_into_symbols(std::string_view word) {
  const auto& options = model_.options_;
  symbols_.clear();
  // As in the tokenizers library, fallback bytes overtake an unknown token that is still owed.
  bool owes_unknown = false;
  const auto settle_unknown = [&] {
    if (std::exchange(owes_unknown, false)) {
      add_symbol(*options.unknown);
    }
  };
  while (!word.empty()) {
    const auto first = first_character(word);
    const auto character = word.substr(0, first.size_bytes);
    word.remove_prefix(first.size_bytes);
    const auto token = first.code < byte_alphabet_limit ? model_.token_by_character_[first.code]
                                                        : model_.tokens_.find(character);
    if (token) {
      settle_unknown();
      add_symbol(*token);
    } else if (!(options.byte_fallback && add_fallback_symbols(character))) {
      if (!options.fuse_unknown) {
        settle_unknown();
      }
      owes_unknown = options.unknown.has_value();
    }
  }
  settle_unknown();
}

bool bpe_encoder::add_fallback_symbols(std::string_view character) {
  const auto bytes = find_byte_tokens(model_.tokens_, character);
  if (!bytes) {
    return false;
  }
  for (const token_id token : *bytes) {
    add_symbol(token);
  }
  return true;
}

void bpe_encoder::add_symbol(token_id token) {
  const auto position = static_cast<std::int32_t>(symbols_.size());
  symbols_.push_back({token, position - 1, position + 1});
}

void bpe_encoder::merge_symbols() {
  if (symbols_.size() < 2) {
    return;
  }
  symbols_.back().next = none;
  for (std::int32_t position = 0; position != none; position = symbols_[position].next) {
    offer_merge_at(position);
  }
  while (!candidates_.empty()) {
    std::pop_heap(candidates_.begin(), candidates_.end(), std::greater{});
    const auto [rank, position] = candidates_.back();
    candidates_.pop_back();
    const auto* merge = merge_at(position);
    if (merge == nullptr || merge->rank != rank) {
      continue;
    }
    auto& left = symbols_[position];
    auto& right = symbols_[left.next];
    left.token = merge->joined;
    left.next = right.next;
    right.token = none;
    if (left.next != none) {
      symbols_[left.next].previous = position;
    }
    offer_merge_at(left.previous);
    offer_merge_at(position);
  }
}

const merge_table::merge* bpe_encoder::merge_at(std::int32_t position) const {
  if (position == none) {
    return nullptr;
  }
  const auto& left = symbols_[position];
  if (left.token == none || left.next == none) {
    return nullptr;
  }
  return model_.merges_.find(left.token, symbols_[left.next].token);
}

void bpe_encoder::offer_merge_at(std::int32_t position) {
  if (const auto* merge = merge_at(position)) {
    candidates_.push_back({merge->rank, position});
    std::push_heap(candidates_.begin(), candidates_.end(), std::greater{});
  }
}

}  // namespace troupe
