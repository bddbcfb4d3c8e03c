#pragma once

// What holds for a model's matrices as a whole, wherever their quantization comes from.

#include <span>
#include <string>

#include "model/weight_sources.hpp"

namespace troupe {

bool has_quantized_parts(const matrix_source& matrix);
bool has_quantized_parts(const weight_sources& weights);

/// Carries out `to_quantize`. It comes after the cut, so that a rank quantizes only its share.
weight_sources quantize_share(weight_sources share);

/// Gives the experts of each stack one quantization. Throws `error` if none holds them all.
void unify_experts(weight_sources& weights);

/// Such as "bfloat16", or "4-bit and 8-bit" with the most bytes first.
std::string name_of_weights(const weight_sources& weights);

/// Differs whenever the format of a matrix does. Empty if no share has quantized parts.
std::string quantization_digest(std::span<const weight_sources* const> shares);

}  // namespace troupe
