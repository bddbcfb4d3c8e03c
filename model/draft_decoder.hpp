#pragma once

#include <memory>
#include <vector>

#include "base/draft_model.hpp"
#include "model/decoder.hpp"

namespace troupe {

/// A small model or a head, whole, on a backend of its own. It needs `open_cache` before it runs.
class draft_decoder final : public draft_model {
public:
  /// `target` is the rank on the same device. `target_tokens` has the target's token for each of
  /// its own, and is empty if they are the same.
  draft_decoder(std::unique_ptr<backend> device, const model_spec& spec, device_weights weights,
                const decoder_shape& shape, const decoder& target,
                std::vector<token_id> target_tokens);

  /// Comes after the target's.
  void warm_up() { model_.warm_up(); }
  void open_cache(int blocks);

  draft_model_limits limits() const override { return limits_; }
  std::vector<sampled_token> run(const batch& step, const state_source& states) override;

private:
  void submit_to_head(const batch& step, const state_source& states);
  void translate(sampled_token& choice) const;

  decoder model_;
  draft_model_limits limits_;
  std::vector<token_id> target_tokens_;
  batch head_step_;  ///< Kept for its memory.
};

}  // namespace troupe
