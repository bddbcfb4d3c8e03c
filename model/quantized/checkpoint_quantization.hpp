#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace troupe {

/// Where checkpoints from before `quantization_config` keep its settings.
constexpr const char* gptq_settings_name = "quantize_config.json";
constexpr const char* awq_settings_name = "quant_config.json";

/// The tensors that stand for a module's weight.
enum class module_packing {
  awq,     ///< qweight, qzeros and scales.
  gptq,    ///< The same, packed otherwise, and g_idx.
  scaled,  ///< weight or weight_packed, with weight_scale or weight_scale_inv.
  mxfp4,   ///< _blocks and _scales.
};

/// How some of the modules are quantized.
struct weight_scheme {
  static constexpr int all = 0;

  int bits = 8;
  bool is_float = false;
  bool is_symmetric = true;
  // The weights that share a scale: so many, or `all`.
  int block_outputs = 1;
  int block_inputs = all;
};

/// What a safetensors checkpoint says of its quantization.
struct checkpoint_quantization {
  std::string method;  ///< Its `quant_method`.
  module_packing packing = module_packing::scaled;
  /// A module has the first that its tensors fit, so patterns of names and lists of ignored modules
  /// need no reading. Those with zero points come first, since they can hold the others.
  std::vector<weight_scheme> schemes;
  bool lowers_zero_points = false;  ///< GPTQ's first format stores each less 1.
};

/// Nothing if the model in `folder` is not quantized. Throws `error` for what cannot be read, and
/// needs no weights for that.
std::optional<checkpoint_quantization> read_checkpoint_quantization(
    const std::filesystem::path& folder);

}  // namespace troupe
