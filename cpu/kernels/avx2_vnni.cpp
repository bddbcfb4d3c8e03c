#if defined(__x86_64__)

#include "cpu/kernels/avx2_integers.hpp"
#include "cpu/kernels/multiply_integers.hpp"

namespace troupe {
namespace {

struct avx2_vnni_integers : kernels::avx2_integers {
  /// Enough sums to cover the instruction's latency.
  static constexpr int integer_rows = 6;
  static constexpr bool has_byte_dot = true;

  static words dot_bytes(words sums, words unsigned_bytes, words signed_bytes) {
    return own(_mm256_dpbusd_avx_epi32(raw(sums), raw(unsigned_bytes), raw(signed_bytes)));
  }
};

}  // namespace

integer_kernels avx2_vnni_product() {
  return kernels::integer_product<avx2_vnni_integers>();
}

}  // namespace troupe

#endif
