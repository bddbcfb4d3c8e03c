#include "cli/load_report.hpp"

#include <fmt/core.h>

#include "base/format_bytes.hpp"
#include "base/log.hpp"
#include "cli/pooling_flags.hpp"
#include "cli/weight_choice.hpp"
#include "model/layer_grouping.hpp"
#include "model/quantized/weight_formats.hpp"

namespace troupe {
namespace {

void report_draft(const draft_plan& draft, int blocks) {
  log_info(fmt::format("loaded {} of {} weights for a draft {}, whose KV may grow to {}",
                       format_bytes(draft.weights.size_bytes()), name_of_weights(draft.weights),
                       draft.spec.draft_head ? "head" : "model",
                       format_bytes(blocks * draft.load().block_bytes)));
}

void report_weights(const std::vector<rank_plan>& plans, const backend& device) {
  std::size_t total_bytes = 0;
  for (const rank_plan& plan : plans) {
    total_bytes += plan.weights.size_bytes();
  }
  log_info(fmt::format("loaded {} of {} weights on {}{}", format_bytes(total_bytes),
                       name_of_weights(plans.front().weights),
                       plans.size() > 1 ? fmt::format("{} ranks, each ", plans.size()) : "",
                       device.description()));
}

void report_rope_factors(const model_spec& spec, int max_model_len) {
  for (const rope_spec& rope : spec.ropes) {
    if (rope.short_length > 0) {
      log_info(
          fmt::format("every request takes LongRoPE's {} factors; a --max-model-len above {} "
                      "chooses the long ones",
                      max_model_len > rope.short_length ? "long" : "short", rope.short_length));
    }
  }
}

void report_pooling(const serve_options& options, const model_spec& spec,
                    const capacity_planner& planner) {
  log_info(describe_pooling(*spec.pooling));
  if (const int length = planner.shape().limits.length;
      !options.capacity.max_model_len && length < spec.max_positions) {
    log_info(fmt::format("an input may have {} tokens; --max-model-len allows up to {}", length,
                         spec.max_positions));
  }
}

void report_cache(const capacity_planner& planner, const capacity& room, const kv_shape& kv,
                  int replicas) {
  const scheduler_limits& limits = room.limits;
  const kv_shape page = page_shape(kv, limits.groups);
  log_info(fmt::format("the KV cache {}may grow to {}, which is {} tokens in {}",
                       replicas > 1 ? fmt::format("of each of the {} replicas ", replicas) : "",
                       format_bytes(limits.pages() * page.block_bytes()),
                       std::int64_t{limits.whole_blocks()} * kv.block_tokens, name_of(kv.type)));
  if (limits.groups.slides()) {
    const auto pages = limits.groups.pages_of_sequence(room.max_model_len, limits.max_step_tokens,
                                                       kv.block_tokens);
    log_info(
        fmt::format("{} of the {} layers give back the KV behind their window of {} tokens, "
                    "so a sequence of {} tokens needs {}",
                    limits.groups.sliding * page.layers, kv.layers, limits.groups.reach,
                    room.max_model_len, format_bytes(pages * page.block_bytes())));
  }
  if (const int length = planner.shape().limits.length; room.max_model_len < length) {
    log_warning(
        fmt::format("the context is {} tokens instead of the model's {}, to fit the KV cache; "
                    "{} for more, or lower --max-model-len to leave room for /v1/contexts",
                    room.max_model_len, length, planner.way_to_more_cache()));
  }
}

}  // namespace

void report_load(const finished_load& load) {
  const capacity_planner& planner = load.plans.front().planner;
  report_weights(load.plans, load.device);
  if (load.draft != nullptr) {
    report_draft(*load.draft, load.room.limits.blocks);
  }
  report_rope_factors(load.spec, load.room.max_model_len);
  if (load.spec.pooling) {
    report_pooling(load.options, load.spec, planner);
  }
  report_cache(planner, load.room, load.kv, load.options.parallel.replicas);
}

}  // namespace troupe
