#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/byte_source.hpp"

namespace troupe {

/// A tensor of any type in a safetensors file. If the type is a known one, all its bytes are there.
struct raw_tensor {
  std::string name;
  std::string dtype;  ///< As the file has it, such as "I32".
  std::vector<std::int64_t> shape;
  std::shared_ptr<const byte_source> source;
  std::uint64_t offset_bytes = 0;
};

}  // namespace troupe
