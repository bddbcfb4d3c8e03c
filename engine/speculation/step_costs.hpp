#pragma once

#include <array>
#include <vector>

#include "base/time.hpp"

namespace troupe {

/// How long steps take, by their work. While a device waits on memory the curve is flat, and then
/// it rises. It is the lower convex hull of what has been measured, so a size that was slow once,
/// and is avoided for that, does not stand in the way of larger ones.
class step_costs {
public:
  void observe(double work, duration elapsed);

  /// 0 until a step has been observed.
  double seconds(double work) const;

private:
  struct point {
    double work = 0;
    double seconds = 0;
  };

  void make_hull();

  std::array<point, 32> means_;  ///< Two for each doubling of the work.
  std::vector<point> hull_;
};

}  // namespace troupe
