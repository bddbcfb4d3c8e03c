#pragma once

#include <string_view>

#include "model/config.hpp"
#include "model/model_spec.hpp"

namespace troupe {

model_spec bert(const config& model);
/// Also XLM-RoBERTa, which differs only in its tokenizer.
model_spec roberta(const config& model);

bool is_encoder_family(std::string_view model_type);

}  // namespace troupe
