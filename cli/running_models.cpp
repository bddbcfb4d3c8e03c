#include "cli/running_models.hpp"

#include <fmt/core.h>

#include "actors/runtime.hpp"
#include "actors/shared_cores.hpp"
#include "base/log.hpp"
#include "cache/tiers/shared_tiers.hpp"
#include "cli/model_loader.hpp"
#include "cli/model_options.hpp"
#include "cli/model_weighing.hpp"

namespace troupe {
namespace {

void for_each_model(const serve_options& options,
                    const std::function<void(const serve_options&)>& work) {
  for (int index = 0; index < std::ssize(options.models); ++index) {
    try {
      work(options_of_model(options, index));
    } catch (const error& cause) {
      if (options.models.size() == 1) {
        throw;
      }
      throw error(cause.info().kind, fmt::format("{}: {}", options.models[index], cause.what()));
    }
  }
}

reuse_setup reuse_of(const serve_options& own, const loaded_model& loaded,
                     const shared_tiers& tiers) {
  reuse_setup reuse{own.shares_prefixes, tiers.lend(), loaded.fingerprint, own.prefill};
  if (own.capacity.models == 1) {
    return reuse;
  }
  if (loaded.description.pooling) {
    return {.shares_prefixes = own.shares_prefixes};
  }
  // Host memory needs no digest of the files, but has to tell the models apart.
  if (reuse.model_fingerprint.empty()) {
    reuse.model_fingerprint = fmt::format("model {}", own.model_index);
  }
  return reuse;
}

}  // namespace

running_models::running_models(const serve_options& options, tier_list tiers) {
  const bool are_several = options.models.size() > 1;
  for (const std::string& flag : flags_of_first_model(options)) {
    log_info(fmt::format("{} is for the first model only, which is {}", flag, options.model.name));
  }
  std::vector<model_weight> weights;
  if (are_several) {
    for_each_model(options, [&](const serve_options& own) { weights.push_back(weigh_model(own)); });
  }
  const shared_tiers common_tiers(std::move(tiers));
  shared_cores cores(static_cast<int>(options.models.size()));
  for_each_model(options, [&](const serve_options& own) {
    memory_divisions divisions;
    if (are_several) {
      log_info(fmt::format("loading {}", own.model.name));
      divisions = divide_memory(weights, own.model_index);
    }
    loaded_model loaded = load_model(own, divisions);
    cores.seat(own.model_index, loaded.model);
    reuse_setup reuse = reuse_of(own, loaded, common_tiers);
    services_.push_back(start_runtime(std::move(loaded.description), std::move(loaded.model),
                                      loaded.limits, std::move(reuse), std::move(loaded.adapters)));
  });
}

running_models::~running_models() {
  stop_runtimes(std::move(services_));
}

model_set running_models::as_set() const {
  std::vector<hosted_model> hosted(services_.size());
  for (std::size_t index = 0; index < hosted.size(); ++index) {
    hosted[index].service = services_[index].get();
  }
  return model_set(std::move(hosted));
}

}  // namespace troupe
