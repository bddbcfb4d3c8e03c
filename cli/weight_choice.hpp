#pragma once

#include <optional>
#include <string_view>

#include "cli/model_files.hpp"
#include "model/weight_sources.hpp"

namespace troupe {

/// Throws `error` unless `--quantization` may have this value for some model.
void check_quantization_name(std::string_view name);

/// What `--quantization` asks to be done while loading, if it does not just name the files' own
/// method. Throws `error` if it does not go with the files, or if their method cannot be read.
/// Needs no weights.
std::optional<load_quantization> choose_quantization(std::string_view name,
                                                     const model_files& files);

/// What the flags say of a model's weights.
struct weight_flags {
  std::string_view quantization;
  std::optional<number_type> dtype;
};

/// The model's matrices, with the types and formats in which the device is to hold them. Rounds
/// `spec`'s embedding scale to match.
weight_sources choose_weights(const weight_flags& flags, const model_files& files, model_spec& spec,
                              bool is_accelerator);

}  // namespace troupe
