#pragma once

#include <deque>
#include <vector>

#include "base/backend.hpp"
#include "cpu/host_adapters.hpp"
#include "cpu/page_memory.hpp"
#include "cpu/routing.hpp"
#include "cpu/sampler.hpp"
#include "cpu/stacked_update.hpp"
#include "cpu/thread_pool.hpp"

namespace troupe {

/// What the plain and the tuned CPU backend share: memory, threads, and the operations that only
/// move or look up numbers.
class host_backend : public backend {
public:
  thread_pool& pool() { return pool_; }
  void join(std::unique_ptr<communicator> peers) { team_ = std::move(peers); }
  void hold_adapters_in_f32() { adapters_.hold_in_f32(); }

  memory_status memory() const override;
  bool is_accelerator() const override { return false; }
  communicator* team() override { return team_.get(); }

  tensor_view allocate(int rows, int columns, number_type type) override;
  std::unique_ptr<weight_matrix> load_matrix(const matrix_source& source) override;
  std::unique_ptr<weight_matrix> load_experts(std::span<const matrix_source> sources) override;
  std::unique_ptr<kv_storage> create_kv_storage(const kv_shape& shape, int blocks) override;
  void load_adapter(adapter_slot slot, std::span<const matrix_update> updates) override;
  void unload_adapter(adapter_slot slot) override { adapters_.unload(slot); }
  void write(tensor_view to, std::span<const float> values) override;
  std::vector<float> read(tensor_view from) override;

  void reserve(const step_limits& limits) override;
  void end_warm_up(const forward_pass& /*forward*/) override {}
  void submit(const batch& step, const forward_pass& forward) override;
  void choose(const batch& step, const forward_pass& forward) override;
  bool is_done() override { return true; }
  std::vector<sampled_token> collect() override;
  std::vector<std::int64_t> take_expert_tokens() override;

  void embed(tensor_view out, const weight_matrix& table, const embed_params& params) override;
  void rotations(tensor_view out, tensor_view rebased, const rotation_params& rope) override;
  void linear(tensor_view out, tensor_view in, const weight_matrix& weights,
              activation function) override;
  void adapted_linear(tensor_view out, tensor_view in, const weight_matrix& weights,
                      activation function, const adapter_params& params) override;
  void linear_by_head(tensor_view out, tensor_view in, const weight_matrix& heads) override;
  void route(tensor_view routes, tensor_view scores, int first_row,
             const routing_params& params) override;
  void mix_experts(tensor_view out, tensor_view in, tensor_view routes,
                   const expert_params& experts) override;
  void select_outputs(tensor_view out, tensor_view in, int first_output) override;
  void pool_outputs(tensor_view out, tensor_view in, int first_output, pooling_kind kind) override;
  void join_columns(tensor_view out, tensor_view parts) override;
  void sample(tensor_view logits, int first_output) override;
  void read_out(tensor_view rows, const readout_params& params) override;

protected:
  struct product {
    tensor_view out;
    tensor_view in;
    const weight_matrix* weights;
    const int* picked = nullptr;  ///< The row of `in` for each of `out`; null if it is the same.
    std::span<const adapted_rows> updates;  ///< Shrunk and scaled, and yet to be expanded.
  };

  host_backend(int threads, softmax_kernels softmax);

  virtual std::unique_ptr<weight_matrix> make_matrix(const matrix_source& source,
                                                     page_arena& arena) = 0;

  /// `linear`, for any number of matrices with the same type and number of inputs.
  virtual void multiply(std::span<const product> products, activation function) = 0;

  int threads() const { return pool_.threads(); }
  const batch& step() const { return *step_; }
  const batch_run& run_of(int row) const { return step_->runs[run_of_row_[row]]; }

  row_range rows_of(int micro_batch, tensor_view whole) const {
    return micro_batch_rows(micro_batch, extent_.split_row, whole.rows);
  }

  /// Calls `action(row)` on the pool, in tasks large enough to be worth handing to a thread.
  template <class Action>
  void for_each_row(row_range rows, const Action& action) {
    constexpr int rows_per_task = 4;
    pool_.run(divide_up(rows.count, rows_per_task), [&](int task, int /*thread*/) {
      const int first = rows.first + task * rows_per_task;
      for (int row = first; row < std::min(rows.end(), first + rows_per_task); ++row) {
        action(row);
      }
    });
  }

  template <class Action>
  void for_each_row(int rows, const Action& action) {
    for_each_row({0, rows}, action);
  }

private:
  struct open_step {
    std::vector<sampled_token> choices;
    std::vector<std::int64_t> expert_tokens;
  };

  void keep_last_choices();
  void multiply_pairs(tensor_view out, tensor_view in, const weight_matrix& experts,
                      activation function);

  thread_pool pool_;
  std::unique_ptr<communicator> team_;
  page_arena weight_arena_{page_size::huge};
  page_arena activation_arena_{page_size::normal};
  host_adapters adapters_;
  std::vector<sampler> samplers_;  ///< By thread.
  step_limits limits_;
  std::deque<open_step> open_steps_;
  std::vector<token_id> last_choices_;
  std::vector<std::int64_t> expert_tokens_;
  // The step at hand.
  const batch* step_ = nullptr;
  step_extent extent_;
  std::vector<token_id> tokens_;  ///< With none pending.
  std::vector<int> run_of_row_;
  expert_pairs pairs_;
  std::vector<product> products_;
  std::vector<float> rows_by_head_;  ///< The inputs and outputs of some heads' products.
};

/// A matrix whose single weights the host can look up.
class host_matrix : public weight_matrix {
public:
  virtual int rows() const = 0;
  virtual matrix_form form() const = 0;
  virtual void add_row(int row, float* to) const = 0;
};

}  // namespace troupe
