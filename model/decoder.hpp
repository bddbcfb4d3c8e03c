#pragma once

#include <memory>

#include "base/language_model.hpp"
#include "model/decoder_pass.hpp"

namespace troupe {

/// A rank's share of a model on its device. It needs `open_cache` before its first step.
class decoder final : public language_model {
public:
  decoder(std::unique_ptr<backend> device, const model_spec& spec, const rank_share& share,
          device_weights weights, const decoder_shape& shape);

  // The ranks of a team make these two calls at the same time.

  /// Runs the largest step once, so that the device has taken all that steps will need.
  void warm_up();
  void open_cache(int blocks);

  void submit(const batch& step) override;
  void choose(const batch& step) override;
  bool is_done() override;
  std::vector<sampled_token> collect() override;
  std::vector<std::int64_t> take_expert_tokens() override { return device_->take_expert_tokens(); }
  void load_adapter(adapter_slot slot, const adapter_weights& weights) override;
  void unload_adapter(adapter_slot slot) override { device_->unload_adapter(slot); }
  block_access& blocks() override { return *parts_.kv; }

private:
  template <class Call>
  auto or_abort_team(Call call);

  std::unique_ptr<backend> device_;
  decoder_parts parts_;
  forward_pass forward_ = [this](step_extent extent) { run_decoder(parts_, extent); };
};

}  // namespace troupe
