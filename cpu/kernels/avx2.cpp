#if defined(__x86_64__)

#include "cpu/kernels/avx2_integers.hpp"
#include "cpu/kernels/instantiate.hpp"

namespace troupe {

kernel_set avx2_kernels() {
  return kernels::instantiate<kernels::avx2_integers>("avx2");
}

}  // namespace troupe

#endif
