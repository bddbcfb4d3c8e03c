#pragma once

#include "model/config.hpp"
#include "model/model_spec.hpp"

namespace troupe {

model_spec gemma2(const config& model);
model_spec gemma3_text(const config& model);

}  // namespace troupe
