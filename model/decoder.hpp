#pragma once

#include <memory>
#include <optional>

#include "base/language_model.hpp"
#include "base/paged_batch.hpp"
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
  /// The `table` is null unless layers slide.
  void open_cache(int pages, std::shared_ptr<const page_table> table);

  /// Makes a draft head read from the first rank of its target. Comes before any step.
  void follow(const decoder& target);
  /// `submit`, for a draft head.
  void submit_with(const state_source& states, const batch& step);
  /// Makes a step's copies without the step. With a page table, they name pages.
  void copy_blocks(std::span<const block_copy> copies);

  void submit(const batch& step) override;
  void choose(const batch& step) override;
  bool is_done() override;
  std::vector<sampled_token> collect() override;
  std::vector<std::int64_t> take_expert_tokens() override { return device_->take_expert_tokens(); }
  void load_adapter(adapter_slot slot, const adapter_weights& weights) override;
  void unload_adapter(adapter_slot slot) override { device_->unload_adapter(slot); }
  block_access& blocks() override { return whole_blocks_ ? *whole_blocks_ : *parts_.kv; }

private:
  template <class Call>
  auto or_abort_team(Call call);
  void make_cache(int pages, std::shared_ptr<const page_table> table);

  std::unique_ptr<backend> device_;
  decoder_parts parts_;
  // These three only if layers slide.
  std::shared_ptr<const page_table> table_;
  std::optional<paged_batch> paged_;
  std::unique_ptr<block_access> whole_blocks_;
  forward_pass forward_ = [this](step_extent extent) { run_decoder(parts_, extent); };
};

}  // namespace troupe
