#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace troupe {

struct module_settings {
  int rank = 0;
  float scale = 1;
};

/// What PEFT's adapter_config.json says of each of `modules`, which are whole names such as
/// "model.layers.0.mlp.up_proj". Throws `error` if it asks for anything but plain LoRA.
std::vector<module_settings> read_adapter_settings(const std::filesystem::path& file,
                                                   const std::vector<std::string>& modules);

}  // namespace troupe
