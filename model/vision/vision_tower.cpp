#include "model/vision/vision_tower.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/assert.hpp"
#include "base/error.hpp"

namespace troupe {
namespace {

/// Whatever the piece's shape. Only along its shorter side can they hold less than a row.
int most_windows(const vision_spec& spec) {
  const int tokens = spec.pieces.most_piece_tokens();
  return spec.window_side == 0
             ? 1
             : tokens / spec.window_side + static_cast<int>(std::sqrt(tokens)) + 2;
}

}  // namespace

vision_tower::vision_tower(std::unique_ptr<backend> device, vision_spec spec,
                           const vision_sources& sources)
    : device_(std::move(device)),
      spec_(std::move(spec)),
      patches_(device_->load_matrix(sources.patches)),
      weights_(load_weights(*device_, spec_.tower, sources.tower)) {
  for (const matrix_source& matrix : sources.connector) {
    connector_.push_back(device_->load_matrix(matrix));
  }
  if (!spec_.tower.ropes.empty()) {
    frequencies_ = device_->upload(spec_.tower.ropes.front().frequencies);
  }
  reserve(device_->is_accelerator() ? sources.patches.type : number_type::f32);
  // No step of a tower only decodes, so there is nothing to record.
  device_->end_warm_up([](step_extent /*extent*/) {});
}

void vision_tower::reserve(number_type input_type) {
  constexpr auto f32 = number_type::f32;
  const model_spec& tower = spec_.tower;
  const int tokens = spec_.pieces.most_piece_tokens();
  const int rows = tokens * spec_.token_patches();
  const kv_shape kv{1, tower.heads, padded(tower.head_size), kv_granularity, input_type};
  const int queries = kv.heads * kv.head_size;
  const auto make = std::bind_front(&backend::allocate, device_.get());
  room_ = {.pixels = make(rows, padded(spec_.patch_numbers()), input_type),
           .residual = make(rows, tower.hidden_size, f32),
           .rotations = frequencies_ != nullptr ? make(rows, tower.head_size, f32) : tensor_view{},
           .normed = make(rows, tower.hidden_size, input_type),
           .qkv = make(rows, 3 * queries, f32),
           .attended = make(rows, queries, input_type),
           .inner = make(rows, padded(tower.feed_forward_size), input_type),
           .update = make(rows, tower.hidden_size, f32)};
  for (const connector_step& step : spec_.connector) {
    room_.connected.push_back(
        make(tokens, step.outputs, &step == &spec_.connector.back() ? f32 : input_type));
  }
  const int windows = most_windows(spec_);
  device_->reserve({.rows = rows,
                    .slots = windows,
                    .length = rows,
                    .query_heads = tower.heads,
                    .kv = kv,
                    .vocabulary = 1});
  blocks_.resize(rows / kv.block_tokens + windows);
  std::iota(blocks_.begin(), blocks_.end(), 0);
  kv_ = device_->create_kv_storage(kv, static_cast<int>(blocks_.size()));
}

void vision_tower::encode(const picture& piece, std::vector<float>& features,
                          const std::stop_token& stop) {
  const patch_order order(spec_, piece.size);
  const auto rows = static_cast<int>(order.patches.size());
  TROUPE_ASSERT(rows <= room_.residual.rows);
  const batch whole = batch_of(order, std::array{rows});
  const batch windowed = batch_of(order, order.window_lengths);

  device_->write(room_.pixels.slice(0, rows),
                 patch_numbers(spec_, piece, order, room_.pixels.columns));
  run(whole, [&] { embed(rows); });
  for (int layer = 0; layer < spec_.tower.layers; ++layer) {
    if (stop.stop_requested()) {
      throw error(error_kind::cancelled, "is no longer wanted");
    }
    run(spec_.tower.windows[layer] > 0 ? windowed : whole, [&] { run_layer(layer, rows); });
  }
  run(whole, [&] { connect(rows); });

  const tensor_view result = room_.connected.back().slice(0, rows / spec_.token_patches());
  const std::vector<float> by_window = device_->read(result);
  const std::size_t first = features.size();
  const std::size_t width = result.columns;
  features.resize(first + by_window.size());
  for (std::size_t index = 0; index < order.tokens.size(); ++index) {
    std::copy_n(&by_window[index * width], width, &features[first + order.tokens[index] * width]);
  }
}

/// A patch's token is its number in the piece, and it sees all of its run.
batch vision_tower::batch_of(const patch_order& order, std::span<const int> run_lengths) const {
  const int columns = order.patches.back().column + 1;
  batch step;
  std::span<const block_id> free_blocks = blocks_;
  for (const int length : run_lengths) {
    std::vector<token_id> tokens;
    for (int position = 0; position < length; ++position) {
      const auto [row, column] = order.patches[step.rows() + position];
      tokens.push_back(row * columns + column);
      step.rotary_shifts.push_back({0, row - position, column - position});
    }
    const std::size_t blocks = divide_up(length, kv_granularity);
    TROUPE_ASSERT(blocks <= free_blocks.size());
    step.add_run(tokens, 0, free_blocks.first(blocks));
    step.last_seen.resize(step.rows(), length - 1);
    free_blocks = free_blocks.subspan(blocks);
  }
  return step;
}

void vision_tower::run(const batch& step, const std::function<void()>& operations) {
  device_->submit(step, [&](step_extent /*extent*/) { operations(); });
  device_->collect();
}

void vision_tower::embed(int rows) {
  const tensor_view residual = room_.residual.slice(0, rows);
  device_->linear(residual, room_.pixels.slice(0, rows), *patches_, activation::none);
  if (weights_.token_embedding != nullptr) {
    device_->embed(residual, *weights_.token_embedding, {.adds_to_output = true});
  }
  if (frequencies_ != nullptr) {
    device_->rotations(room_.rotations.slice(0, rows), {},
                       {frequencies_, spec_.tower.ropes.front().axes});
  }
}

void vision_tower::run_layer(int layer, int rows) {
  const device_weights::layer& weights = weights_.layers[layer];
  const auto used = [rows](tensor_view room) { return room.slice(0, rows); };
  const tensor_view residual = used(room_.residual);
  const tensor_view normed = used(room_.normed);
  const tensor_view update = used(room_.update);
  const tensor_view qkv = used(room_.qkv);
  backend& device = *device_;
  device.normalize(normed, residual, layer > 0 ? update : tensor_view{}, weights.attention_norm);
  device.linear(qkv, normed, *weights.qkv, activation::none);
  device.store_heads(*kv_, 0, qkv, {.rotations = used(room_.rotations)});
  device.attend(used(room_.attended), qkv, *kv_, 0, {spec_.tower.attention_scale});
  device.linear(update, used(room_.attended), *weights.attention_output, activation::none);
  device.normalize(normed, residual, update, weights.feed_forward_norm);
  device.linear(used(room_.inner), normed, *weights.up, spec_.tower.feed_forward_activation);
  device.linear(update, used(room_.inner), *weights.down, activation::none);
}

void vision_tower::connect(int rows) {
  tensor_view in = room_.normed.slice(0, rows);
  device_->normalize(in, room_.residual.slice(0, rows), room_.update.slice(0, rows),
                     weights_.final_norm);
  in.rows /= spec_.token_patches();
  in.columns *= spec_.token_patches();
  for (std::size_t step = 0; step < connector_.size(); ++step) {
    const tensor_view out = room_.connected[step].slice(0, in.rows);
    device_->linear(out, in, *connector_[step], spec_.connector[step].function);
    in = out;
  }
}

}  // namespace troupe
