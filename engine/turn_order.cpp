#include "engine/turn_order.hpp"

#include <algorithm>
#include <utility>

namespace troupe {

std::optional<time_point> turn_order::ask(int model, time_point now) {
  seat& own = seats_.at(model);
  if (!std::exchange(own.waits, true)) {
    const duration unused_grace = std::max(own.kept_until, now) - now;
    own.served = std::max(own.served - unused_grace, floor_);
  }
  for (const seat& other : seats_) {
    if (other.began && now < *other.began + longest_turn) {
      return *other.began + longest_turn;
    }
  }
  if (const int next = most_deserving(now); next != model) {
    return seats_[next].waits ? now + longest_turn : seats_[next].kept_until;
  }
  duration least = own.served;
  for (const seat& other : seats_) {
    least = other.waits ? std::min(least, other.served) : least;
  }
  floor_ = std::max(floor_, least);
  own.waits = false;
  own.began = now;
  last_ = model;
  return std::nullopt;
}

void turn_order::leave(int model, time_point now) {
  seat& own = seats_.at(model);
  const bool is_kept = model == last_;
  own.served += std::min(now - *std::exchange(own.began, std::nullopt), longest_turn);
  own.served += is_kept ? grace : duration::zero();
  own.kept_until = is_kept ? now + grace : now;
}

int turn_order::most_deserving(time_point now) const {
  int best = -1;
  duration least = duration::max();
  for (int model = 0; model < std::ssize(seats_); ++model) {
    const seat& each = seats_[model];
    const bool is_last = model == last_;
    // What it has paid for its grace must not count against it until that is over.
    const duration paid = each.waits ? duration::zero() : grace;
    const duration standing = each.served - (is_last ? slice + paid : duration::zero());
    if ((each.waits || (is_last && now < each.kept_until)) && standing < least) {
      best = model;
      least = standing;
    }
  }
  return best;
}

}  // namespace troupe
