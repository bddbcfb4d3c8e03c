#include "engine/speculation/step_costs.hpp"

#include <algorithm>
#include <cmath>

namespace troupe {

void step_costs::observe(double work, duration elapsed) {
  const auto size = static_cast<std::size_t>(2 * std::log2(std::max(work, 1.0)));
  point& mean = means_[std::min(size, means_.size() - 1)];
  const double seconds = to_seconds(elapsed);
  // Whatever disturbs a step makes it slower.
  const double weight = mean.work == 0 ? 1 : (seconds < mean.seconds ? 0.5 : 0.125);
  mean.work += weight * (work - mean.work);
  mean.seconds += weight * (seconds - mean.seconds);
  make_hull();
}

double step_costs::seconds(double work) const {
  if (hull_.empty()) {
    return 0;
  }
  const auto right = std::ranges::upper_bound(hull_, work, {}, &point::work);
  if (right == hull_.begin()) {
    return right->seconds;
  }
  const point left = right[-1];
  const auto slope = [](point from, point to) {
    return (to.seconds - from.seconds) / (to.work - from.work);
  };
  if (right != hull_.end()) {
    return left.seconds + (work - left.work) * slope(left, *right);
  }
  // The truth lies between the last slope and proportion. Hope gets it measured.
  const double last_slope = hull_.size() > 1 ? slope(right[-2], left) : 0;
  return left.seconds + (work - left.work) * std::max(last_slope, slope({}, left) / 4);
}

void step_costs::make_hull() {
  hull_.clear();
  const auto lies_below = [](point middle, point from, point to) {
    return (middle.seconds - from.seconds) * (to.work - from.work) <
           (to.seconds - from.seconds) * (middle.work - from.work);
  };
  for (const point next : means_) {
    if (next.work == 0) {
      continue;
    }
    while (!hull_.empty() &&
           (hull_.back().seconds >= next.seconds ||
            (hull_.size() > 1 && !lies_below(hull_.back(), hull_[hull_.size() - 2], next)))) {
      hull_.pop_back();
    }
    hull_.push_back(next);
  }
}

}  // namespace troupe
