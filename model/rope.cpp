#include "model/rope.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace troupe {
namespace {

constexpr double circle = 2 * std::numbers::pi;

/// The positions that each pair of dimensions takes to turn by a radian.
std::vector<float> periods_of(double theta, int rotated) {
  std::vector<float> periods;
  for (int i = 0; i < rotated; i += 2) {
    // Rounded where PyTorch rounds: an ulp here grows with the position.
    const float exponent = static_cast<float>(i) / static_cast<float>(rotated);
    periods.push_back(static_cast<float>(std::pow(theta, double{exponent})));
  }
  return periods;
}

int read_rotated_size(const config& model, const rope_settings& settings, int head_size) {
  constexpr std::string_view key = "partial_rotary_factor";
  int rotated = head_size;
  for (const config& place : {model, settings.scaling}) {
    const double part = place.number(key, 1);
    if (part != 1 && !settings.may_be_partial) {
      throw place.fault(key, "is supported only as 1 in this family");
    }
    if (place.has(key)) {
      rotated = static_cast<int>(head_size * std::clamp(part, 0.0, 1.0));
    }
    if (part != 1 && (part > 1 || rotated == 0 || rotated % 2 != 0)) {
      throw place.fault(key, fmt::format("is {}, but must leave an even number of a head's {} "
                                         "dimensions",
                                         part, head_size));
    }
  }
  return rotated;
}

/// Other programs know more settings of these scalings, all of which change the mathematics.
void refuse_others(const config& rope, std::vector<std::string_view> known) {
  known.insert(known.end(),
               {"type", "rope_type", "rope_theta", "partial_rotary_factor", "factor",
                "attention_factor", "original_max_position_embeddings", "mrope_section"});
  for (const std::string& key : rope.keys()) {
    if (rope.has(key) && std::ranges::find(known, key) == known.end()) {
      throw rope.fault(key, "is not supported");
    }
  }
}

/// Llama 3 slows the waves that are longer than its first context, keeps the short ones, and
/// blends those between.
void scale_as_llama3(std::vector<float>& frequencies, const config& rope) {
  const double factor = rope.positive("factor");
  const double low = rope.positive("low_freq_factor");
  const double high = rope.positive("high_freq_factor");
  const double first_context = rope.size("original_max_position_embeddings");
  for (float& frequency : frequencies) {
    const double turns = first_context * frequency / circle;
    const double kept = std::clamp((turns - low) / std::max(high - low, 1e-9), 0.0, 1.0);
    frequency = static_cast<float>(frequency * (kept + (1 - kept) / factor));
  }
}

/// From which context a scaling starts, and how many times as long it makes that.
struct stretch {
  int first_context;
  double factor;
};

stretch read_stretch(const config& model, const rope_settings& settings) {
  constexpr std::string_view key = "original_max_position_embeddings";
  const int positions = model.size("max_position_embeddings");
  const int first =
      model.size(key, settings.first_context.value_or(settings.scaling.size(key, positions)));
  return {first, settings.scaling.scalar("factor", static_cast<double>(positions) / first)};
}

/// Here 0 also means absent.
double read_yarn_setting(const config& rope, std::string_view key, double usual) {
  return rope.number(key, 0) == 0 ? usual : rope.scalar(key);
}

double yarn_scale(const config& rope, double factor) {
  const auto growth = [&](double rate) { return 1 + 0.1 * rate * std::log(std::max(factor, 1.0)); };
  const double above = read_yarn_setting(rope, "mscale", 0);
  const double below = read_yarn_setting(rope, "mscale_all_dim", 0);
  return rope.scalar("attention_factor",
                     above > 0 && below > 0 ? growth(above) / growth(below) : growth(1));
}

/// YaRN keeps the pairs that turn `beta_fast` times in the first context, slows those that turn
/// at most `beta_slow` times, and blends the others by their place in the head.
rope_spec yarn(const config& rope, const std::vector<float>& periods, double theta, stretch by) {
  refuse_others(rope, {"beta_fast", "beta_slow", "mscale", "mscale_all_dim", "truncate"});
  if (theta <= 1) {
    throw rope.fault("rope_theta", "must be above 1 for yarn");
  }
  const auto pairs = static_cast<double>(periods.size());
  const auto pair_that_turns = [&](double times) {
    return pairs * std::log(by.first_context / (times * circle)) / std::log(theta);
  };
  const double fast = pair_that_turns(read_yarn_setting(rope, "beta_fast", 32));
  const double slow = pair_that_turns(read_yarn_setting(rope, "beta_slow", 1));
  const bool truncates = rope.flag("truncate", true);
  const double first = std::max(truncates ? std::floor(fast) : fast, 0.0);
  const double last = std::min(truncates ? std::ceil(slow) : slow, 2 * pairs - 1);
  const auto width = static_cast<float>(last == first ? 0.001 : last - first);

  rope_spec scaled{.scale = static_cast<float>(yarn_scale(rope, by.factor))};
  for (std::size_t i = 0; i < periods.size(); ++i) {
    const float along = (static_cast<float>(i) - static_cast<float>(first)) / width;
    const float kept = 1 - std::clamp(along, 0.0F, 1.0F);
    const float slowed = 1 / (static_cast<float>(by.factor) * periods[i]);
    scaled.frequencies.push_back(slowed * (1 - kept) + 1 / periods[i] * kept);
  }
  return scaled;
}

std::vector<float> slowed_by(const config& rope, std::string_view key, std::vector<float> periods) {
  const std::vector<double> factors = rope.scalars(key);
  if (factors.size() != periods.size()) {
    throw rope.fault(key, fmt::format("must list {} numbers", periods.size()));
  }
  for (std::size_t i = 0; i < periods.size(); ++i) {
    periods[i] = 1 / (static_cast<float>(factors[i]) * periods[i]);
  }
  return periods;
}

rope_spec longrope(const config& rope, const std::vector<float>& periods, stretch by) {
  refuse_others(rope, {"short_factor", "long_factor"});
  if (by.first_context < 2) {
    throw rope.fault("original_max_position_embeddings", "must be at least 2");
  }
  const double growth = std::log(std::max(by.factor, 1.0)) / std::log(by.first_context);
  return {.frequencies = slowed_by(rope, "short_factor", periods),
          .scale = static_cast<float>(rope.scalar("attention_factor", std::sqrt(1 + growth))),
          .short_length = by.first_context,
          .long_frequencies = slowed_by(rope, "long_factor", periods)};
}

rope_axes read_axes(const config& rope, int pairs) {
  if (rope.flag("mrope_interleaved", false)) {
    throw rope.fault("mrope_interleaved", "is not supported");
  }
  const std::vector<int> sizes =
      rope.has("mrope_section") ? rope.integers("mrope_section") : std::vector{16, 24, 24};
  const auto is_sound = [&](int size) { return size >= 0 && size <= pairs; };
  if (sizes.size() != 3 || !std::ranges::all_of(sizes, is_sound) ||
      sizes[0] + sizes[1] + sizes[2] != pairs) {
    throw rope.fault("mrope_section",
                     fmt::format("must divide a head's {} pairs among three axes", pairs));
  }
  return {sizes[0], sizes[0] + sizes[1]};
}

}  // namespace

