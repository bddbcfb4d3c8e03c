#include "model/adapter_settings.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/core.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>

#include "base/excerpt.hpp"
#include "base/file.hpp"
#include "base/time.hpp"
#include "model/config.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_file_bytes = 1 << 20;
constexpr std::size_t max_keys = 256;
constexpr std::size_t max_patterns = 4096;
constexpr std::size_t max_pattern_bytes = 1024;
constexpr std::chrono::seconds longest_matching{10};

/// Any other key must be off, so that a variant that PEFT gains later is refused too.
constexpr auto plain_keys = std::to_array<std::string_view>({
    // Read here
    "peft_type",
    "r",
    "lora_alpha",
    "use_rslora",
    "rank_pattern",
    "alpha_pattern",
    "bias",
    "init_lora_weights",
    // Told by the tensors
    "target_modules",
    "exclude_modules",
    "layers_to_transform",
    "layers_pattern",
    "fan_in_fan_out",
    "ensure_weight_tying",
    // Of training
    "lora_dropout",
    "inference_mode",
    "runtime_config",
    "megatron_config",
    "megatron_core",
    "qalora_group_size",
    "astra_config",
    "corda_config",
    "eva_config",
    "loftq_config",
    "lora_ga_config",
    // Labels
    "auto_mapping",
    "base_model_name_or_path",
    "peft_version",
    "revision",
    "task_type",
});

bool is_among(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

void refuse_variants(const config& file) {
  if (const std::string type = file.text("peft_type", "LORA"); type != "LORA") {
    throw file.fault("peft_type",
                     fmt::format("is {}, but only LORA is supported", in_quotes(type)));
  }
  if (const std::string bias = file.text("bias", "none"); bias != "none") {
    throw file.fault("bias",
                     fmt::format("is {}, but trained biases are not supported", in_quotes(bias)));
  }
  if (const std::string start = file.json_text("init_lora_weights");
      !is_among(start, {"null", "true", "false", R"("gaussian")", R"("eva")", R"("orthogonal")"})) {
    throw file.fault("init_lora_weights",
                     fmt::format("is {}, which may alter the model's own weights and is not "
                                 "supported; have PEFT save the adapter as plain LoRA",
                                 excerpt(start)));
  }
  const std::vector<std::string> keys = file.keys();
  if (keys.size() > max_keys) {
    throw file.fault(excerpt(keys[max_keys]), fmt::format("passes the limit of {} keys", max_keys));
  }
  for (const std::string& key : keys) {
    if (std::ranges::find(plain_keys, key) == plain_keys.end() &&
        !is_among(file.json_text(key), {"null", "false", "[]", "{}"})) {
      throw file.fault(
          excerpt(key),
          "is not supported; only plain LoRA is, so merge this adapter into the model");
    }
  }
}

template <class Object>
using pcre2_owner = std::unique_ptr<Object, void (*)(Object*)>;

PCRE2_SPTR code_units(const std::string& text) {
  return reinterpret_cast<PCRE2_SPTR>(text.c_str());
}

/// For each module, the first key of `section` that, as a regex, matches its name's last parts.
std::vector<std::optional<std::string>> match_patterns(const config& section,
                                                       const std::vector<std::string>& modules) {
  const time_point deadline = steady_clock::now() + longest_matching;
  const pcre2_owner<pcre2_match_data> result{pcre2_match_data_create(1, nullptr),
                                             pcre2_match_data_free};
  std::vector<std::optional<std::string>> found(modules.size());
  std::size_t count = 0;
  for (const std::string& key : section.keys()) {
    if (++count > max_patterns || key.size() > max_pattern_bytes) {
      throw section.fault(in_quotes(key),
                          fmt::format("passes the limit of {} patterns of {} bytes each",
                                      max_patterns, max_pattern_bytes));
    }
    const std::string source = fmt::format(R"((*LIMIT_HEAP=4096)(.*\.)?({})$)", key);
    int status = 0;
    PCRE2_SIZE offset = 0;
    const pcre2_owner<pcre2_code> code{
        pcre2_compile(code_units(source), source.size(), PCRE2_ANCHORED, &status, &offset, nullptr),
        pcre2_code_free};
    if (!code) {
      throw section.fault(in_quotes(key), "is no valid regular expression");
    }
    for (std::size_t index = 0; index < modules.size(); ++index) {
      if (found[index]) {
        continue;
      }
      status = pcre2_match(code.get(), code_units(modules[index]), modules[index].size(), 0, 0,
                           result.get(), nullptr);
      if ((status < 0 && status != PCRE2_ERROR_NOMATCH) || steady_clock::now() > deadline) {
        throw section.fault(in_quotes(key), "takes too long to match; simplify the patterns");
      }
      if (status >= 0) {
        found[index] = key;
      }
    }
  }
  return found;
}

}  // namespace

std::vector<module_settings> read_adapter_settings(const std::filesystem::path& file,
                                                   const std::vector<std::string>& modules) {
  if (input_file(file).size_bytes() > max_file_bytes) {
    throw error(fmt::format("{} is over the limit of {} MiB", file.string(), max_file_bytes >> 20));
  }
  const config given = config::read(file);
  refuse_variants(given);
  constexpr int peft_default = 8;
  const config ranks = given.section("rank_pattern");
  const config alphas = given.section("alpha_pattern");
  const auto rank_keys = match_patterns(ranks, modules);
  const auto alpha_keys = match_patterns(alphas, modules);
  std::vector<module_settings> settings;
  for (std::size_t index = 0; index < modules.size(); ++index) {
    const auto& rank_key = rank_keys[index];
    const auto& alpha_key = alpha_keys[index];
    const int rank = rank_key ? ranks.size(*rank_key) : given.size("r", peft_default);
    const double alpha =
        alpha_key ? alphas.number(*alpha_key) : given.number("lora_alpha", peft_default);
    const double scale = alpha / (given.flag("use_rslora", false) ? std::sqrt(rank) : rank);
    if (std::abs(scale) > std::numeric_limits<float>::max()) {
      throw given.fault(alpha_key ? "alpha_pattern" : "lora_alpha",
                        "makes a scale that is not finite in float32");
    }
    settings.push_back({rank, static_cast<float>(scale)});
  }
  return settings;
}

}  // namespace troupe
