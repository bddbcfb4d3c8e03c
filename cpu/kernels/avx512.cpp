#if defined(__x86_64__)

#include "cpu/kernels/avx512_integers.hpp"
#include "cpu/kernels/instantiate.hpp"

namespace troupe {

kernel_set avx512_kernels() {
  return kernels::instantiate<kernels::avx512_integers>("avx512");
}

}  // namespace troupe

#endif
