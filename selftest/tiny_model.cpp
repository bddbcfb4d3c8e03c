#include "selftest/tiny_model.hpp"

#include "selftest/random_matrix.hpp"

namespace troupe::selftest {

tiny_model::tiny_model(rig& device, const step_limits& limits, int blocks)
    : device_(device),
      type_(limits.kv.type),
      cache_(device->create_kv_storage(limits.kv, blocks)),
      embedding_(device->load_matrix(random_matrix({tiny.vocabulary, tiny.hidden_size}, type_))),
      norm_{norm_kind::rms, 1e-5F, device->upload(random_table(1, tiny.hidden_size, 1).values)},
      frequencies_(device->upload(random_table(1, tiny.head_size / 2, 2).values)),
      residual_(device.output(limits.rows, tiny.hidden_size)),
      rotations_(device.output(limits.rows, tiny.head_size)),
      normed_(device.output(limits.rows, tiny.hidden_size, type_)),
      qkv_(device.output(limits.rows, tiny.qkv_size())),
      attended_(device.output(limits.rows, tiny.query_size(), type_)),
      update_(device.output(limits.rows, tiny.hidden_size)),
      inner_(device.output(limits.rows, tiny.feed_forward_size, type_)),
      selected_(device.output(limits.choices(), tiny.hidden_size, type_)),
      logits_(device.output(limits.choices(), tiny.vocabulary)) {
  for (const matrix_shape& shape : layer_matrices(tiny)) {
    matrices_.push_back(device->load_matrix(random_matrix(shape, type_, matrices_.size() + 2)));
  }
}

void tiny_model::forward(step_extent extent) {
  if (extent.has_layers()) {
    run_layer(extent);
  }
  if (extent.has_choice() && extent.outputs > 0) {
    const auto outputs = [&](tensor_view room) { return room.slice(0, extent.outputs); };
    device_->select_outputs(outputs(selected_), normed_.slice(0, extent.rows), 0);
    device_->linear(outputs(logits_), outputs(selected_), *embedding_, activation::none);
    device_->sample(outputs(logits_), 0);
  }
}

void tiny_model::run_layer(step_extent extent) {
  const auto rows = [&](tensor_view room) { return room.slice(0, extent.rows); };
  device_->embed(rows(residual_), *embedding_, {});
  device_->embed(rows(residual_), *embedding_, {batch_column::positions, true});
  device_->rotations(rows(rotations_), {}, {frequencies_});
  device_->normalize(rows(normed_), rows(residual_), {}, norm_);
  device_->linear(rows(qkv_), rows(normed_), *matrices_[0], activation::none);
  for (int part = 0; part < micro_batches(extent); ++part) {
    device_->store_heads(*cache_, 0, rows(qkv_),
                         {.rotations = rows(rotations_), .micro_batch = part});
    device_->attend(rows(attended_), rows(qkv_), *cache_, 0, {.scale = 0.25F, .micro_batch = part});
  }
  if (extent.outputs == 0) {
    return;
  }
  device_->linear(rows(update_), rows(attended_), *matrices_[1], activation::none);
  device_->normalize(rows(normed_), rows(residual_), rows(update_), norm_);
  device_->linear(rows(inner_), rows(normed_), *matrices_[2], activation::silu);
  device_->linear(rows(update_), rows(inner_), *matrices_[3], activation::none);
  device_->normalize(rows(normed_), rows(residual_), rows(update_), norm_);
}

}  // namespace troupe::selftest
