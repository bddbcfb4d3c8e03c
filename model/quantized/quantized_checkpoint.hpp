#pragma once

#include <filesystem>

#include "model/checkpoint.hpp"
#include "model/quantized/checkpoint_quantization.hpp"

namespace troupe {

/// Safetensors in which other tensors stand for the weights of some modules. Each such `weight` has
/// a row per output, also where transformers has a row per input.
class quantized_checkpoint final : public tensor_store {
public:
  quantized_checkpoint(const std::filesystem::path& folder, checkpoint_quantization settings);

  bool contains(std::string_view name) const override;
  stored_tensor tensor(std::string_view name) const override;

private:
  checkpoint files_;
  checkpoint_quantization settings_;
};

}  // namespace troupe
