#include "model/vision/processor_settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace troupe {
namespace {

config read_checkpoint_settings(const std::filesystem::path& folder) {
  const config joint = config::read_if_present(folder / "processor_config.json");
  return joint.has_section("image_processor") ? joint.section("image_processor")
                                              : config::read(folder / "preprocessor_config.json");
}

/// By Pillow's numbers.
resize_filter read_filter(const config& settings, resize_filter usual) {
  switch (settings.integer("resample", -1)) {
    case -1:
      return usual;
    case 1:
      return resize_filter::lanczos;
    case 2:
      return resize_filter::bilinear;
    case 3:
      return resize_filter::bicubic;
    default:
      throw settings.fault("resample", "must be 1 (Lanczos), 2 (bilinear) or 3 (bicubic)");
  }
}

}  // namespace

processor_settings::processor_settings(const std::filesystem::path& folder, config overrides)
    : checkpoint_(read_checkpoint_settings(folder)), overrides_(std::move(overrides)) {}

const config& processor_settings::with(std::string_view key) const {
  return overrides_.has(key) ? overrides_ : checkpoint_;
}

tiling processor_settings::read_tiling(int token_side, const pixel_defaults& defaults) const {
  tiling read{.token_side = token_side, .filter = read_filter(checkpoint_, defaults.filter)};
  const double factor =
      checkpoint_.flag("do_rescale", true) ? checkpoint_.scalar("rescale_factor", 1.0 / 255) : 1;
  read.factors.fill(factor);
  if (checkpoint_.flag("do_normalize", true)) {
    const auto means = by_channel("image_mean", defaults.means);
    const auto deviations = by_channel("image_std", defaults.deviations);
    for (int channel = 0; channel < color_channels; ++channel) {
      read.factors[channel] /= deviations[channel];
      read.offsets[channel] = means[channel] / deviations[channel];
    }
  }
  return read;
}

void processor_settings::allow_overrides(std::initializer_list<std::string_view> keys) const {
  for (const std::string& key : overrides_.keys()) {
    if (std::ranges::find(keys, key) == keys.end()) {
      throw overrides_.fault(key, fmt::format("is not supported; this model takes {}",
                                              fmt::join(keys.begin(), keys.end(), ", ")));
    }
  }
}

std::array<double, color_channels> processor_settings::by_channel(
    std::string_view key, std::array<double, color_channels> usual) const {
  const std::vector<double> given = checkpoint_.scalars(key);
  if (given.size() == 1) {
    usual.fill(given.front());
  } else if (given.size() == usual.size()) {
    std::ranges::copy(given, usual.begin());
  } else if (!given.empty()) {
    throw checkpoint_.fault(key, "must be a number, or one for each of three colors");
  }
  return usual;
}

}  // namespace troupe
