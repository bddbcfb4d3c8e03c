#pragma once

#include <functional>
#include <string_view>

#include "selftest/checks.hpp"

namespace troupe::test {

/// How a backend differs from the plain one. Each may be empty.
struct alterations {
  std::function<void(matrix_source&)> matrix;
  std::function<void(std::span<matrix_source>)> expert_matrices;
  std::function<void(activation&)> function;  ///< Of `linear`.
  std::function<void(tensor_view& update, const norm_params&)> norm;
  std::function<void(low_rank_update&)> update;
  std::function<void(adapter_params&)> adapters;
  std::function<void(batch&, bool is_warm)> step;
  std::function<void(batch&)> late_masks;  ///< What `choose` is given.
  std::function<void(readout_params&)> readout;
  std::function<void(sampling_params&)> sampling;
  std::function<void(attention_params&)> attention;
  std::function<void(embed_params&)> embedding;
  std::function<void(head_params&)> heads;
  std::function<void(routing_params&, int& first_row)> routing;
  std::function<void(expert_params&)> experts;
  std::function<void(std::vector<std::int64_t>&)> expert_tokens;
  /// A block's bytes, after they are read and before they are written.
  std::function<void(const kv_shape&, std::span<std::byte>)> portable_block;
  /// These two take the place of the call, and are given the plain storage.
  std::function<void(kv_storage&, block_id, std::span<const std::byte>)> write_block;
  std::function<void(kv_storage&, block_copy)> copy;
  /// What an operation has written. For `store_heads` that is `qkv`.
  std::function<void(std::string_view operation, tensor_view out)> output;
  std::function<void(std::vector<sampled_token>&)> choices;
  /// Claims to be an accelerator, and rounds 16-bit tensors as one does.
  bool has_narrow_tensors = false;
};

selftest::backend_factory altered_backend(const alterations& changes);

}  // namespace troupe::test
