#pragma once

#include <cuda_runtime.h>

#include "base/operation_params.hpp"
#include "gpu/kernels/weights_view.hpp"

namespace troupe::gpu {

/// A gated matrix is stored as so many gates, then their values, and so on, which brings a gate
/// and its value to one thread of a tensor-core tile.
constexpr int gate_group = 8;

constexpr int gate_row(int output) {
  return output / gate_group * 2 * gate_group + output % gate_group;
}

/// What turns a stored row's sum into an output.
struct product_finish {
  const float* bias = nullptr;  ///< By stored row; may be null.
  activation function = activation::none;
  bool gated = false;
};

/// The order of a sum does not depend on the tile.
struct product_job {
  tensor_view out;
  tensor_view in;
  weights_view weights;  ///< Of the type of `in`.
  product_finish finish;
  int row_step = 1;  ///< The rows of `out` lie so many times their length apart.

  /// Whether 16-byte copies and tensor cores can take it.
  bool is_regular() const { return in.type != number_type::f32 && in.columns % 8 == 0; }
};

/// The rows of a tile, in a product of so many.
constexpr int tile_rows_for(int rows) {
  if (rows <= 32) {
    return rows <= 8 ? 8 : 32;
  }
  return rows <= 256 ? 64 : 128;
}

/// Consecutive rows of a grouped product's output that take the same matrix.
struct alignas(16) row_group {
  int matrix = 0;
  int first_row = 0;
  int rows = 0;
  int first_tile = 0;
};

/// There are tiles for any grouping. Those that are left over have a group without rows.
struct tile_table {
  row_group* groups = nullptr;  ///< By tile, on the device.
  int count = 0;
  int rows = 0;  ///< Of a tile.
};

/// Products with several matrices in one launch. Each has the bits that it would have alone.
struct grouped_job {
  product_job all;  ///< Its weights and bias are the first matrix's, which the others follow.
  tile_table tiles;
  const int* input_rows = nullptr;  ///< By row of the output; null if they are the same.
  /// Whether the matrices take the rows of the input and the output by turns, `row_step` of them.
  bool is_by_turns = false;

  /// With all of the input, in which `input_row` finds the group's.
  constexpr product_job part(const row_group& group) const {
    const int first = group.matrix * all.weights.rows;
    product_finish finish = all.finish;
    finish.bias = finish.bias != nullptr ? finish.bias + first : nullptr;
    return {all.out.slice(group.first_row, group.rows), all.in, all.weights.matrix(group.matrix),
            finish, all.row_step};
  }

  constexpr int input_row(const row_group& group, int row) const {
    if (is_by_turns) {
      return group.first_row + row * all.row_step;
    }
    return input_rows != nullptr ? input_rows[group.first_row + row] : group.first_row + row;
  }
};

/// Puts the 16-bit inputs of each group into the order of its matrix's columns. Like the products'
/// output, `out` has the groups' rows.
struct reorder_job {
  tensor_view out;
  grouped_job products;
};

/// Completes sums that cuBLASLt made.
struct finish_job {
  tensor_view out;
  tensor_view sums;
  product_finish finish;
};

/// Fills a tensor with seeded numbers of both signs and many sizes.
struct noise_job {
  tensor_view out;
};

/// Sets `*differs` to 1 if two f32 tensors differ in any bit.
struct compare_job {
  tensor_view left;
  tensor_view right;
  int* differs;
};

void enqueue(cudaStream_t stream, const reorder_job& job);
void enqueue(cudaStream_t stream, const finish_job& job);
void enqueue(cudaStream_t stream, const noise_job& job);
void enqueue(cudaStream_t stream, const compare_job& job);

/// These take regular jobs only. The inputs of a grouped one have been through any `reorder_job`.
void enqueue_tiled(cudaStream_t stream, const product_job& job);
void enqueue_tiled(cudaStream_t stream, const grouped_job& job);

/// What `enqueue_tiled` does with quantized weights.
void enqueue_packed(cudaStream_t stream, const product_job& job);
void enqueue_packed(cudaStream_t stream, const grouped_job& job);

void enqueue_plain(cudaStream_t stream, const product_job& job);
void enqueue_plain(cudaStream_t stream, const grouped_job& job);

}  // namespace troupe::gpu
