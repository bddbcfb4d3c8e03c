#pragma once

// What surrounds the products of experts. A "pair" is one choice of one row.

#include <cuda_runtime.h>

#include "base/expert_params.hpp"
#include "gpu/kernels/product.hpp"
#include "gpu/kernels/step_view.hpp"

namespace troupe::gpu {

/// See `backend::route`.
struct route_job {
  step_view step;
  tensor_view routes;
  tensor_view scores;
  int first_row;
  routing_params params;
};

/// Gives a place to each pair whose expert is here, expert by expert. The order within an expert is
/// left to chance, since no product's bits depend on it.
struct sort_job {
  tensor_view routes;
  int first_expert;
  int experts;  ///< That are here.
  tile_table tiles;
  int* places;         ///< By pair; absent if its expert is elsewhere.
  int* input_rows;     ///< By place.
  int* expert_tokens;  ///< By the model's expert; the pairs are added to it.
};

/// Adds up each row's weighted results, in the order of its choices.
struct blend_job {
  tensor_view out;
  tensor_view routes;
  tensor_view results;  ///< By place.
  const int* places;
  bool has_shared;
};

/// Fills a table for matrices that take the rows by turns, `rows` each.
struct turns_job {
  tile_table tiles;
  int matrices;
  int rows;
};

void enqueue(cudaStream_t stream, const turns_job& job);
void enqueue(cudaStream_t stream, const route_job& job);
void enqueue(cudaStream_t stream, const sort_job& job);
void enqueue(cudaStream_t stream, const blend_job& job);

}  // namespace troupe::gpu
