#pragma once

#include <string>

#include "base/gpu_module.hpp"

namespace troupe {

struct gpu_search {
  const gpu_module* module = nullptr;  ///< Null unless there is a GPU.
  std::string absence;                 ///< Otherwise, why not.
};

/// Loads the module that TROUPE_GPU_MODULE names, or else the one beside the program or in its
/// installation, for good. Throws `error` for a module that is broken.
gpu_search find_gpu();

}  // namespace troupe
