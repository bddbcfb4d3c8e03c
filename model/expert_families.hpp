#pragma once

// The families whose layers are mixtures of experts.

#include "model/config.hpp"
#include "model/model_spec.hpp"

namespace troupe {

model_spec granite_moe(const config& model);
model_spec mixtral(const config& model);
model_spec gpt_oss(const config& model);
model_spec qwen2_moe(const config& model);
model_spec qwen3_moe(const config& model);
model_spec dots1(const config& model);
model_spec deepseek_v2(const config& model);
model_spec deepseek_v3(const config& model);

}  // namespace troupe
