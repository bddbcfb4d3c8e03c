#include "model/quantized/checkpoint_quantization.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <initializer_list>

#include "base/ascii.hpp"
#include "base/excerpt.hpp"
#include "base/quantization.hpp"
#include "model/config.hpp"

namespace troupe {
namespace {

constexpr std::string_view way_out = "choose another copy of the model";

/// Absent is `fallback`.
std::string one_of(const config& settings, std::string_view key,
                   std::initializer_list<std::string_view> known,
                   std::optional<std::string> fallback = {}) {
  std::string value = ascii_lowercase(settings.text(key, std::move(fallback)));
  if (std::ranges::find(known, value) == known.end()) {
    throw settings.fault(key, fmt::format("{} is not supported, only {}; {}", in_quotes(value),
                                          fmt::join(known, ", "), way_out));
  }
  return value;
}

int read_bits(const config& settings, std::string_view key, std::initializer_list<int> known,
              std::optional<int> fallback = {}) {
  const int bits = settings.integer(key, fallback);
  if (std::ranges::find(known, bits) == known.end()) {
    throw settings.fault(
        key, fmt::format("{} is not supported for this kind of weights, only {}; {}", bits,
                         fmt::join(known, ", "), way_out));
  }
  return bits;
}

void refuse_if_set(const config& settings, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    const std::string value = settings.json_text(key);
    if (value != "null" && value != "false" && value != "{}") {
      throw settings.fault(key, fmt::format("is not supported; {}", way_out));
    }
  }
}

int check_group(const config& settings, std::string_view key, int inputs) {
  if (inputs < 1 || inputs > config::max_size || inputs % least_group != 0) {
    throw settings.fault(key, fmt::format("has groups of {} inputs, but they must be a multiple of "
                                          "{}; {}",
                                          inputs, least_group, way_out));
  }
  return inputs;
}

int read_group(const config& settings, std::string_view key, std::optional<int> fallback = {}) {
  const int inputs = settings.integer(key, fallback);
  return inputs == -1 ? weight_scheme::all : check_group(settings, key, inputs);
}

void read_block(const config& settings, std::string_view key, weight_scheme& into) {
  const std::vector<int> sizes = settings.integers(key);
  if (sizes.size() != 2 || sizes[0] < 1 || sizes[0] > config::max_size) {
    throw settings.fault(key, "must be the two sizes of a block");
  }
  into.block_outputs = sizes[0];
  into.block_inputs = check_group(settings, key, sizes[1]);
}

checkpoint_quantization read_awq(const config& settings) {
  for (const char* key : {"version", "format"}) {
    one_of(settings, key, {"gemm"}, "gemm");
  }
  if (settings.text("backend", "") == "llm-awq") {
    throw settings.fault("backend", fmt::format("'llm-awq' is not supported; {}", way_out));
  }
  const bool is_old = !settings.has("bits") && settings.has("w_bit");
  return {.packing = module_packing::awq,
          .schemes = {
              {.bits = read_bits(settings, is_old ? "w_bit" : "bits", {4}, 4),
               .is_symmetric = false,
               .block_inputs = read_group(settings, is_old ? "q_group_size" : "group_size", 128)}}};
}

weight_scheme read_gptq_scheme(const config& settings, std::optional<weight_scheme> usual) {
  const weight_scheme fallback = usual.value_or(weight_scheme{.block_inputs = 128});
  return {.bits = usual && !settings.has("bits") ? usual->bits
                                                 : read_bits(settings, "bits", {2, 3, 4, 8}),
          .is_symmetric = settings.flag("sym", fallback.is_symmetric),
          .block_inputs = settings.has("group_size") ? read_group(settings, "group_size")
                                                     : fallback.block_inputs};
}

checkpoint_quantization read_gptq(const config& settings) {
  refuse_if_set(settings, {"is_marlin_format", "rotation", "adapter"});
  one_of(settings, "pack_dtype", {"int32"}, "int32");
  const char* format_key = settings.has("checkpoint_format") ? "checkpoint_format" : "format";
  checkpoint_quantization found{
      .packing = module_packing::gptq,
      .schemes = {read_gptq_scheme(settings, std::nullopt)},
      .lowers_zero_points = one_of(settings, format_key, {"gptq", "gptq_v2"}, "gptq") == "gptq"};
  const config overrides = settings.section("dynamic");
  for (const std::string& pattern : overrides.keys()) {
    if (overrides.has_section(pattern)) {
      found.schemes.push_back(read_gptq_scheme(overrides.section(pattern), found.schemes.front()));
    }
  }
  return found;
}

checkpoint_quantization read_fp8(const config& settings) {
  one_of(settings, "fmt", {"e4m3"}, "e4m3");
  weight_scheme scheme{.is_float = true};
  if (!settings.has("weight_block_size")) {
    return {.schemes = {scheme, {.is_float = true, .block_outputs = weight_scheme::all}}};
  }
  read_block(settings, "weight_block_size", scheme);
  return {.schemes = {scheme}};
}

weight_scheme read_compressed_scheme(const config& weights) {
  weight_scheme scheme{.is_float = one_of(weights, "type", {"int", "float"}, "int") == "float",
                       .is_symmetric = weights.flag("symmetric", true)};
  scheme.bits = scheme.is_float ? read_bits(weights, "num_bits", {8}, 8)
                                : read_bits(weights, "num_bits", {2, 3, 4, 5, 6, 8}, 8);
  if (scheme.is_float && !scheme.is_symmetric) {
    throw weights.fault("symmetric", fmt::format("must be true for FP8; {}", way_out));
  }
  const std::string strategy = one_of(weights, "strategy", {"tensor", "channel", "group", "block"},
                                      weights.has("group_size") ? "group" : "tensor");
  if (strategy == "tensor") {
    scheme.block_outputs = weight_scheme::all;
  } else if (strategy == "group") {
    scheme.block_inputs = read_group(weights, "group_size");
  } else if (strategy == "block") {
    read_block(weights, "block_structure", scheme);
  }
  return scheme;
}

checkpoint_quantization read_compressed_tensors(const config& settings) {
  refuse_if_set(settings, {"transform_config", "moe_sparsity_config"});
  one_of(settings.section("sparsity_config"), "format", {"dense"}, "dense");
  checkpoint_quantization found;
  const config groups = settings.section("config_groups");
  for (const std::string& name : groups.keys()) {
    const config group = groups.section(name);
    if (group.has("weights")) {
      one_of(group.has("format") ? group : settings, "format",
             {"pack-quantized", "int-quantized", "float-quantized", "naive-quantized",
              "mixed-precision"});
      found.schemes.push_back(read_compressed_scheme(group.section("weights")));
    }
  }
  return found;
}

checkpoint_quantization read_method(const config& settings, std::optional<std::string> usual) {
  const std::string method =
      one_of(settings, "quant_method",
             {"awq", "gptq", "compressed-tensors", "fp8", "fbgemm_fp8", "mxfp4"}, std::move(usual));
  checkpoint_quantization found{.packing = module_packing::mxfp4};
  if (method == "awq") {
    found = read_awq(settings);
  } else if (method == "gptq") {
    found = read_gptq(settings);
  } else if (method == "compressed-tensors") {
    found = read_compressed_tensors(settings);
  } else if (method != "mxfp4") {
    found = read_fp8(settings);
  }
  found.method = method;
  std::ranges::stable_sort(found.schemes, {}, &weight_scheme::is_symmetric);
  return found;
}

}  // namespace

std::optional<checkpoint_quantization> read_checkpoint_quantization(
    const std::filesystem::path& folder) {
  const config model = config::read(folder / "config.json");
  for (const config& holder : {model, model.section("text_config")}) {
    for (const char* key : {"quantization_config", "compression_config"}) {
      if (holder.has(key)) {
        return read_method(holder.section(key), std::nullopt);
      }
    }
  }
  for (const auto& [name, method] :
       {std::pair{gptq_settings_name, "gptq"}, {awq_settings_name, "awq"}}) {
    if (const config settings = config::read_if_present(folder / name); !settings.keys().empty()) {
      return read_method(settings, method);
    }
  }
  return std::nullopt;
}

}  // namespace troupe
