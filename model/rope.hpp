#pragma once

#include <optional>

#include "model/config.hpp"
#include "model/model_spec.hpp"

namespace troupe {

/// Where a config describes one kind of rotary positions, and how its family reads that.
struct rope_settings {
  config scaling;
  double theta = 0;  ///< Unless `scaling` has its own.
  /// The length before scaling, if the top of the config has none. Otherwise `scaling` tells.
  std::optional<int> first_context;
  bool may_be_partial = false;
  bool has_old_longrope_names = false;  ///< `su` and `yarn`.
  bool has_axes = false;
};

/// Those of a model whose layers all rotate alike.
rope_settings usual_rope_settings(const config& model, double usual_theta);

/// Appends to `spec.ropes`. YaRN also raises `spec.max_positions` to the length that it is for.
void add_rope(model_spec& spec, const config& model, const rope_settings& settings);

/// One for the layers that see everything, which takes any `rope_scaling`, and one for those with a
/// window. `rope_parameters` may have a section for each, with its own theta.
void add_ropes_by_window(model_spec& spec, const config& model, double full_theta,
                         double sliding_theta);

/// LongRoPE has factors for short sequences and for long ones. A sequence that changed from one to
/// the other would depend on how it was read, so a server keeps to those for its longest. Without
/// a `served_length` they are the short ones, and `spec.max_positions` falls to where those end.
void choose_rope_factors(model_spec& spec, std::optional<int> served_length);

}  // namespace troupe
