#include "text/tokenizer/word_cache.hpp"

#include <algorithm>

namespace troupe {

void word_cache::add(entry& place, const key& name, std::string_view word,
                     std::span<const token_id> tokens) {
  constexpr std::size_t most_long_words = 1 << 12;
  constexpr std::size_t most_run_tokens = 1 << 16;
  if (++used_entries_ > 1 << (index_bits - 1) || long_words_.size() == most_long_words ||
      long_runs_.size() > most_run_tokens) {
    *this = {};
    return;
  }
  place = {.name = name, .count = static_cast<std::uint16_t>(tokens.size())};
  if (word.size() > key::short_bytes) {
    place.long_word = static_cast<std::uint16_t>(long_words_.size());
    long_words_.emplace_back(word);
  }
  if (tokens.size() <= place.tokens.size()) {
    std::ranges::copy(tokens, place.tokens.begin());
  } else {
    place.tokens[0] = static_cast<token_id>(long_runs_.size());
    long_runs_.insert(long_runs_.end(), tokens.begin(), tokens.end());
  }
}

std::unique_ptr<word_cache> word_cache_pool::take() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) {
    return std::make_unique<word_cache>();
  }
  std::unique_ptr<word_cache> cache = std::move(idle_.back());
  idle_.pop_back();
  return cache;
}

void word_cache_pool::give_back(std::unique_ptr<word_cache> cache) {
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(cache));
}

}  // namespace troupe
