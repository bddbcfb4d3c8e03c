#pragma once

#include <string>

#include "base/stored_tensor.hpp"
#include "model/gguf/header.hpp"

namespace troupe {

/// See `gguf_file::tensor`. Errors begin with `description`.
stored_tensor open_gguf_tensor(const gguf_tensor& tensor, int paired_head_size,
                               const std::string& description);

}  // namespace troupe
