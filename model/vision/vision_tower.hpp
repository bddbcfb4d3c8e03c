#pragma once

#include <memory>
#include <stop_token>
#include <vector>

#include "base/backend.hpp"
#include "model/device_weights.hpp"
#include "model/vision/patch_order.hpp"
#include "model/vision/vision_weights.hpp"

namespace troupe {

/// Turns pieces of images into features, on a backend of its own, so that the language model's
/// steps go on meanwhile. One thread calls it at a time.
class vision_tower {
public:
  vision_tower(std::unique_ptr<backend> device, vision_spec spec, const vision_sources& sources);

  /// Appends a row for each of the piece's tokens. Throws `error` once `stop` is requested.
  void encode(const picture& piece, std::vector<float>& features, const std::stop_token& stop);

private:
  /// By patch, but for the last two, which are by token.
  struct tensors {
    tensor_view pixels;
    tensor_view residual;
    tensor_view rotations;
    tensor_view normed;
    tensor_view qkv;
    tensor_view attended;
    tensor_view inner;
    tensor_view update;
    std::vector<tensor_view> connected;
  };

  void reserve(number_type input_type);
  batch batch_of(const patch_order& order, std::span<const int> run_lengths) const;
  void run(const batch& step, const std::function<void()>& operations);
  void embed(int rows);
  void run_layer(int layer, int rows);
  void connect(int rows);

  std::unique_ptr<backend> device_;
  vision_spec spec_;
  std::unique_ptr<weight_matrix> patches_;
  device_weights weights_;
  std::vector<std::unique_ptr<weight_matrix>> connector_;
  const float* frequencies_ = nullptr;
  tensors room_;
  std::unique_ptr<kv_storage> kv_;  ///< Of one layer, which all use in turn.
  std::vector<block_id> blocks_;
};

}  // namespace troupe
