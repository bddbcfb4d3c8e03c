#pragma once

#include "cpu/kernels/attend.hpp"
#include "cpu/kernels/kernel_set.hpp"
#include "cpu/kernels/multiply.hpp"
#include "cpu/kernels/multiply_integers.hpp"
#include "cpu/kernels/multiply_widened.hpp"
#include "cpu/kernels/row_kernels.hpp"

namespace troupe::kernels {

template <class V>
integer_kernels integer_product_if_any() {
  if constexpr (requires { V::integer_rows; }) {
    return integer_product<V>();
  } else {
    return {};
  }
}

/// Every kernel is a template over `V`, also where it makes no use of it. Otherwise the linker
/// could give one instruction set the copy that was compiled for another.
template <class V>
kernel_set instantiate(const char* name) {
  return {.name = name,
          .lanes = V::lanes,
          .tile_rows = V::tile_rows,
          .f32_product = product<V, panel_format::f32>(),
          .f16_product = product<V, panel_format::f16>(),
          .bf16_product = product<V, panel_format::bf16>(),
          .integer_product = integer_product_if_any<V>(),
          .multiply_widened = multiply_widened<V>,
          .widen_column = widen_column<V>,
          .add = add<V>,
          .normalize = normalize<V>,
          .soft_cap = soft_cap<V>,
          .rotate = rotate<V>,
          .store_head = store_head<V>,
          .attend = attend<V>,
          .softmax = {maximum<V>, exponentiate<V>}};
}

}  // namespace troupe::kernels
