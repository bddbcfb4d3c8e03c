#pragma once

#include <array>
#include <cstddef>
#include <source_location>
#include <vector>

#include "tests/emulator/device/intrinsics.hpp"
#include "tests/emulator/emulator.hpp"

namespace troupe::emulator {

/// The 16 bytes that each lane names in an instruction; null for a lane that takes no part.
using lane_pieces = std::array<const void*, warp_size>;

/// While it exists, it counts what the warps' `ldmatrix` and `cp.async` ask of memory.
class traffic_meter {
public:
  explicit traffic_meter(memory_traffic& totals);
  traffic_meter(const traffic_meter&) = delete;
  traffic_meter& operator=(const traffic_meter&) = delete;
  ~traffic_meter();

  void count_matrices(const lane_pieces& rows);

  /// Lanes run one after another, so their nth copies at one place in the source are gathered into
  /// one instruction. `shared` is null if the lane sits it out, and `global` if it reads nothing.
  void note_copy(const void* shared, const void* global, std::source_location where);

  /// Comes when all lanes of the running warp have stopped.
  void count_copies();

private:
  struct warp_copy {
    lane_pieces shared{};
    lane_pieces global{};
  };

  struct copy_site {
    std::source_location where;
    std::array<std::size_t, warp_size> visits{};
    std::vector<warp_copy> copies;
  };

  copy_site& site_at(std::source_location where);

  memory_traffic& totals_;
  std::vector<copy_site> sites_;
};

/// Null unless the running kernel's traffic is counted.
extern traffic_meter* active_meter;

}  // namespace troupe::emulator
