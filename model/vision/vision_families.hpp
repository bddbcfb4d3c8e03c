#pragma once

#include "model/tensor_store.hpp"
#include "model/vision/processor_settings.hpp"
#include "model/vision/vision_spec.hpp"

namespace troupe {

/// Whether the model is of a family whose images are read.
bool has_vision(const config& model);

/// The names are those of the layout that `files` has.
vision_spec read_vision_spec(const config& model, const processor_settings& processor,
                             const tensor_store& files);

}  // namespace troupe
