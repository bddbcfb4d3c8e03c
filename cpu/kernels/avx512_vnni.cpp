#if defined(__x86_64__)

#include "cpu/kernels/avx512_integers.hpp"
#include "cpu/kernels/multiply_integers.hpp"

namespace troupe {
namespace {

struct avx512_vnni_integers : kernels::avx512_integers {
  static constexpr bool has_byte_dot = true;

  static words dot_bytes(words sums, words unsigned_bytes, words signed_bytes) {
    return own(_mm512_dpbusd_epi32(raw(sums), raw(unsigned_bytes), raw(signed_bytes)));
  }
};

}  // namespace

integer_kernels avx512_vnni_product() {
  return kernels::integer_product<avx512_vnni_integers>();
}

}  // namespace troupe

#endif
