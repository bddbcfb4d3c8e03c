#include "tests/selftest/altered_backend.hpp"

#include <deque>

#include "cpu/plain_backend.hpp"
#include "selftest/table.hpp"

namespace troupe::test {
namespace {

template <class Hook, class... Arguments>
void call(const Hook& hook, Arguments&&... arguments) {
  if (hook) {
    hook(arguments...);
  }
}

class altered_storage final : public kv_storage {
public:
  altered_storage(std::unique_ptr<kv_storage> plain, const kv_shape& shape,
                  const alterations& changes)
      : plain_(std::move(plain)), shape_(shape), changes_(changes) {}

  static kv_storage& plain_of(const kv_storage& cache) {
    return *static_cast<const altered_storage&>(cache).plain_;
  }

  std::size_t block_bytes() const override { return plain_->block_bytes(); }

  void read_block(block_id block, std::span<std::byte> into) override {
    plain_->read_block(block, into);
    call(changes_.portable_block, shape_, into);
  }

  void write_block(block_id block, std::span<const std::byte> from) override {
    std::vector<std::byte> bytes(from.begin(), from.end());
    call(changes_.portable_block, shape_, bytes);
    changes_.write_block ? changes_.write_block(*plain_, block, bytes)
                         : plain_->write_block(block, bytes);
  }

  void copy(block_copy blocks) override {
    changes_.copy ? changes_.copy(*plain_, blocks) : plain_->copy(blocks);
  }

private:
  std::unique_ptr<kv_storage> plain_;
  kv_shape shape_;
  const alterations& changes_;
};

/// The plain backend never looks at a tensor's type, so a 16-bit one is held as rounded f32.
class altered final : public backend {
public:
  explicit altered(alterations changes) : changes_(std::move(changes)) {}

  std::string description() const override { return "an altered backend"; }
  std::string arithmetic() const override { return "altered"; }
  memory_status memory() const override { return plain_->memory(); }
  bool is_accelerator() const override { return changes_.has_narrow_tensors; }
  communicator* team() override { return nullptr; }

  tensor_view allocate(int rows, int columns, number_type type) override {
    return {plain_->allocate(rows, columns, number_type::f32).data, rows, columns, type};
  }

  std::unique_ptr<weight_matrix> load_matrix(const matrix_source& source) override {
    matrix_source copy = source;
    call(changes_.matrix, copy);
    return plain_->load_matrix(copy);
  }

  std::unique_ptr<weight_matrix> load_experts(std::span<const matrix_source> sources) override {
    std::vector<matrix_source> copy(sources.begin(), sources.end());
    call(changes_.expert_matrices, copy);
    return plain_->load_experts(copy);
  }

  std::unique_ptr<kv_storage> create_kv_storage(const kv_shape& shape, int blocks) override {
    return std::make_unique<altered_storage>(plain_->create_kv_storage(shape, blocks), shape,
                                             changes_);
  }

  void load_adapter(adapter_slot slot, std::span<const matrix_update> updates) override {
    std::vector<matrix_update> copy(updates.begin(), updates.end());
    for (matrix_update& matrix : copy) {
      for (low_rank_update& part : matrix.parts) {
        call(changes_.update, part);
      }
    }
    plain_->load_adapter(slot, copy);
  }

  void unload_adapter(adapter_slot slot) override { plain_->unload_adapter(slot); }

  void write(tensor_view to, std::span<const float> values) override {
    const selftest::table numbers{to.rows, to.columns, {values.begin(), values.end()}};
    plain_->write(to, rounded(numbers, to.type).values);
  }

  std::vector<float> read(tensor_view from) override { return plain_->read(from); }
  void reserve(const step_limits& limits) override { plain_->reserve(limits); }
  void end_warm_up(const forward_pass& /*forward*/) override { is_warm_ = true; }
  bool is_done() override { return true; }

  void submit(const batch& step, const forward_pass& forward) override {
    batch copy = step;
    std::deque<sampling_params> params;
    for (sample_request& request : copy.outputs) {
      request.params = &params.emplace_back(*request.params);
      call(changes_.sampling, params.back());
    }
    call(changes_.step, copy, is_warm_);
    plain_->submit(copy, forward);
  }

  void choose(const batch& step, const forward_pass& forward) override {
    batch copy = step;
    call(changes_.late_masks, copy);
    plain_->choose(copy, forward);
  }

