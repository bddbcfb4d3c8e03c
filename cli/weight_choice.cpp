#include "cli/weight_choice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "model/families.hpp"
#include "model/pooling.hpp"
#include "model/quantized/checkpoint_quantization.hpp"
#include "model/quantized/weight_formats.hpp"

namespace troupe {
namespace {

struct method_name {
  std::string_view in_flag;
  std::string_view in_files;
};

/// vLLM's names, of which some also choose its kernels.
constexpr auto method_names = std::to_array<method_name>({
    {"awq", "awq"},
    {"awq_marlin", "awq"},
    {"moe_wna16", "awq"},
    {"gptq", "gptq"},
    {"gptq_marlin", "gptq"},
    {"moe_wna16", "gptq"},
    {"compressed-tensors", "compressed-tensors"},
    {"compressed_tensors", "compressed-tensors"},
    {"fp8", "fp8"},
    {"fbgemm_fp8", "fbgemm_fp8"},
    {"mxfp4", "mxfp4"},
    {"gguf", "gguf"},
});

/// Empty for plain safetensors.
std::string method_of(const model_files& files) {
  const auto folder = files.folder();
  if (!folder) {
    return "gguf";
  }
  const auto settings = read_checkpoint_quantization(*folder);
  return settings ? settings->method : "";
}

error already_quantized(std::string_view name, std::string_view method) {
  return error(fmt::format(
      "--quantization is {}, but the model is already quantized, as {}; leave the flag out", name,
      method));
}

/// What the model computed in before it was quantized. GGUF does not say.
std::optional<number_type> original_type(const config& model) {
  for (const config& holder : {model, model.section("text_config")}) {
    const std::string name = holder.text("dtype", holder.text("torch_dtype", ""));
    for (const number_type type : {number_type::f32, number_type::f16, number_type::bf16}) {
      if (name == name_of(type)) {
        return type;
      }
    }
  }
  return std::nullopt;
}

/// Quantized weights do not tell which 16-bit type they need. A model that was trained in bf16 may
/// overflow in f16, and never the other way round.
number_type type_of_quantized(const model_files& files) {
  return original_type(files.read_config()).value_or(number_type::bf16);
}

weight_sources find_typed_weights(const model_files& files, const model_spec& spec,
                                  std::optional<number_type> dtype, bool is_accelerator) {
  const auto tensors = files.open_tensors();
  // Computing in f32 needs no f32 copy of the weights: widening them in registers is exact.
  const bool keeps_types = !dtype || (!is_accelerator && dtype == number_type::f32);
  weight_sources weights = find_weights(*tensors, spec, keeps_types ? std::nullopt : dtype);
  if (dtype) {
    return weights;
  }
  const number_type own = has_quantized_parts(weights) ? type_of_quantized(files) : weights.type();
  // Tensor cores take one 16-bit type for both factors, and f16 keeps more of an f32 weight.
  if (is_accelerator) {
    return find_weights(*tensors, spec, own == number_type::bf16 ? own : number_type::f16);
  }
  // Adapters are held in their matrix's type.
  for_each_matrix(weights, [&](matrix_source& matrix, matrix_place) {
    matrix.type = has_quantized_parts(matrix) ? own : matrix.type;
  });
  return weights;
}

}  // namespace

void check_quantization_name(std::string_view name) {
  if (!find_load_quantization(name) &&
      std::ranges::count(method_names, name, &method_name::in_flag) == 0) {
    throw error(
        fmt::format("--quantization is {}, but must be int8, int4 or fp8, or name the model's own "
                    "method: awq, gptq, compressed-tensors, fp8, mxfp4 or gguf",
                    in_quotes(name)));
  }
}

std::optional<load_quantization> choose_quantization(std::string_view name,
                                                     const model_files& files) {
  const std::string method = method_of(files);
  const auto matches = [&](const method_name& each) {
    return each.in_flag == name && each.in_files == method;
  };
  if (name.empty() || std::ranges::any_of(method_names, matches)) {
    return std::nullopt;
  }
  const auto wanted = find_load_quantization(name);
  if (!wanted && method.empty()) {
    throw error(
        fmt::format("--quantization is {}, but the model is not quantized; int8, int4 and fp8 "
                    "quantize it while it loads",
                    name));
  }
  // Only its tensors tell whether a GGUF file is quantized.
  if (!wanted || (!method.empty() && method != "gguf")) {
    throw already_quantized(name, method);
  }
  return wanted;
}

weight_sources choose_weights(const weight_flags& flags, const model_files& files, model_spec& spec,
                              bool is_accelerator) {
  const auto to_quantize = choose_quantization(flags.quantization, files);
  const std::optional<number_type> dtype = flags.dtype;
  weight_sources weights = find_typed_weights(files, files.as_stored(spec), dtype, is_accelerator);
  if (to_quantize && has_quantized_parts(weights)) {
    throw already_quantized(flags.quantization, method_of(files));
  }
  weights.to_quantize = to_quantize;
  unify_experts(weights);
  if (spec.pooling) {
    weights.head = find_head(spec, *files.open_tensors(), files.folder(),
                             is_accelerator ? weights.type() : number_type::f32);
  }
  if (!spec.rounds_embedding_scale) {
    return weights;
  }

  const stored_tensor& embedding = weights.token_embedding.parts.front();
  const auto original =
      embedding.quantized != nullptr ? original_type(files.read_config()) : std::nullopt;
  round_embedding_scale(spec, dtype.value_or(original.value_or(embedding.type)));
  return weights;
}

}  // namespace troupe
