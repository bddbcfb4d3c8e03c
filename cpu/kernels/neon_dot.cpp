#if defined(__aarch64__)

#include "cpu/kernels/multiply_integers.hpp"
#include "cpu/kernels/neon_vectors.hpp"

namespace troupe {
namespace {

struct neon_dot_integers : kernels::neon_vectors {
  /// 12 sums, their 12 totals, 2 weights and some inputs nearly fill the registers.
  static constexpr int integer_rows = 6;
  static constexpr bool has_byte_dot = true;

  /// Both are signed. A tile has the same inputs in all lanes, so the first stands for them.
  static words dot_bytes(words sums, words weights, words inputs) {
    // With the intrinsic, g++ spends as many instructions on moving the inputs as on the products.
    asm("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(weights), "w"(inputs[0]));
    return sums;
  }
};

}  // namespace

integer_kernels neon_dot_product() {
  integer_kernels product = kernels::integer_product<neon_dot_integers>();
  // Narrow levels stay below 128, where a byte means the same either way.
  product.takes_unsigned_bytes = false;
  return product;
}

}  // namespace troupe

#endif