rope_settings usual_rope_settings(const config& model, double usual_theta) {
  const config newer = model.section("rope_parameters");
  return {.scaling = model.has("rope_scaling") ? model.section("rope_scaling") : newer,
          .theta = model.positive("rope_theta", newer.positive("rope_theta", usual_theta))};
}

void add_rope(model_spec& spec, const config& model, const rope_settings& settings) {
  const config& rope = settings.scaling;
  const double theta = rope.positive("rope_theta", settings.theta);
  const std::vector<float> periods =
      periods_of(theta, read_rotated_size(model, settings, spec.head_size));
  rope_spec& added = spec.ropes.emplace_back();
  for (const float period : periods) {
    added.frequencies.push_back(1 / period);
  }

  const auto* type_key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.text(type_key, "default");
  if (type == "longrope" || (settings.has_old_longrope_names && (type == "su" || type == "yarn"))) {
    added = longrope(rope, periods, read_stretch(model, settings));
  } else if (type == "yarn") {
    const stretch by = read_stretch(model, settings);
    added = yarn(rope, periods, theta, by);
    const double length = std::min<double>(by.first_context * by.factor, config::max_size);
    spec.max_positions = std::max(spec.max_positions, static_cast<int>(length));
  } else if (type == "linear") {
    for (float& frequency : added.frequencies) {
      frequency /= static_cast<float>(rope.positive("factor"));
    }
  } else if (type == "llama3") {
    scale_as_llama3(added.frequencies, rope);
  } else if (type == "divided") {
    // GGUF's form of Llama 3's scaling. No config.json has it.
    added.frequencies = slowed_by(rope, "divisors", periods);
  } else if (type != "default" && (type != "mrope" || !settings.has_axes)) {
    throw rope.fault(type_key, fmt::format("is '{}', but only default, linear, llama3, yarn and "
                                           "longrope are supported",
                                           type));
  }
  if (settings.has_axes) {
    added.axes = read_axes(rope, static_cast<int>(periods.size()));
  }
}

void add_ropes_by_window(model_spec& spec, const config& model, double full_theta,
                         double sliding_theta) {
  const config newer = model.section("rope_parameters");
  for (const std::string& key : newer.keys()) {
    if (key != "full_attention" && key != "sliding_attention") {
      throw newer.fault(key, "must stand under full_attention or sliding_attention");
    }
  }
  const config full = newer.section("full_attention");
  add_rope(spec, model,
           {.scaling = model.has("rope_scaling") ? model.section("rope_scaling") : full,
            .theta = full.positive("rope_theta", full_theta)});
  add_rope(spec, model, {.scaling = newer.section("sliding_attention"), .theta = sliding_theta});
  for (int layer = 0; layer < spec.layers; ++layer) {
    spec.rope_of_layer[layer] = spec.windows[layer] > 0 ? 1 : 0;
  }
}

void choose_rope_factors(model_spec& spec, std::optional<int> served_length) {
  for (rope_spec& rope : spec.ropes) {
    if (rope.short_length == 0) {
      continue;
    }
    if (served_length > rope.short_length) {
      rope.frequencies = rope.long_frequencies;
      spec.variant += "-long";
    } else {
      spec.max_positions = std::min(spec.max_positions, rope.short_length);
      spec.variant += "-short";
    }
  }
}

}  // namespace troupe
