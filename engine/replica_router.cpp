#include "engine/replica_router.hpp"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "base/keyed_random.hpp"

namespace troupe {
namespace {

/// Stretches grow with their position, so a million tokens make only some 500 marks.
constexpr int least_stretch_tokens = 16;
constexpr int stretch_divisor = 64;
/// The further prompts of a list have no say.
constexpr std::size_t enough_marks = 4096;

/// A prefix below an eighth of the prompts, such as a template's opening, attracts nothing.
constexpr int least_prefix_divisor = 8;

/// The margin lets a few conversations come back at once, though another replica is idle.
bool is_much_busier(int unfinished, int least_unfinished) {
  constexpr int margin = 3;
  return unfinished > least_unfinished + least_unfinished / 2 + margin;
}

void add_marks(const sequence_spec& sequence, std::vector<prefix_mark>& marks) {
  std::uint64_t hash =
      std::hash<std::string>{}(sequence.scope.adapter + sequence.scope.owner + sequence.scope.salt);
  int position = 0;
  int marked = 0;
  for (const token_id token : sequence.tokens) {
    hash = mix_bits(hash + static_cast<std::uint32_t>(token) + 1);
    if (++position - marked == std::max(least_stretch_tokens, marked / stretch_divisor)) {
      marks.push_back({hash, position - marked});
      marked = position;
    }
  }
}

}  // namespace

request_outline outline_of(std::span<const sequence_spec> sequences) {
  request_outline outline{.sequences = static_cast<int>(sequences.size())};
  for (const sequence_spec& sequence : sequences) {
    const bool serves_others = sequence.scope.private_name.empty() && !sequence.window.is_set();
    if (serves_others && sequence.sibling == 0 && outline.marks.size() < enough_marks) {
      outline.tokens += std::ssize(sequence.tokens);
      add_marks(sequence, outline.marks);
    }
  }
  return outline;
}

std::int64_t prefix_memory::known_tokens(std::span<const prefix_mark> marks) const {
  std::int64_t total = 0;
  for (const prefix_mark& mark : marks) {
    total += by_hash_.contains(mark.hash) ? mark.tokens : 0;
  }
  return total;
}

/// From the tail, so that a prompt's head is forgotten last, as in the cache.
void prefix_memory::note(std::span<const prefix_mark> marks) {
  for (const prefix_mark& mark : std::views::reverse(marks)) {
    if (const auto known = by_hash_.find(mark.hash); known != by_hash_.end()) {
      by_age_.splice(by_age_.end(), by_age_, known->second);
    } else {
      by_hash_.emplace(mark.hash, by_age_.insert(by_age_.end(), mark));
      spare_tokens_ -= mark.tokens;
    }
  }
  while (spare_tokens_ < 0) {
    spare_tokens_ += by_age_.front().tokens;
    by_hash_.erase(by_age_.front().hash);
    by_age_.pop_front();
  }
}

replica_router::replica_router(int replicas, std::int64_t cache_tokens, int max_unfinished)
    : replicas_(replicas, {prefix_memory(cache_tokens)}), max_unfinished_(max_unfinished) {}

int replica_router::choose(const request_outline& request,
                           const std::vector<bool>& has_failed) const {
  const auto all = std::views::iota(0, static_cast<int>(replicas_.size()));
  const int idlest = std::ranges::min(all, {}, [&](int index) {
    return std::pair<bool, int>(has_failed[index], replicas_[index].unfinished);
  });
  return std::ranges::min(all, {}, [&](int index) {
    const replica_view& view = replicas_[index];
    const std::int64_t known = view.prefixes.known_tokens(request.marks);
    // Among equals they take turns, so that all caches fill even if requests come one by one.
    return std::tuple(has_failed[index], !has_room(view, request),
                      is_much_busier(view.unfinished, replicas_[idlest].unfinished),
                      known * least_prefix_divisor < request.tokens ? 0 : -known, view.unfinished,
                      view.last_turn);
  });
}

void replica_router::assign(int replica, const request_outline& request) {
  replica_view& view = replicas_.at(replica);
  if (has_room(view, request)) {
    view.prefixes.note(request.marks);
  }
  view.unfinished += request.sequences;
  view.last_turn = ++turns_;
}

}  // namespace troupe
