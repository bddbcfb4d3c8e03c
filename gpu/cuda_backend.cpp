#include "gpu/cuda_backend.hpp"

#include <fmt/core.h>

#include "base/assert.hpp"
#include "base/seeing_ahead.hpp"
#include "gpu/attention_memory.hpp"
#include "gpu/attention_planner.hpp"
#include "gpu/check.hpp"
#include "gpu/device_adapters.hpp"
#include "gpu/device_choice.hpp"
#include "gpu/device_kv_storage.hpp"
#include "gpu/device_matrix.hpp"
#include "gpu/expert_mixer.hpp"
#include "gpu/kernels/pooling.hpp"
#include "gpu/kernels/rows.hpp"
#include "gpu/kernels/version.hpp"
#include "gpu/multiplier.hpp"
#include "gpu/sampler_slots.hpp"
#include "gpu/step_graphs.hpp"
#include "gpu/step_queue.hpp"
#include "gpu/team_rank.hpp"

namespace troupe::gpu {
namespace {

/// All that steps need, sized once by their limits.
struct step_resources {
  step_resources(cudaStream_t stream, const step_limits& bounds, int multiprocessors)
      : limits(bounds),
        planner(bounds, device_memory().total_bytes),
        attention(stream, bounds.kv, planner.max_partials(), multiprocessors),
        sampler(stream, bounds),
        queue(stream, bounds, planner.max_tasks()),
        mixer(stream, bounds, queue.expert_tokens()) {}

  step_limits limits;
  attention_planner planner;
  attention_memory attention;
  sampler_slots sampler;
  step_queue queue;
  expert_mixer mixer;
};

kv_view layer_of(const kv_storage& cache, int layer) {
  return static_cast<const device_kv_storage&>(cache).layer(layer);
}

/// All steps go through one stream, whose order is the only synchronization but for a team's.
class cuda_backend final : public backend {
public:
  explicit cuda_backend(int device, std::unique_ptr<team_rank> team = nullptr)
      : facts_(claim_device(device)), team_(std::move(team)) {
    if (team_) {
      team_->attach(stream());
    }
  }

  ~cuda_backend() override {
    if (team_) {
      team_->abort("it has shut down");
    }
    cudaStreamSynchronize(stream());
  }

  std::string description() const override {
    const std::string products = multiplier_.summary();
    return fmt::format("{} (sm_{}{}{})", facts_.name, facts_.architecture,
                       products.empty() ? "" : ", ", products);
  }

  /// cuBLASLt serves only where it gives our bits. The memory's size, the number of multiprocessors
  /// and the steps' limits decide who computes a part of attention, and not its bits.
  std::string arithmetic() const override {
    return fmt::format("cuda sm_{}, {}, kernels {}", facts_.architecture, kernel_compiler(),
                       kernel_version);
  }

  memory_status memory() const override {
    bind_thread();
    return device_memory();
  }

  bool is_accelerator() const override { return true; }

  communicator* team() override { return team_.get(); }

  tensor_view allocate(int rows, int columns, number_type type) override {
    bind_thread();
    return tensors_.emplace_back(rows, columns, type, "a step").view;
  }

  std::unique_ptr<weight_matrix> load_matrix(const matrix_source& source) override {
    return load_experts({&source, 1});
  }

  std::unique_ptr<weight_matrix> load_experts(std::span<const matrix_source> sources) override {
    TROUPE_ASSERT(!sources.empty());
    bind_thread();
    return std::make_unique<device_matrix>(sources, uploader_, packed_scratch_);
  }

  std::unique_ptr<kv_storage> create_kv_storage(const kv_shape& shape, int blocks) override {
    TROUPE_ASSERT(shape.block_tokens % kv_granularity == 0);
    TROUPE_ASSERT(shape.head_size % kv_granularity == 0 && shape.head_size <= max_head_size);
    TROUPE_ASSERT(shape.latent_size % kv_granularity == 0 && shape.latent_size <= shape.head_size);
    bind_thread();
    return std::make_unique<device_kv_storage>(shape, blocks, facts_, stream());
  }

  void load_adapter(adapter_slot slot, std::span<const matrix_update> updates) override {
    bind_thread();
    adapters_->load(slot, updates, uploader_);
  }

  void unload_adapter(adapter_slot slot) override {
    cudaSetDevice(facts_.index);  // A failure is for the next step to report.
    adapters_->unload(slot);
  }

  void write(tensor_view to, std::span<const float> values) override {
    TROUPE_ASSERT(values.size() == to.size());
    bind_thread();
    uploader_.upload(to.data, values.size(), size_of(to.type),
                     [&](std::size_t first, std::size_t count, std::byte* into) {
                       for (std::size_t i = 0; i < count; ++i) {
                         store_number(to.type, into, i, values[first + i]);
                       }
                     });
  }

