#pragma once

#include <cstddef>

#include "base/number_type.hpp"
#include "base/operation_params.hpp"
#include "base/tensor_view.hpp"
#include "base/window_view.hpp"
#include "cpu/kernels/coded_layout.hpp"
#include "cpu/kv_layout.hpp"
#include "cpu/softmax_kernels.hpp"

namespace troupe {

/// A tile's inner loop takes this many steps at a time: one cache line of each row's inputs.
constexpr int chunk_steps = 16;

/// How a panel (two vectors' width of a matrix's outputs) lies in memory. It is a list of steps,
/// each with the weights of all its outputs for one input.
enum class panel_format {
  f32,
  f16,
  /// Output i shares a 32-bit word with output i + lanes, so a shift and a mask widen a step.
  bf16,
  /// A step covers two inputs, which share a word, as the bf16 dot-product instruction wants.
  bf16_pairs,
};

constexpr int inputs_per_step(panel_format format) {
  return format == panel_format::bf16_pairs ? 2 : 1;
}

/// The size of one output's part of a step.
constexpr std::size_t unit_bytes(panel_format format) {
  return format == panel_format::f16 || format == panel_format::bf16 ? 2 : 4;
}

/// Some rows of activations times one panel.
struct panel_task {
  int steps = 0;
  const std::byte* panel = nullptr;
  const float* bias = nullptr;         ///< For the panel's outputs; may be null.
  const float* packed_rows = nullptr;  ///< From `pack_rows`.
  /// By row, what to add to its sums in the panel's order. Each may be null, and so may the list.
  const float* const* addends = nullptr;
  tensor_view out;
  int first_column = 0;
  bool gated = false;  ///< The panel's first vector holds the gates of its second.
  activation function = activation::none;
};

/// The matrix product for one format.
struct product_kernels {
  panel_format format = panel_format::f32;
  /// Writes a panel from its 2 * `lanes` rows of `steps` units.
  void (*pack_panel)(std::byte* panel, const std::byte* const* rows, int steps) = nullptr;
  /// Lays out activations for `multiply`, in `rows.rows * steps` words. Unless `picked` is null,
  /// it says where each row lies.
  void (*pack_rows)(float* packed, tensor_view rows, const int* picked, int steps) = nullptr;
  void (*multiply)(const panel_task& task) = nullptr;
};

/// The product of a quantized matrix and rows that are rounded to int8. Its sums of integers are
/// exact, so all of these give the same bits.
struct integer_kernels {
  bool takes_unsigned_bytes = false;  ///< Also for levels that take all of a byte.
  void (*round_rows)(float* packed, tensor_view rows, const int* picked,
                     const coded_layout& layout) = nullptr;
  void (*multiply)(const panel_task& task, const coded_layout& layout) = nullptr;
};

/// Some of the queries that read one KV head of one sequence. They are numbered by token, and
/// within a token by their place in the head's group.
struct attention_task {
  kv_pages pages;
  number_type cache_type = number_type::f32;
  int head_size = 0;
  int group = 0;
  int first_query = 0;
  int query_count = 0;
  int first_position = 0;          ///< Of token 0.
  const int* last_seen = nullptr;  ///< By token.
  int first_head = 0;              ///< Of the group, among the query heads.
  window_view window;
  // These three begin at the group's first head in token 0.
  tensor_view queries;
  tensor_view rebased_queries;
  tensor_view out;
  attention_params params;
  int value_size = 0;
  std::byte* latent_values = nullptr;  ///< Only with latent KV: `latent_values_bytes` to work in.
};

/// The online softmax is rescaled at multiples of this position and nowhere else, so a query's
/// sums are the same wherever its chunk began. A tile's scores for one segment fit in L1.
constexpr int segment_tokens = 256;
static_assert(window_alignment % segment_tokens == 0);

constexpr std::size_t latent_values_bytes = sizeof(float) * segment_tokens * max_head_size;

/// So many tiles of queries share one pass over the keys and values.
constexpr int max_attention_tiles = 4;

/// The tuned kernels, compiled for one instruction set.
struct kernel_set {
  const char* name = nullptr;
  int lanes = 0;      ///< Floats in a vector.
  int tile_rows = 0;  ///< The most rows whose sums fit in the registers.

  product_kernels f32_product;
  product_kernels f16_product;
  product_kernels bf16_product;

  integer_kernels integer_product;  ///< Without it, quantized weights are always widened.
  void (*multiply_widened)(const panel_task& task, const coded_layout& layout) = nullptr;
  /// The weights of one of a quantized panel's outputs, in whole blocks.
  void (*widen_column)(float* to, const std::byte* panel, const coded_layout& layout,
                       int column) = nullptr;

  void (*add)(float* to, const float* from, int size) = nullptr;
  void (*normalize)(float* out, const float* in, int size, const norm_params& norm) = nullptr;
  void (*soft_cap)(float* values, int size, float limit) = nullptr;
  void (*rotate)(float* head, int size, const float* rotation) = nullptr;
  /// With latent KV, `value` is null.
  void (*store_head)(const kv_pages& pages, number_type type, int position, const float* key,
                     const float* value, int size) = nullptr;
  void (*attend)(const attention_task& task) = nullptr;

  softmax_kernels softmax;
};

/// Call these only on a processor that has the instructions.
kernel_set avx2_kernels();
kernel_set avx512_kernels();
kernel_set avx512_bf16_kernels();
kernel_set neon_kernels();
integer_kernels neon_dot_product();
integer_kernels avx2_vnni_product();
integer_kernels avx512_vnni_product();

}  // namespace troupe
