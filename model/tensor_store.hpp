#pragma once

#include <string_view>

#include "base/stored_tensor.hpp"

namespace troupe {

/// A model's tensors, under the names and in the shapes that its `model_spec` gives them
/// unquantized.
class tensor_store {
public:
  virtual ~tensor_store() = default;

  virtual bool contains(std::string_view name) const = 0;

  /// Throws if the tensor is missing or cannot be read. The result may outlive the store.
  virtual stored_tensor tensor(std::string_view name) const = 0;
};

}  // namespace troupe
