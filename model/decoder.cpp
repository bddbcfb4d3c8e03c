#include "model/decoder.hpp"

#include <algorithm>
#include <numbers>

#include "base/arithmetic.hpp"
#include "model/adapter_loading.hpp"
#include "model/layer_grouping.hpp"
#include "model/paged_blocks.hpp"

namespace troupe {
namespace {

device_rope load_rope(backend& device, const rope_spec& rope) {
  device_rope loaded{.angles = {device.upload(rope.frequencies), rope.axes}};
  if (rope.scale != 1) {
    // The cosines and sines of any angles have the mean square 1/2, so an RMS norm just scales
    // them. The epsilon is too small to count, and is for rows that hold none.
    const std::vector weight(2 * rope.frequencies.size(),
                             static_cast<float>(rope.scale / std::numbers::sqrt2));
    loaded.scaling = {.epsilon = 1e-20F, .weight = device.upload(weight)};
  }
  return loaded;
}

}  // namespace

/// The other ranks would wait for this one in vain.
template <class Call>
auto decoder::or_abort_team(Call call) {
  try {
    return call();
  } catch (const std::exception& failure) {
    if (communicator* team = device_->team()) {
      team->abort(failure.what());
    }
    throw;
  }
}

decoder::decoder(std::unique_ptr<backend> device, const model_spec& spec, const rank_share& share,
                 device_weights weights, const decoder_shape& shape)
    : device_(std::move(device)),
      parts_{*device_,
             spec,
             share,
             shape.limits,
             std::move(weights),
             step_tensors::make(spec, share, shape,
                                std::bind_front(&backend::allocate, device_.get()))} {
  for (const rope_spec& rope : spec.ropes) {
    parts_.ropes.push_back(load_rope(*device_, rope));
  }
  parts_.kv_layers = kv_layers_of(spec, shape.limits.groups);
  parts_.limits.widest_adapted_matrix = widest_adapted_matrix(spec, share);
  // Adapters need room for every layer, also where all share one layer's KV.
  step_limits limits = parts_.limits;
  limits.kv.layers = spec.layers;
  device_->reserve(limits);
  if (communicator* team = device_->team()) {
    team->reserve(parts_.room.update.size());
  }
}

void decoder::warm_up() {
  const step_limits& limits = parts_.limits;
  // The results do not matter, so one page stands for all.
  std::shared_ptr<page_table> table;
  if (limits.groups.slides()) {
    table = std::make_shared<page_table>(limits.groups.count(), 1);
    std::ranges::fill(table->pages_of(0), 0);
  }
  or_abort_team([&] { make_cache(1, table); });
  const std::vector<token_id> tokens(std::min(limits.length, limits.rows));
  const std::vector<block_id> blocks(divide_up<int>(std::ssize(tokens), limits.kv.block_tokens));
  const sampling_params params{.top_p = 0.5F, .top_logprobs = 0};
  batch step;
  for (int slot = 0; slot < limits.slots; ++slot) {
    const int share = (limits.rows - step.rows()) / (limits.slots - slot);
    step.add_run(std::span(tokens).first(std::min(share, limits.length)), 0, blocks);
    step.outputs.push_back({.row = step.rows() - 1, .params = &params, .slot = slot});
  }
  // Memory for readouts is taken at their first use. A team cannot wait that long: taking it may
  // wait for another rank's device, while that waits for this one's collective.
  const sampling_params reading{.readouts = {!parts_.spec.pooling, true}};
  if (device_->team() != nullptr) {
    step.outputs.front().params = &reading;
  }
  submit(step);
  collect();
  take_expert_tokens();
  whole_blocks_.reset();
  parts_.kv.reset();
}

void decoder::make_cache(int pages, std::shared_ptr<const page_table> table) {
  const step_limits& limits = parts_.limits;
  parts_.kv = device_->create_kv_storage(page_shape(limits.kv, limits.groups), pages);
  table_ = std::move(table);
  if (table_) {
    paged_.emplace(*table_, limits.groups, limits.kv.block_tokens);
    whole_blocks_ = join_pages(*parts_.kv, *table_, parts_.kv_layers);
  }
}

void decoder::open_cache(int pages, std::shared_ptr<const page_table> table) {
  or_abort_team([&] {
    make_cache(pages, std::move(table));
    device_->end_warm_up(forward_);
  });
}

void decoder::follow(const decoder& target) {
  const decoder_parts& theirs = target.parts_;
  parts_.target = {theirs.room.kept_states, &theirs.embedding(), &theirs.output()};
}

void decoder::submit_with(const state_source& states, const batch& step) {
  parts_.states = states;
  submit(step);
  parts_.states = {};
}

void decoder::copy_blocks(std::span<const block_copy> copies) {
  for (const block_copy blocks : copies) {
    parts_.kv->copy(blocks);
  }
}

void decoder::submit(const batch& step) {
  or_abort_team([&] {
    const batch& placed = paged_ ? paged_->of(step) : step;
    copy_blocks(placed.copies);
    parts_.features = step.features;
    device_->submit(placed, forward_);
    parts_.features = {};
  });
}

void decoder::choose(const batch& step) {
  or_abort_team([&] { device_->choose(step, forward_); });
}

bool decoder::is_done() {
  return or_abort_team([&] { return device_->is_done(); });
}

std::vector<sampled_token> decoder::collect() {
  return or_abort_team([&] { return device_->collect(); });
}

void decoder::load_adapter(adapter_slot slot, const adapter_weights& weights) {
  load_adapter_share(parts_, slot, weights);
}

}  // namespace troupe
