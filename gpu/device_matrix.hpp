#pragma once

#include "gpu/kernels/product.hpp"
#include "gpu/uploader.hpp"

namespace troupe::gpu {

/// Row-major, which both our kernels and cuBLASLt read. See `gate_group` for a gated one's order.
class device_matrix final : public weight_matrix {
public:
  /// Several have one shape and type, and lie end to end, as do their biases.
  device_matrix(std::span<const matrix_source> sources, uploader& link);

  int count() const { return count_; }
  /// Of the first.
  tensor_view weights() const { return weights_.view.slice(0, weights_.view.rows / count_); }
  product_finish finish(activation function) const { return {bias_.get(), function, gated_}; }

private:
  int count_;
  bool gated_;
  device_tensor weights_;
  device_array<float> bias_;
};

}  // namespace troupe::gpu
