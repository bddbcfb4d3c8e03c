#include "cli/rank_plans.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "model/quantized/weight_formats.hpp"
#include "model/weight_shares.hpp"

namespace troupe {
namespace {

std::string flags_of(const parallel_options& parallel) {
  return fmt::format(
      "--tensor-parallel-size {}{}{}", parallel.tensor_ranks,
      parallel.replicas > 1 ? fmt::format(" --data-parallel-size {}", parallel.replicas) : "",
      parallel.deals_experts ? " --enable-expert-parallel" : "");
}

class rank_planner {
public:
  rank_planner(const capacity_options& capacity, const model_spec& spec,
               const weight_sources* weights, const device_stock& devices,
               std::size_t adapter_bytes = 0, draft_load draft = {},
               std::optional<memory_division> division = {})
      : capacity_(capacity),
        spec_(spec),
        weights_(weights),
        devices_(devices),
        adapter_bytes_(adapter_bytes),
        draft_(draft),
        division_(division) {}

  std::vector<rank_plan> plan_or_advise(const parallel_options& wanted) const {
    try {
      return plan(wanted);
    } catch (const error& cause) {
      std::string message = wanted.ranks() > 1 ? fmt::format("with {}: ", flags_of(wanted)) : "";
      message += cause.what();
      if (const auto other = alternative_to(wanted)) {
        message += fmt::format("; {}{} would work{}", flags_of(*other),
                               wanted.deals_experts && !other->deals_experts
                                   ? " without --enable-expert-parallel"
                                   : "",
                               weights_ == nullptr ? ", if the memory is enough" : "");
      }
      throw error(message);
    }
  }

private:
  std::vector<rank_plan> plan(const parallel_options& parallel) const {
    if (parallel.ranks() > devices_.count) {
      throw error(fmt::format("that is {} ranks, but {} {} visible", parallel.ranks(),
                              devices_.count, devices_.count == 1 ? "GPU is" : "GPUs are"));
    }
    const team_layout layout = parallel.layout();
    if (const std::string obstacle = obstacle_to(layout, spec_); !obstacle.empty()) {
      throw error(obstacle);
    }
    std::vector<rank_plan> plans;
    for (int rank = 0; weights_ != nullptr && rank < parallel.ranks(); ++rank) {
      const rank_share share(spec_, layout, rank % layout.team.size());
      weight_sources own = quantize_share(cut_share(*weights_, spec_, share));
      const capacity_planner planner(
          capacity_, spec_, share, {own.type(), own.size_bytes() + adapter_bytes_},
          room_of(rank, parallel.ranks()), share.in_replica.index == 0 ? draft_ : draft_load{},
          division_.value_or(memory_division{}));
      plans.push_back({share, std::move(own), planner, adapter_bytes_});
    }
    if (division_) {
      // From the last, which has the most KV heads, so that an error gives the size that is needed.
      std::for_each(plans.rbegin(), plans.rend(),
                    [](const rank_plan& own) { own.planner.fit_estimate(); });
    }
    return plans;
  }

  /// The nearest to the wanted one that the estimates allow: first by tensor ranks, then replicas.
  std::optional<parallel_options> alternative_to(const parallel_options& wanted) const {
    // More ranks bring a CPU no more memory.
    const int most = devices_.are_accelerators ? devices_.count : wanted.tensor_ranks;
    std::vector<int> sizes;
    for (int size = 1; size <= std::min(most, spec_.heads); ++size) {
      sizes.push_back(size);
    }
    std::ranges::stable_sort(sizes, {},
                             [&](int size) { return std::abs(size - wanted.tensor_ranks); });
    parallel_options other = wanted;
    for (const int size : sizes) {
      other.tensor_ranks = size;
      for (other.replicas = std::min(wanted.replicas, devices_.count / size); other.replicas > 0;
           --other.replicas) {
        other.deals_experts =
            wanted.deals_experts && spec_.experts.routing.experts >= other.ranks();
        if (works(other)) {
          return other;
        }
      }
    }
    return std::nullopt;
  }

  bool works(const parallel_options& parallel) const {
    try {
      plan(parallel);
      return true;
    } catch (const error&) {
      return false;
    }
  }

  device_room room_of(std::size_t rank, std::size_t ranks) const {
    const memory_status memory = devices_.memory[std::min(rank, devices_.memory.size() - 1)];
    const std::size_t sharers = devices_.are_accelerators ? 1 : ranks;
    return {devices_.are_accelerators, {memory.free_bytes / sharers, memory.total_bytes / sharers}};
  }

  const capacity_options& capacity_;
  const model_spec& spec_;
  const weight_sources* weights_;  ///< Null until they are downloaded.
  const device_stock& devices_;
  std::size_t adapter_bytes_;
  draft_load draft_;
  std::optional<memory_division> division_;
};

}  // namespace

std::vector<rank_plan> plan_ranks(const serve_options& options, const model_spec& spec,
                                  const weight_sources& weights, const device_stock& devices,
                                  std::size_t adapter_bytes, draft_load draft,
                                  std::optional<memory_division> division) {
  return rank_planner(options.capacity, spec, &weights, devices, adapter_bytes, draft, division)
      .plan_or_advise(options.parallel);
}

void check_layout(const serve_options& options, const model_spec& spec,
                  const device_stock& devices) {
  rank_planner(options.capacity, spec, nullptr, devices).plan_or_advise(options.parallel);
}

void check_layout(const serve_options& options, const model_spec& spec) {
  check_layout(options, spec, {.count = max_ranks});
}

split_rule split_rule_of(const parallel_options& parallel, bool is_accelerator) {
  // On a CPU the cores that compute also do the exchanging, so nothing would overlap.
  if (parallel.layout().team.size() == 1 || !parallel.splits_steps.value_or(is_accelerator)) {
    return {};
  }
  // Each half reads the weights, and a GPU waits for those up to some 256 rows. Whoever asks for
  // micro-batches gets vLLM's threshold.
  const int usual_decode_rows = parallel.splits_steps ? 32 : 512;
  return {.least_decode_rows = parallel.least_split_decode_rows.value_or(usual_decode_rows),
          .least_prompt_rows = parallel.least_split_prompt_rows,
          .multiple = parallel.tensor_ranks};
}

}  // namespace troupe
