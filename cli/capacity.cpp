#include "cli/capacity.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "base/format_bytes.hpp"
#include "model/layer_grouping.hpp"

namespace troupe {
namespace {

/// For the program itself, the tokenizer and connections.
constexpr std::int64_t server_bytes = std::int64_t{64} << 20;
constexpr std::int64_t max_blocks = 1 << 26;

/// Larger steps read prompts no faster, and take more memory.
int usual_step_tokens(device_room device) {
  constexpr std::size_t large_gpu_bytes = 70'000'000'000;
  if (!device.is_accelerator) {
    return 512;
  }
  return device.memory.total_bytes >= large_gpu_bytes ? 8192 : 2048;
}

kv_shape kv_shape_of(const capacity_options& options, const model_spec& spec, int heads) {
  // f16 keeps three more bits than bf16, and keys and values have no use for bf16's range.
  const auto usual = options.dtype == number_type::f32 ? number_type::f32 : number_type::f16;
  return {spec.kv_layers(),
          heads,
          spec.head_size,
          options.block_size,
          options.kv_cache_dtype.value_or(usual),
          spec.latent.size};
}

/// An input that cannot be cut has to fit a step, whose tensors should not grow far unasked.
int longest_sequence(const capacity_options& options, const model_spec& spec) {
  constexpr int usual_longest_run = 8192;
  int usual = spec.max_positions;
  if (spec.pooling) {
    usual = std::min(usual, spec.pooling->trained_length.value_or(usual));
  }
  if (!spec.needs_whole_runs()) {
    return options.max_model_len.value_or(usual);
  }
  const std::optional<int>& rows = options.max_num_batched_tokens;
  if (rows && options.max_model_len > rows) {
    throw error(
        fmt::format("--max-num-batched-tokens is {}, but this model reads an input in one "
                    "step, so it must be at least the --max-model-len of {}",
                    *rows, *options.max_model_len));
  }
  return options.max_model_len.value_or(std::min(usual, rows.value_or(usual_longest_run)));
}

work_model costs_of(const model_spec& spec) {
  // Beside its two products, attention pays for a softmax and for narrower tiles.
  constexpr double attention_overhead = 1.4;
  const auto weights = static_cast<double>(spec.layer_weights());
  return {
      .per_position = attention_overhead * 2 * spec.query_size() * spec.layers / weights,
      .per_logit_row = spec.pooling ? 0 : static_cast<double>(spec.embedding_weights()) / weights};
}

/// The longest sequence that `pages` can take to its end, up to the model's.
int longest_in(std::int64_t pages, const step_limits& steps) {
  const layer_groups& groups = steps.groups;
  const int block_tokens = steps.kv.block_tokens;
  const int whole = groups.most_whole_blocks(steps.rows, block_tokens);
  std::int64_t blocks = pages / groups.count();
  if (blocks >= whole) {
    blocks = groups.full > 0 ? (pages - groups.pages_for(0, whole)) / groups.full : max_blocks;
  }
  return static_cast<int>(std::min<std::int64_t>(steps.length, blocks * block_tokens));
}

/// If all layers slide, a bare block takes no page. There are then enough for as many of the
/// longest sequences as could run, each with a window of its own.
int blocks_in(std::int64_t pages, const step_limits& steps) {
  const layer_groups& groups = steps.groups;
  if (groups.full > 0) {
    return static_cast<int>(pages / groups.full);
  }
  const int block_tokens = steps.kv.block_tokens;
  const std::int64_t sequences = std::min<std::int64_t>(
      steps.slots, divide_up<std::int64_t>(pages, divide_up(groups.reach, block_tokens)));
  return static_cast<int>(
      std::min(pages + sequences * divide_up(steps.length, block_tokens), 2 * max_blocks));
}

}  // namespace

decoder_shape plan_shape(const capacity_options& wanted, const model_spec& spec,
                         const rank_share& share, number_type weight_type, device_room device) {
  capacity_options options = wanted;
  if (options.models > 1 && options.max_model_len > spec.max_positions) {
    options.max_model_len = spec.max_positions;  // The flag is meant for a longer one.
  }
  if (options.max_model_len > spec.max_positions) {
    throw error(fmt::format("--max-model-len is {}, but the model has only {} positions; lower it",
                            *options.max_model_len, spec.max_positions));
  }
  const int length = longest_sequence(options, spec);
  const int rows = options.max_num_batched_tokens.value_or(std::max(
      {usual_step_tokens(device), 2 * options.max_num_seqs, spec.needs_whole_runs() ? length : 0}));
  const int slots = std::min(options.max_num_seqs, rows);
  const step_limits limits{
      .rows = rows,
      .slots = slots,
      .length = length,
      .query_heads = share.heads.count,
      .kv = kv_shape_of(options, spec, share.kv_heads.count),
      .experts = spec.experts.routing.experts,
      .expert_choices = spec.experts.routing.choices,
      .adapters = options.adapters,
      .groups = group_layers(spec, length, options.block_size),
      .draft_rows =
          spec.pooling ? 0 : std::min(max_step_draft_tokens, slots * options.draft_tokens)};
  return {.limits = limits,
          // Enough rows that reading the output matrix again costs little, also when few slots
          // score their prompts.
          .logit_rows =
              std::min(rows, std::clamp(limits.choices(), 16, device.is_accelerator ? 256 : 48)),
          .input_type = device.is_accelerator ? weight_type : number_type::f32};
}

capacity_planner::capacity_planner(const capacity_options& options, const model_spec& spec,
                                   const rank_share& share, weight_load weights, device_room device,
                                   draft_load draft, memory_division division)
    : options_(options),
      device_(device),
      costs_(costs_of(spec)),
      shape_(plan_shape(options, spec, share, weights.type, device)),
      draft_(draft),
      division_(division) {
  const auto free_bytes = static_cast<std::int64_t>(device.memory.free_bytes);
  const auto weight_bytes = static_cast<std::int64_t>(weights.size_bytes + draft.size_bytes);
  const auto working_bytes =
      static_cast<std::int64_t>(step_tensors::size_bytes(spec, share, shape_)) +
      (device.is_accelerator ? 0 : server_bytes);
  spare_bytes_ = free_bytes - weight_bytes - working_bytes;
  if (spare_bytes_ <= 0) {
    throw error(fmt::format(
        "too little {}memory: the weights need {} and the server {}, but {} is available; "
        "free some memory, {}{}or choose a smaller model",
        device.is_accelerator ? "GPU " : "", format_bytes(weight_bytes),
        format_bytes(working_bytes), format_bytes(free_bytes),
        weight_bytes < free_bytes ? "lower --max-num-batched-tokens, " : "",
        device.is_accelerator ? "use --device cpu, " : ""));
  }
}

capacity capacity_planner::fit_estimate() const {
  if (device_.is_accelerator) {
    return fit_measurement({static_cast<std::size_t>(spare_bytes_), device_.memory.total_bytes});
  }
  // Gaps between the blocks take up to 1/32 more; see `host_kv_storage`.
  const std::int64_t left_bytes =
      std::max<std::int64_t>(0, spare_bytes_ - division_.later_weight_bytes);
  const std::int64_t own_bytes = left_bytes / division_.parts;
  return fit_cache(own_bytes / 33 * 32, own_bytes / 2);
}

capacity capacity_planner::fit_measurement(memory_status warm) const {
  const auto total_bytes = static_cast<std::int64_t>(warm.total_bytes);
  const auto free_bytes = static_cast<std::int64_t>(warm.free_bytes);
  const auto taken_bytes = static_cast<std::int64_t>(device_.memory.free_bytes) - free_bytes;
  const auto all_allowed_bytes =
      static_cast<std::int64_t>(options_.gpu_memory_utilization * static_cast<double>(total_bytes));
  // Each of several models gets its weights, and an equal part of the rest.
  const std::int64_t allowed_bytes = std::max<std::int64_t>(
      0, division_.own_weight_bytes +
             (all_allowed_bytes - division_.all_weight_bytes) / division_.parts);
  if (!options_.kv_cache_memory_bytes && taken_bytes >= allowed_bytes) {
    throw error(fmt::format(
        "too little GPU memory: --gpu-memory-utilization {} allows {}{} of {}, but the weights and "
        "a step take {} without any KV cache; raise it, or lower --max-num-batched-tokens",
        options_.gpu_memory_utilization, options_.models > 1 ? "this model " : "",
        format_bytes(allowed_bytes), format_bytes(total_bytes), format_bytes(taken_bytes)));
  }
  // The driver still needs some, for graphs and for kernels that it loads late.
  const std::int64_t spare_bytes = std::max<std::int64_t>(0, free_bytes - total_bytes / 64);
  return fit_cache(spare_bytes, std::min(spare_bytes, allowed_bytes - taken_bytes));
}

/// The context shrinks to what the cache can hold, unless --max-model-len has fixed it.
capacity capacity_planner::fit_cache(std::int64_t spare_bytes, std::int64_t usual_bytes) const {
  if (options_.kv_cache_memory_bytes > spare_bytes) {
    throw error(
        fmt::format("too little memory: --kv-cache-memory-bytes is {}{}, but {} is available "
                    "beside the weights; lower it",
                    format_bytes(*options_.kv_cache_memory_bytes),
                    options_.models > 1 ? " for each model" : "", format_bytes(spare_bytes)));
  }
  const step_limits& steps = shape_.limits;
  const int block_tokens = steps.kv.block_tokens;
  const std::int64_t budget_bytes = options_.kv_cache_memory_bytes.value_or(usual_bytes);
  const std::int64_t pages = pages_within(budget_bytes);
  const int needed = options_.max_model_len ? steps.length : block_tokens;
  if (const auto least = steps.groups.pages_of_sequence(needed, steps.rows, block_tokens);
      pages < least) {
    throw error(fmt::format(
        "a KV cache of {} holds {} tokens, but one sequence of {} needs {}; {}{}",
        format_bytes(budget_bytes), longest_in(pages, steps), needed, format_bytes(bytes_of(least)),
        way_to_more_cache(), options_.max_model_len ? " or lower --max-model-len" : ""));
  }
  return {.max_model_len = longest_in(pages, steps),
          .limits = {.max_running = steps.slots,
                     .max_unfinished = options_.max_num_queued_reqs,
                     .max_step_tokens = steps.rows,
                     .block_tokens = block_tokens,
                     .blocks = blocks_in(pages, steps),
                     .costs = costs_,
                     .always_plan_ahead = device_.is_accelerator,
                     .groups = steps.groups,
                     .page_count = static_cast<int>(pages)}};
}

std::int64_t capacity_planner::bytes_of(std::int64_t pages) const {
  const step_limits& steps = shape_.limits;
  return static_cast<std::int64_t>(pages * page_shape(steps.kv, steps.groups).block_bytes() +
                                   blocks_in(pages, steps) * draft_.block_bytes);
}

/// By bisection, since blocks are not in proportion to pages where all layers slide.
std::int64_t capacity_planner::pages_within(std::int64_t budget_bytes) const {
  std::int64_t fitting = 0;
  for (std::int64_t too_many = max_blocks + 1; fitting + 1 < too_many;) {
    const std::int64_t middle = (fitting + too_many) / 2;
    (bytes_of(middle) <= budget_bytes ? fitting : too_many) = middle;
  }
  return fitting;
}

const char* capacity_planner::way_to_more_cache() const {
  if (!device_.is_accelerator || options_.kv_cache_memory_bytes) {
    return "raise --kv-cache-memory-bytes";
  }
  return options_.gpu_memory_utilization < 0.98 ? "raise --gpu-memory-utilization"
                                                : "lower --max-num-batched-tokens";
}

}  // namespace troupe