  std::vector<sampled_token> collect() override {
    auto choices = plain_->collect();
    call(changes_.choices, choices);
    return choices;
  }

  std::vector<std::int64_t> take_expert_tokens() override {
    auto tokens = plain_->take_expert_tokens();
    call(changes_.expert_tokens, tokens);
    return tokens;
  }

  void embed(tensor_view out, const weight_matrix& table, const embed_params& params) override {
    embed_params copy = params;
    call(changes_.embedding, copy);
    plain_->embed(out, table, copy);
    finish("embed", out);
  }

  void rotations(tensor_view out, tensor_view rebased, const rotation_params& rope) override {
    plain_->rotations(out, rebased, rope);
    finish("rotations", out);
  }

  void normalize(tensor_view out, tensor_view residual, tensor_view update,
                 const norm_params& norm) override {
    call(changes_.norm, update, norm);
    plain_->normalize(out, residual, update, norm);
    finish("normalize", out);
  }

  void soft_cap(tensor_view rows, float limit) override {
    plain_->soft_cap(rows, limit);
    finish("soft_cap", rows);
  }

  void linear(tensor_view out, tensor_view in, const weight_matrix& weights,
              activation function) override {
    call(changes_.function, function);
    plain_->linear(out, in, weights, function);
    finish("linear", out);
  }

  void adapted_linear(tensor_view out, tensor_view in, const weight_matrix& weights,
                      activation function, const adapter_params& params) override {
    adapter_params copy = params;
    call(changes_.adapters, copy);
    plain_->adapted_linear(out, in, weights, function, copy);
    finish("adapted_linear", out);
  }

  void linear_by_head(tensor_view out, tensor_view in, const weight_matrix& heads) override {
    plain_->linear_by_head(out, in, heads);
    finish("linear_by_head", out);
  }

  void route(tensor_view routes, tensor_view scores, int first_row,
             const routing_params& params) override {
    routing_params copy = params;
    call(changes_.routing, copy, first_row);
    plain_->route(routes, scores, first_row, copy);
    finish("route", routes);
  }

  void mix_experts(tensor_view out, tensor_view in, tensor_view routes,
                   const expert_params& experts) override {
    expert_params copy = experts;
    copy.inner.type = number_type::f32;  // It is cut into slices, whose places follow the type.
    call(changes_.experts, copy);
    plain_->mix_experts(out, in, routes, copy);
    finish("mix_experts", out);
  }

  void join_columns(tensor_view out, tensor_view parts) override {
    plain_->join_columns(out, parts);
    finish("join_columns", out);
  }

  void store_heads(kv_storage& cache, int layer, tensor_view qkv,
                   const head_params& heads) override {
    head_params copy = heads;
    call(changes_.heads, copy);
    plain_->store_heads(altered_storage::plain_of(cache), layer, qkv, copy);
    finish("store_heads", qkv);
  }

  void attend(tensor_view out, tensor_view qkv, const kv_storage& cache, int layer,
              const attention_params& params) override {
    attention_params copy = params;
    call(changes_.attention, copy);
    plain_->attend(out, qkv, altered_storage::plain_of(cache), layer, copy);
    finish("attend", out);
  }

  void select_outputs(tensor_view out, tensor_view in, int first_output) override {
    plain_->select_outputs(out, in, first_output);
    finish("select_outputs", out);
  }

  void pool_outputs(tensor_view out, tensor_view in, int first_output, pooling_kind kind) override {
    plain_->pool_outputs(out, in, first_output, kind);
    finish("pool_outputs", out);
  }

  void sample(tensor_view logits, int first_output) override {
    plain_->sample(logits, first_output);
  }

  void read_out(tensor_view rows, const readout_params& params) override {
    readout_params copy = params;
    call(changes_.readout, copy);
    plain_->read_out(rows, copy);
  }

private:
  void finish(std::string_view operation, tensor_view out) {
    call(changes_.output, operation, out);
    if (out.type != number_type::f32) {
      write(out, read(out));
    }
  }

  alterations changes_;
  std::unique_ptr<backend> plain_ = make_plain_backend(1);
  bool is_warm_ = false;
};

}  // namespace

selftest::backend_factory altered_backend(const alterations& changes) {
  return [changes] { return std::make_unique<altered>(changes); };
}

}  // namespace troupe::test
