#pragma once

#include "gpu/kernels/product.hpp"
#include "gpu/packed_scratch.hpp"
#include "gpu/uploader.hpp"

namespace troupe::gpu {

/// Row-major, which both our kernels and cuBLASLt read, or in strips if it is quantized. See
/// `gate_group` for a gated one's order.
class device_matrix final : public weight_matrix {
public:
  /// Several have one shape, type and quantization, and lie end to end, as do their biases.
  device_matrix(std::span<const matrix_source> sources, uploader& link, packed_scratch& scratch);

  int count() const { return count_; }
  /// Of the first.
  const weights_view& weights() const { return weights_; }
  product_finish finish(activation function) const { return {bias_.get(), function, gated_}; }

private:
  void upload_orders(std::span<const matrix_source> sources, uploader& link);

  int count_;
  bool gated_;
  weights_view weights_;
  device_array<std::byte> memory_;
  device_array<int> order_;
  device_array<float> bias_;
};

}  // namespace troupe::gpu
