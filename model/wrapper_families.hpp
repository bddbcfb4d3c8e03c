#pragma once

// Checkpoints that hold a text model beside an encoder of images. These read the text model.

#include "model/config.hpp"
#include "model/model_spec.hpp"

namespace troupe {

model_spec gemma3(const config& model);
model_spec mistral3(const config& model);
model_spec idefics3(const config& model);
model_spec qwen2_5_vl(const config& model);

}  // namespace troupe
