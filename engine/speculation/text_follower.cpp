#include "engine/speculation/text_follower.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "base/keyed_random.hpp"

namespace troupe {
namespace {

constexpr int most_chain_links = 16;

// Around the last place, a single token is enough of a match.
constexpr int near_behind = 8;
constexpr int near_ahead = 128;
/// That place is forgotten after so many tokens without a sure match.
constexpr int patience = 48;
/// A match that is near beats a far one that is not longer by more than this.
constexpr int worth_of_nearness = 2;
constexpr int sure_length = 4;

int common_ending(std::span<const token_id> one, std::span<const token_id> other) {
  const auto most = std::min({one.size(), other.size(), std::size_t{text_follower::longest_match}});
  one = one.last(most);
  return static_cast<int>(std::mismatch(one.rbegin(), one.rend(), other.rbegin()).first -
                          one.rbegin());
}

}  // namespace

text_follower::match text_follower::find(std::span<const token_id> text,
                                         std::span<const token_id> sequence) {
  index(text);
  const auto length = static_cast<int>(sequence.size());
  if (last_found_ && !stays_near_ && length - last_found_->sequence_length > patience) {
    last_found_.reset();
  }
  const int expected = last_found_ ? last_found_->next + length - last_found_->sequence_length
                                   : static_cast<int>(text.size());
  const auto rank = [&](const match& found) {
    return std::pair(found.length + (found.is_near ? worth_of_nearness : 0),
                     -std::abs(found.next - expected));
  };
  match best;
  const auto consider = [&](int next, bool is_near) {
    const match found{next, common_ending(text.first(next), sequence), is_near};
    if (found.length > (is_near ? 0 : 1) && rank(found) > rank(best)) {
      best = found;
    }
  };
  if (last_found_ && length > 0) {
    const int end = std::min(last_found_->next + near_ahead, static_cast<int>(text.size()));
    for (int next = std::max(last_found_->next - near_behind, 1); next < end; ++next) {
      if (text[next - 1] == sequence.back()) {
        consider(next, true);
      }
    }
  }
  if (length >= 2 && !latest_.empty()) {
    int next = latest_[bucket_of(sequence)];
    for (int link = 0; link < most_chain_links && next != 0; ++link, next = earlier_[next]) {
      consider(next, false);
    }
  }
  if (best.length >= sure_length) {
    last_found_ = {best.next, length};
  }
  return best;
}

void text_follower::index(std::span<const token_id> text) {
  if (text.size() > latest_.size()) {
    latest_.assign(std::bit_ceil(2 * text.size()), 0);
    earlier_.clear();
  }
  for (std::size_t next = earlier_.size(); next < text.size(); ++next) {
    earlier_.push_back(
        next < 2 ? 0 : std::exchange(latest_[bucket_of(text.first(next))], static_cast<int>(next)));
  }
}

/// Of their last two.
std::size_t text_follower::bucket_of(std::span<const token_id> tokens) const {
  const std::span<const token_id> pair = tokens.last(2);
  return mix_bits(static_cast<std::uint64_t>(pair[0]) << 32 | static_cast<std::uint32_t>(pair[1])) &
         (latest_.size() - 1);
}

}  // namespace troupe