  std::vector<float> read(tensor_view from) override {
    bind_thread();
    std::vector<std::byte> bytes(from.size_bytes());
    download(stream(), bytes.data(), from.data, bytes.size());
    std::vector<float> values(from.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = load_number(from.type, bytes.data(), i);
    }
    return values;
  }

  void reserve(const step_limits& limits) override {
    bind_thread();
    steps_ = std::make_unique<step_resources>(stream(), limits, facts_.multiprocessors);
    if (limits.adapters.slots > 0) {
      adapters_ = std::make_unique<device_adapters>(stream(), limits);
    }
  }

  void end_warm_up(const forward_pass& forward) override {
    bind_thread();
    if (team_) {
      team_->end_warm_up();
    }
    multiplier_.end_trials();
    graphs_.record(steps_->limits.choices(), adapters_ != nullptr, [&](graph_key key) {
      applies_adapters_ = key.applies_adapters;
      enqueue_step(graph_extent(key.rows).only(key.part), forward);
    });
  }

  void submit(const batch& step, const forward_pass& forward) override {
    bind_thread();
    // The round alone decides, so that all ranks of a team make the same collectives.
    const step_round round = step.round();
    const int padded = round.only_decodes ? graphs_.size_for(round.rows) : 0;
    is_replayed_ = padded > 0;
    TROUPE_ASSERT(!is_replayed_ || step.features.empty());
    extent_ = is_replayed_ ? graph_extent(padded) : extent_of(step, steps_->limits.split);
    // NCCL wants the same graph on all ranks, and a replica does not know the others' adapters.
    applies_adapters_ = adapters_ && (has_adapters(step) || (is_replayed_ && step.agreed_round));
    or_give_up_step([&] {
      if (team_) {
        team_->begin_step();
      }
      steps_->sampler.prepare(step, uploader_);
      steps_->queue.begin(step, extent_,
                          steps_->planner.plan(step.runs, extent_.split_row, step.last_seen));
      if (step.has_late_masks) {
        launch(step_part::layers, forward);
      } else {
        launch_rest(step, step_part::whole, forward);
      }
    });
  }

  void choose(const batch& step, const forward_pass& forward) override {
    bind_thread();
    or_give_up_step([&] { launch_rest(step, step_part::choice, forward); });
  }

  bool is_done() override { return team_ ? team_->is_done() : steps_->queue.is_done(); }

  std::vector<sampled_token> collect() override {
    if (team_) {
      team_->finish_step();
    }
    return steps_->queue.collect();
  }

  std::vector<std::int64_t> take_expert_tokens() override {
    return steps_->queue.take_expert_tokens();
  }

  void embed(tensor_view out, const weight_matrix& table, const embed_params& params) override {
    const weights_view rows = static_cast<const device_matrix&>(table).weights();
    enqueue(stream(), embed_job{step_, out, rows, params});
  }

  void rotations(tensor_view out, tensor_view rebased, const rotation_params& rope) override {
    enqueue(stream(), rotations_job{step_, out, rebased, rope});
  }

  void normalize(tensor_view out, tensor_view residual, tensor_view update,
                 const norm_params& norm) override {
    enqueue(stream(), normalize_job{out, residual, update, norm});
  }

  void soft_cap(tensor_view rows, float limit) override {
    enqueue(stream(), soft_cap_job{rows, limit});
  }

  void linear(tensor_view out, tensor_view in, const weight_matrix& weights,
              activation function) override {
    const auto& matrix = static_cast<const device_matrix&>(weights);
    TROUPE_ASSERT(in.type == matrix.weights().type);
    multiplier_.multiply({out, in, matrix.weights(), matrix.finish(function)});
  }

  void adapted_linear(tensor_view out, tensor_view in, const weight_matrix& weights,
                      activation function, const adapter_params& params) override {
    if (!applies_adapters_) {
      linear(out, in, weights, function);
      return;
    }
    const auto& matrix = static_cast<const device_matrix&>(weights);
    TROUPE_ASSERT(in.type == matrix.weights().type);
    adapters_->multiply(multiplier_, {out, in, matrix.weights(), matrix.finish(function)}, step_,
                        params);
  }

  void linear_by_head(tensor_view out, tensor_view in, const weight_matrix& heads) override {
    steps_->mixer.multiply_by_head(out, in, heads);
  }

  void route(tensor_view routes, tensor_view scores, int first_row,
             const routing_params& params) override {
    TROUPE_ASSERT(params.experts <= max_experts && params.choices <= max_expert_choices);
    enqueue(stream(), route_job{step_, routes, scores, first_row, params});
  }

  void mix_experts(tensor_view out, tensor_view in, tensor_view routes,
                   const expert_params& experts) override {
    steps_->mixer.mix(out, in, routes, experts);
  }

  void store_heads(kv_storage& cache, int layer, tensor_view qkv,
                   const head_params& heads) override {
    if (const row_range rows = micro_batch_rows(heads.micro_batch, split_row_, qkv.rows);
        rows.count > 0) {
      enqueue(stream(), heads_job{step_, layer_of(cache, layer), qkv, heads, rows});
    }
  }

