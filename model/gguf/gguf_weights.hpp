#pragma once

#include <memory>

#include "model/gguf/gguf_file.hpp"
#include "model/model_spec.hpp"
#include "model/tensor_store.hpp"

namespace troupe {

/// The file's tensors under its own names, with the rows of each in the order of transformers.
std::unique_ptr<tensor_store> open_gguf_tensors(std::shared_ptr<const gguf_file> file);

/// `spec`, with the names and forms that its weights have in that store. GGUF names a tensor by its
/// part in the forward pass, whatever the family. Throws `error` if a tensor is missing, misshapen,
/// or has no part.
model_spec as_stored_in_gguf(model_spec spec, const std::shared_ptr<const gguf_file>& file);

}  // namespace troupe
