#pragma once

#include <array>
#include <filesystem>
#include <optional>

#include "model/config.hpp"
#include "model/vision/tiling.hpp"

namespace troupe {

/// A checkpoint's settings for its image processor, and the operator's, which go before them.
class processor_settings {
public:
  processor_settings(const std::filesystem::path& folder, config overrides);

  /// The one of the two that says the key, or else the checkpoint's.
  const config& with(std::string_view key) const;

  /// What a processor takes for keys that are left out.
  struct pixel_defaults {
    resize_filter filter;
    std::array<double, color_channels> means;
    std::array<double, color_channels> deviations;
  };

  /// All but the rule.
  tiling read_tiling(int token_side, const pixel_defaults& defaults) const;

  /// Throws `error` if the operator has set another than these.
  void allow_overrides(std::initializer_list<std::string_view> keys) const;

private:
  std::array<double, color_channels> by_channel(std::string_view key,
                                                std::array<double, color_channels> usual) const;

  config checkpoint_;
  config overrides_;
};

}  // namespace troupe
