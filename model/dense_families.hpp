#pragma once

// Llama's descendants that have no experts.

#include "model/config.hpp"
#include "model/model_spec.hpp"

namespace troupe {

model_spec llama(const config& model);
/// As a `text_config`, which transformers writes without the sizes of Llama 7B.
model_spec wrapped_llama(const config& model);
model_spec qwen2(const config& model);
model_spec qwen2_5_vl_text(const config& model);
model_spec qwen3(const config& model);
model_spec mistral(const config& model);
model_spec granite(const config& model);
model_spec smollm3(const config& model);
model_spec phi3(const config& model);
model_spec olmo2(const config& model);
model_spec olmo3(const config& model);

}  // namespace troupe
