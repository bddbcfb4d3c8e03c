#if defined(__x86_64__)

#include "tests/cpu/emulated_byte_dot.hpp"

#include "cpu/kernels/avx2_integers.hpp"
#include "cpu/kernels/multiply_integers.hpp"

namespace troupe::test {
namespace {

struct emulated_integers : kernels::avx2_integers {
  static constexpr int integer_rows = 5;
  static constexpr bool has_byte_dot = true;

  [[gnu::noinline]] static words dot_bytes(words sums, words unsigned_bytes, words signed_bytes) {
    for (int shift = 0; shift < 32; shift += 8) {
      const signed_words factors = reinterpret_cast<signed_words>(signed_bytes << shift) >> 24;
      sums += ((unsigned_bytes << shift) >> 24) * reinterpret_cast<words>(factors);
    }
    return sums;
  }
};

}  // namespace

kernel_set emulated_byte_dot_kernels() {
  kernel_set set = avx2_kernels();
  set.name = "emulated_byte_dot";
  set.integer_product = kernels::integer_product<emulated_integers>();
  return set;
}

}  // namespace troupe::test

#endif
