#pragma once

#include "base/adapter_params.hpp"
#include "gpu/kernels/product.hpp"
#include "gpu/kernels/step_view.hpp"

namespace troupe::gpu {

/// Zeros pad each part's rank to a multiple of this, so that rows come in loads of 16 bytes.
constexpr int rank_multiple = 8;

/// Up to so many blocks share the inputs of a sum of `shrink`.
constexpr int max_shrink_spans = 8;

struct device_update_part {
  const void* expand = nullptr;  ///< `outputs` rows of `rank`.
  int first_output = 0;          ///< In the order of the checkpoint, also if the matrix is gated.
  int outputs = 0;
  int first_rank = 0;
  int rank = 0;
  float scale = 0;
};

/// A `matrix_update` on the device. One whose bytes are all zero changes nothing.
struct device_update {
  const void* shrink = nullptr;  ///< Those of all parts, stacked.
  int ranks = 0;
  int part_count = 0;
  device_update_part parts[max_matrix_parts];
};

/// Kernels find adapters through this, so a graph serves any that are loaded later.
struct update_table {
  device_update* entries = nullptr;  ///< On the device. Those of `no_adapter` come first.
  int slots = 0;
  int matrices = 0;
  int most_ranks = 0;  ///< Of any entry.

  constexpr device_update* of(adapter_slot slot) const {
    return entries + static_cast<std::ptrdiff_t>(slot - no_adapter) * matrices;
  }
};

/// Adds each row's update to the bare sums of a product, and finishes them.
struct adapter_job {
  step_view step;
  adapter_params params;
  update_table table;
  product_job product;
  tensor_view sums;
  /// Room for `max_shrink_spans` rows of `most_ranks` for each of the product's.
  float* shrunk = nullptr;
};

void enqueue(cudaStream_t stream, const adapter_job& job);

}  // namespace troupe::gpu
