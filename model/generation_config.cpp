#include "model/generation_config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

namespace troupe {
namespace {

/// Each with the value that asks for nothing.
constexpr auto unsupported_settings = std::to_array<std::pair<const char*, double>>(
    {{"no_repeat_ngram_size", 0}, {"num_beams", 1}, {"typical_p", 1}});

}  // namespace

sampling_defaults read_sampling_defaults(const config& generation, const sampling_keys& keys) {
  const auto read = [&](const char* key, double fallback, double lowest, double highest) {
    const double value = generation.number(key, fallback);
    if (!(value >= lowest && value <= highest)) {
      throw generation.fault(key, fmt::format("must be from {} to {}", lowest, highest));
    }
    return static_cast<float>(value);
  };
  return {.temperature = read(keys.temperature, 1, 0, 1e6),
          .top_p = read(keys.top_p, 1, 0, 1),
          .top_k = std::max(0, generation.integer(keys.top_k, 0)),
          .min_p = read(keys.min_p, 0, 0, 1),
          .repetition_penalty = read(keys.repetition_penalty, 1, least_repetition_penalty,
                                     greatest_repetition_penalty)};
}

generation_config read_generation_config(const std::filesystem::path& folder) {
  const config generation = config::read_if_present(folder / "generation_config.json");
  const config tokenizer = config::read_if_present(folder / "tokenizer_config.json");
  const config model = config::read(folder / "config.json");
  generation_config result{
      .eos_token_ids = (model.has("eos_token_id") ? model : model.section("text_config"))
                           .integers("eos_token_id"),
      .eos_token = tokenizer.has_section("eos_token")
                       ? tokenizer.section("eos_token").text("content")
                       : tokenizer.text("eos_token", ""),
      .defaults = read_sampling_defaults(generation)};
  std::ranges::copy(generation.integers("eos_token_id"), std::back_inserter(result.eos_token_ids));
  for (const auto& [key, neutral] : unsupported_settings) {
    if (generation.number(key, neutral) != neutral) {
      result.unsupported.emplace_back(key);
    }
  }
  return result;
}

}  // namespace troupe
