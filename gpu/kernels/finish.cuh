#pragma once

#include "gpu/kernels/numbers.cuh"
#include "gpu/kernels/product.hpp"

namespace troupe::gpu {

__device__ inline float activate(activation function, float x) {
  if (function == activation::silu) {
    return x / (1 + expf(-x));
  }
  if (function == activation::gelu_tanh) {
    // x / 2 * (1 + tanh(y)) is x / (1 + exp(-2 y)), which does not cancel for negative x.
    constexpr float twice_root_of_two_over_pi = 1.5957691216F;
    return x / (1 + expf(-twice_root_of_two_over_pi * (x + 0.044715F * x * x * x)));
  }
  if (function == activation::gelu) {
    constexpr float root_of_a_half = 0.7071067812F;
    return x / 2 * (1 + erff(root_of_a_half * x));
  }
  if (function == activation::clamped_swiglu) {
    const float gate = x > swiglu_limit ? swiglu_limit : x;
    return gate / (1 + expf(-swiglu_slope * gate));
  }
  return function == activation::tanh ? tanhf(x) : x;
}

/// What an activated gate multiplies. A NaN comes through.
__device__ inline float gated_value(activation function, float value) {
  if (function != activation::clamped_swiglu) {
    return value;
  }
  return (fabsf(value) > swiglu_limit ? copysignf(swiglu_limit, value) : value) + 1;
}

/// `value_sum` is that of the row a group further on, and counts only if the matrix is gated.
__device__ inline float finish_output(const product_finish& finish, int stored_row, float sum,
                                      float value_sum) {
  const auto biased = [&](float bare, int row) {
    return finish.bias != nullptr ? bare + finish.bias[row] : bare;
  };
  const float activated = activate(finish.function, biased(sum, stored_row));
  return finish.gated
             ? activated * gated_value(finish.function, biased(value_sum, stored_row + gate_group))
             : activated;
}

/// The output that a gated matrix's stored row is the gate or the value of.
constexpr int gated_output(int stored_row) {
  return stored_row / (2 * gate_group) * gate_group + stored_row % gate_group;
}

/// Takes one token's sums of a stored row and of the row a group further on.
__device__ inline void store_outputs(const product_job& job, int row, int stored_row, float upper,
                                     float lower) {
  const auto put = [&](int output, int of_row, float sum) {
    if (row < job.out.rows && output < job.out.columns) {
      store(job.out, row * job.row_step, output, finish_output(job.finish, of_row, sum, lower));
    }
  };
  if (job.finish.gated) {
    put(gated_output(stored_row), stored_row, upper);
  } else {
    put(stored_row, stored_row, upper);
    put(stored_row + gate_group, stored_row + gate_group, lower);
  }
}

}  // namespace troupe::gpu
