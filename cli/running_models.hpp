#pragma once

#include <memory>
#include <vector>

#include "actors/generation_service.hpp"
#include "cache/tiers/tier.hpp"
#include "cli/serve_options.hpp"
#include "http/model_set.hpp"

namespace troupe {

/// A runtime for each model of the command line. They share the devices and the tiers.
class running_models {
public:
  /// Loads them in order. Throws `error`, which names the model if there are several.
  running_models(const serve_options& options, tier_list tiers);
  running_models(const running_models&) = delete;
  running_models& operator=(const running_models&) = delete;
  ~running_models();

  /// It must not outlive this.
  model_set as_set() const;

private:
  std::vector<std::unique_ptr<generation_service>> services_;
};

}  // namespace troupe