  void attend(tensor_view out, tensor_view qkv, const kv_storage& cache, int layer,
              const attention_params& params) override {
    const row_range rows = micro_batch_rows(params.micro_batch, split_row_, out.rows);
    if (rows.count == 0) {
      return;
    }
    const attention_job job{step_,  layer_of(cache, layer),   out, qkv,
                            params, steps_->attention.room(), rows};
    const step_limits& limits = steps_->limits;
    TROUPE_ASSERT(job.kv.shape.heads == limits.kv.heads &&
                  job.group * limits.kv.heads == limits.query_heads &&
                  padded_head_size(job.kv.shape) <= padded_head_size(limits.kv));
    if (padded_head_size(job.kv.shape) > 0) {
      enqueue_tiled(stream(), job);
    } else {
      enqueue_plain(stream(), job);
    }
  }

  void select_outputs(tensor_view out, tensor_view in, int first_output) override {
    enqueue(stream(), select_job{step_, out, in, first_output});
  }

  void pool_outputs(tensor_view out, tensor_view in, int first_output, pooling_kind kind) override {
    enqueue(stream(), pool_job{step_, out, in, first_output, kind});
  }

  void join_columns(tensor_view out, tensor_view parts) override {
    enqueue(stream(), join_job{out, parts});
  }

  void sample(tensor_view logits, int first_output) override {
    enqueue(stream(), sample_job{step_, logits, first_output, steps_->sampler.tables(),
                                 steps_->queue.reports()});
  }

  void read_out(tensor_view rows, const readout_params& params) override {
    steps_->queue.read_out(rows, params);
  }

private:
  cudaStream_t stream() const { return stream_.get(); }

  /// CUDA's current device belongs to the thread, and a model is loaded and run by different ones.
  void bind_thread() const { check(cudaSetDevice(facts_.index), "select the GPU"); }

  step_extent graph_extent(int rows) const {
    return steps_->limits.split.extent_of(rows, rows, {rows, true});
  }

  template <class Work>
  void or_give_up_step(const Work& work) {
    try {
      work();
    } catch (...) {
      if (team_) {
        team_->fail();
      }
      // What is queued of this step reads a buffer that the next one will overwrite, and writes
      // blocks that may be given to a transfer.
      cudaStreamSynchronize(stream());
      throw;
    }
  }

  void launch_rest(const batch& step, step_part part, const forward_pass& forward) {
    steps_->queue.send_masks(step.outputs);
    launch(part, forward);
    steps_->queue.end();
    if (team_) {
      team_->end_step();
    }
  }

  void launch(step_part part, const forward_pass& forward) {
    const step_extent extent = extent_.only(part);
    if (!is_replayed_) {
      enqueue_step(extent, forward);
      return;
    }
    if (extent.has_layers()) {
      graphs_.replay({extent.rows, step_part::layers, applies_adapters_});
    }
    // A choice's collectives stay within the replica, all of whose ranks have the same readouts.
    if (extent.has_choice() && steps_->queue.has_readouts()) {
      enqueue_step(extent.only(step_part::choice), forward);
    } else if (extent.has_choice()) {
      graphs_.replay({extent.rows, step_part::choice});
    }
  }

  void enqueue_step(step_extent extent, const forward_pass& forward) {
    step_ = steps_->queue.view(extent);
    split_row_ = extent.split_row;
    forward(extent);
  }

  device_facts facts_;
  std::unique_ptr<team_rank> team_;  ///< NCCL has to outlive the graphs.
  owned_stream stream_ = make_stream();
  uploader uploader_{stream()};
  multiplier multiplier_{stream()};
  packed_scratch packed_scratch_{stream(), facts_.multiprocessors};
  std::vector<device_tensor> tensors_;
  std::unique_ptr<step_resources> steps_;
  std::unique_ptr<device_adapters> adapters_;  ///< Null without slots.
  step_graphs graphs_{stream()};
  // The latest step.
  step_extent extent_;
  bool is_replayed_ = false;
  // What is being launched or recorded.
  step_view step_;
  int split_row_ = 0;
  bool applies_adapters_ = false;
};

}  // namespace

std::unique_ptr<backend> open_cuda_backend(int device) {
  return std::make_unique<cuda_backend>(device);
}

std::vector<std::unique_ptr<backend>> open_cuda_team(int first_device,
                                                     const team_options& options) {
  std::vector<std::unique_ptr<team_rank>> ends(1);
  if (options.shape.size() > 1) {
    check_team(first_device, options.shape.size());
    ends = team_rank::connect(first_device, options);
  }
  std::vector<std::unique_ptr<backend>> ranks(ends.size());
  for (int rank = 0; rank < std::ssize(ends); ++rank) {
    ranks[rank] = std::make_unique<cuda_backend>(first_device + rank, std::move(ends[rank]));
  }
  return ranks;
}

}  // namespace troupe::gpu
