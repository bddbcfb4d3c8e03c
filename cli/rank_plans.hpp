#pragma once

#include <optional>
#include <vector>

#include "cli/capacity.hpp"
#include "model/weight_sources.hpp"

namespace troupe {

struct rank_plan {
  rank_share share;
  weight_sources weights;
  capacity_planner planner;
  std::size_t adapter_bytes = 0;  ///< To leave for those that are loaded at the start.
};

/// The devices that could take ranks.
struct device_stock {
  bool are_accelerators = false;
  int count = 0;
  /// Of each accelerator, where the last stands for those that follow; or of the one host.
  std::vector<memory_status> memory;
};

/// What each rank is to load. Throws `error` if the devices or the model do not allow the layout,
/// and names one that they do. The first rank of each replica also takes the `draft`. There is no
/// `division` if the size of the cache is settled already.
std::vector<rank_plan> plan_ranks(const serve_options& options, const model_spec& spec,
                                  const weight_sources& weights, const device_stock& devices,
                                  std::size_t adapter_bytes = 0, draft_load draft = {},
                                  std::optional<memory_division> division = memory_division{});

/// The same refusals, as far as they need no weights.
void check_layout(const serve_options& options, const model_spec& spec,
                  const device_stock& devices);

/// Those that hold on any devices.
void check_layout(const serve_options& options, const model_spec& spec);

/// Where steps are cut into micro-batches.
split_rule split_rule_of(const parallel_options& parallel, bool is_accelerator);

}  // namespace troupe
