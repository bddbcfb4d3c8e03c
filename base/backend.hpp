#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/adapter_params.hpp"
#include "base/batch.hpp"
#include "base/block_access.hpp"
#include "base/communicator.hpp"
#include "base/expert_params.hpp"
#include "base/kv_shape.hpp"
#include "base/layer_groups.hpp"
#include "base/matrix_source.hpp"
#include "base/operation_params.hpp"
#include "base/step_extent.hpp"
#include "base/tensor_view.hpp"

namespace troupe {

/// A matrix in the layout of the backend that loaded it.
class weight_matrix {
public:
  virtual ~weight_matrix() = default;
};

/// The keys and values of a pool of blocks, in the layout of the backend that made it.
class kv_storage : public block_access {
public:
  /// Takes effect after the open steps, and before the next one.
  virtual void copy(block_copy blocks) = 0;
};

struct memory_status {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
};

/// What no step will exceed.
struct step_limits {
  int rows = 0;    ///< Also bounds a step's outputs.
  int slots = 0;   ///< Also bounds a step's runs.
  int length = 0;  ///< Of a sequence.
  int query_heads = 0;
  kv_shape kv;
  int vocabulary = 0;  ///< Columns of logits from here on are padding.
  int experts = 0;     ///< The model's, wherever they are.
  int expert_choices = 0;
  split_rule split;
  adapter_limits adapters;
  int widest_adapted_matrix = 0;  ///< In rows, of which a gated one has two for each output.
  layer_groups groups;            ///< `kv` has the layers of all.
  int draft_rows = 0;             ///< Those of a step that check drafts.

  /// Bounds the outputs that have no given token.
  int choices() const { return std::min(rows, slots + draft_rows); }
};

/// Calls the operations of the extent's part of a step.
using forward_pass = std::function<void(step_extent)>;

/// A device, as the few coarse operations of a forward pass. One thread calls it at a time, and
/// it outlives all that it returns. Any call throws `error` when the device fails.
///
/// Every operation is batch-invariant: the bits of a token's row do not depend on the other rows,
/// on how its sequence was cut into runs, or on which blocks hold it.
class backend {
public:
  virtual ~backend() = default;

  virtual std::string description() const = 0;
  virtual memory_status memory() const = 0;

  /// Backends that give the same text here compute the same bits.
  virtual std::string arithmetic() const = 0;

  /// Whether the device has its own memory, runs steps while the host goes on, and takes 16-bit
  /// tensors where an operation allows them. All other tensors are f32.
  virtual bool is_accelerator() const = 0;

  /// Null unless the backend was opened as one of several ranks.
  virtual communicator* team() = 0;

  // Loading. These throw `error` when memory runs out or a file cannot be read.

  /// Lasts as long as the backend.
  virtual tensor_view allocate(int rows, int columns, number_type type) = 0;
  virtual std::unique_ptr<weight_matrix> load_matrix(const matrix_source& source) = 0;
  /// Matrices of one shape, type and quantization, for `mix_experts` or `linear_by_head`. All or
  /// none have biases. Only experts may have an `input_order`, each its own.
  virtual std::unique_ptr<weight_matrix> load_experts(std::span<const matrix_source> sources) = 0;
  virtual std::unique_ptr<kv_storage> create_kv_storage(const kv_shape& shape, int blocks) = 0;

  // These two come after `reserve`. Steps may be open, but none that uses the slot.

  /// Fills an empty slot with updates, which it holds in their matrices' types. If it throws
  /// `error`, all is as it was.
  virtual void load_adapter(adapter_slot slot, std::span<const matrix_update> updates) = 0;
  /// Gives the slot's memory back, if it has any.
  virtual void unload_adapter(adapter_slot slot) = 0;

  // These two come between steps, and convert to and from the tensor's type. A step that does not
  // only decode may also `write`, in its order.
  virtual void write(tensor_view to, std::span<const float> values) = 0;
  virtual std::vector<float> read(tensor_view from) = 0;

  // Steps.

  /// Comes once, before the first step.
  virtual void reserve(const step_limits& limits) = 0;

  /// Up to here, steps may allocate and try things out. From here on every step comes with
  /// `forward`, whose calls in a step that only decodes depend on the extent alone, so the backend
  /// may record and replay them. It may take any step in its two parts.
  virtual void end_warm_up(const forward_pass& forward) = 0;

  /// Starts a step, and keeps no reference to it. At most `max_open_steps` await `collect`.
  virtual void submit(const batch& step, const forward_pass& forward) = 0;

  /// Starts the choice of the latest step, which had late masks, before that is asked about or
  /// another is submitted. Of its batch, only the outputs are read: they are as they were but for
  /// their masks, except that one whose token will be dropped may have other parameters.
  virtual void choose(const batch& step, const forward_pass& forward) = 0;

