#pragma once

// What a test can set and see of the CUDA emulator. docs/emulator.md tells the rest.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace troupe::emulator {

constexpr int most_devices = 8;

enum class blas_order {
  same,   ///< cuBLASLt gives the bits of a chain of `ptx::multiply_add`.
  split,  ///< It sums in two halves where the number of rows has an odd number of binary digits.
};

/// Of the streams that carry NCCL's calls.
enum class dropped_waits {
  none,
  before_nccl,  ///< They wait for no event.
  after_nccl,   ///< No stream waits for their events.
};

/// Each has the name of its key in TROUPE_EMULATOR.
struct settings {
  std::uint64_t seed = 1;
  int devices = 4;
  int driver = 13000;   ///< 1000 * major + 10 * minor, or 0 for none.
  int capability = 89;  ///< Of the supported ones, 89 has the least shared memory.
  std::size_t memory = std::size_t{1} << 30;  ///< Bytes on each device.
  bool image = true;                          ///< Whether the kernels are built for the device.
  std::size_t polls = 3;  ///< An event is "not ready" so often, or up to two times less.
  blas_order blas = blas_order::same;
  std::uint64_t fail_at = 0;  ///< The launch, of a kernel or a graph, that fails; the first is 1.
  std::string fail_when;      ///< A launch fails if this file exists.
  std::string report;         ///< The file that gets the counters in the end.
  std::string trace;          ///< The file that gets Chrome's trace events.
  bool nccl = true;           ///< Whether it is installed.
  int nccl_version = 22809;
  std::string nccl_error_when;  ///< An NCCL operation fails asynchronously if this file exists.
  std::string hang_when;        ///< An NCCL operation never ends if this file exists.
  int fail_device = -1;         ///< The only one that those files affect, if any.
  dropped_waits drop_waits = dropped_waits::none;
  bool traffic = false;  ///< Whether it is counted, which takes time.
};

/// Of `ldmatrix` and `cp.async`; plain loads and stores are not seen. A wavefront is one pass
/// through the banks of shared memory, and a sector is 32 aligned bytes of global memory.
struct memory_traffic {
  std::uint64_t matrix_wavefronts = 0;
  std::uint64_t least_matrix_wavefronts = 0;  ///< What there would be without bank conflicts.
  std::uint64_t copy_wavefronts = 0;
  std::uint64_t least_copy_wavefronts = 0;
  std::uint64_t copy_sectors = 0;
  std::uint64_t copied_bytes = 0;  ///< What several lanes of a copy read counts once.
};

struct counters {
  std::uint64_t kernel_launches = 0;  ///< Without those in graphs.
  std::uint64_t graph_launches = 0;
  std::uint64_t graphs_instantiated = 0;
  std::uint64_t blas_products = 0;  ///< Those that have run, in graphs too.
  std::uint64_t allocations = 0;    ///< Of device memory and of pinned memory.
  std::uint64_t bytes_to_host = 0;  ///< By the copies that have run, in graphs too.
  std::uint64_t most_queued_graph_launches = 0;
  std::uint64_t graph_kernels = 0;  ///< Those that have run.
  memory_traffic traffic;
};

/// Reads "key=value,key=value". Throws an `error` for an unknown key or a wrong value.
settings parse_settings(std::string_view text);

/// Starts afresh, which voids all handles and device pointers. Until the first reset, the settings
/// are those of TROUPE_EMULATOR.
void reset(const settings& chosen = {});

counters read_counters();

using launch_watcher =
    std::function<void(const void* kernel, unsigned threads, std::size_t shared_bytes)>;

/// Until the next reset, it is called as each kernel is queued. It must not call the emulator.
void watch_launches(launch_watcher watcher);

/// The latest misuse that the emulator has found and written to stderr, or "".
std::string last_complaint();

/// Whether this processor lets the emulator keep host code and other devices out of device memory.
bool can_lock_device_memory();

}  // namespace troupe::emulator
