#if defined(__aarch64__)

#include "cpu/kernels/instantiate.hpp"
#include "cpu/kernels/neon_vectors.hpp"

namespace troupe {

kernel_set neon_kernels() {
  return kernels::instantiate<kernels::neon_vectors>("neon");
}

}  // namespace troupe

#endif