  /// Whether `collect` would return at once.
  virtual bool is_done() = 0;

  /// Waits for the oldest open step, and gives a token for each of its outputs.
  virtual std::vector<sampled_token> collect() = 0;

  /// For each of the model's experts, the rows that it has computed here, in all layers of the
  /// steps that were collected since the last call.
  virtual std::vector<std::int64_t> take_expert_tokens() = 0;

  // The operations, for a `forward_pass` to call. None takes tensors without rows.

  /// Stores, or adds, the row of `table` that each token names.
  virtual void embed(tensor_view out, const weight_matrix& table, const embed_params& params) = 0;

  /// Gives each token the cosines, then the sines, of its angles. The rows of a window that has
  /// wrapped get those of their rebased angles too; see `window_view`.
  virtual void rotations(tensor_view out, tensor_view rebased, const rotation_params& rope) = 0;

  /// First adds `update`, if it has data, to `residual`. `out` may be 16-bit.
  virtual void normalize(tensor_view out, tensor_view residual, tensor_view update,
                         const norm_params& norm) = 0;

  /// Adds the bias, then applies `function`; a gated matrix gives function(gate) * value. `in` and
  /// `out` may be 16-bit.
  virtual void linear(tensor_view out, tensor_view in, const weight_matrix& weights,
                      activation function) = 0;

  /// As `linear`, with the update of each row's adapter added to its sums. What `shrink` makes of
  /// a row may be rounded to the matrix's type. A row without an update has the bits of `linear`.
  virtual void adapted_linear(tensor_view out, tensor_view in, const weight_matrix& weights,
                              activation function, const adapter_params& params) = 0;

  /// Cuts each row of `in` and of `out` into a part for each of the `heads` matrices, which came
  /// from `load_experts`. A part of `out` is `linear` of that of `in`. Both may be 16-bit.
  virtual void linear_by_head(tensor_view out, tensor_view in, const weight_matrix& heads) = 0;

  /// Makes limit * tanh(x / limit) of each number.
  virtual void soft_cap(tensor_view rows, float limit) = 0;

  /// Turns each row of a router's `scores` into one of `routes`. They are the step's rows, or its
  /// outputs, from `first_row` on; those that lie past the batch's rows get no expert.
  virtual void route(tensor_view routes, tensor_view scores, int first_row,
                     const routing_params& params) = 0;

  /// Sums the weighted outputs of those of each row's experts that are here. `in` may be 16-bit,
  /// and has at most `step_limits::rows`.
  virtual void mix_experts(tensor_view out, tensor_view in, tensor_view routes,
                           const expert_params& experts) = 0;

  // These two take the whole step's tensors, and work on the rows of one micro-batch. Past
  // the cache's own layers, `layer` counts on through the groups; see `batch_run::origins`.

  /// A row of `qkv` holds the query, key and value heads. Queries are prepared in place; keys and
  /// values go to the cache.
  virtual void store_heads(kv_storage& cache, int layer, tensor_view qkv,
                           const head_params& heads) = 0;

  /// Attention of the queries in `qkv` over what they see of their sequences.
  /// `out` may be 16-bit.
  virtual void attend(tensor_view out, tensor_view qkv, const kv_storage& cache, int layer,
                      const attention_params& params) = 0;

  /// Copies the rows of `in` that the outputs from `first_output` on have. Both have one type,
  /// which may be 16-bit.
  virtual void select_outputs(tensor_view out, tensor_view in, int first_output) = 0;

  /// As `select_outputs`, but each output gets what stands for all the rows of its run.
  virtual void pool_outputs(tensor_view out, tensor_view in, int first_output,
                            pooling_kind kind) = 0;

  /// Puts f32 tensors side by side. Each has the rows of `out`, and begins one of the equal slices
  /// of `parts`. All have the columns of `parts`, but for the last, which has those that are left.
  virtual void join_columns(tensor_view out, tensor_view parts) = 0;

  /// Chooses or scores the tokens of the outputs from `first_output` on, one from each row.
  virtual void sample(tensor_view logits, int first_output) = 0;

  /// Gives each row to its output, which has been sampled, if that asks for it. `rows` may be
  /// 16-bit, and all of a kind have one type, width and scale. The first may take memory.
  virtual void read_out(tensor_view rows, const readout_params& params) = 0;

  /// An f32 copy that lasts as long as the backend.
  const float* upload(std::span<const float> values) {
    const tensor_view copy = allocate(1, static_cast<int>(values.size()), number_type::f32);
    write(copy, values);
    return copy.row(0);
  }
};

}  // namespace troupe
