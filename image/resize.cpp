#include "image/resize.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

namespace troupe {
namespace {

/// Leaves room in 32 bits for a byte, and for weights whose sizes add up to more than 1.
constexpr int fraction_bits = 22;
constexpr int one_half = 1 << (fraction_bits - 1);

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

int radius_of(resize_filter filter) {
  return static_cast<int>(filter) + 1;
}

double weight_at(resize_filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= radius_of(filter)) {
    return 0;
  }
  if (filter == resize_filter::bicubic) {
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
  }
  return filter == resize_filter::bilinear ? 1 - x : sinc(x) * sinc(x / 3);
}

/// The pixels along one axis that make up a new one.
struct pixel_blend {
  int first = 0;
  std::vector<int> weights;
};

pixel_blend blend_for(int pixel, int old_length, int new_length, resize_filter filter) {
  const double scale = static_cast<double>(old_length) / new_length;
  // In shrinking, the filter widens so that every old pixel counts.
  const double widening = std::max(scale, 1.0);
  const double reach = radius_of(filter) * widening;
  const double centre = (pixel + 0.5) * scale;
  const auto nearest = [](double place) { return static_cast<int>(std::floor(place + 0.5)); };
  pixel_blend blend{std::max(nearest(centre - reach), 0)};
  std::vector<double> exact;
  for (int old = blend.first; old < std::min(nearest(centre + reach), old_length); ++old) {
    exact.push_back(weight_at(filter, (old - centre + 0.5) * (1 / widening)));
  }
  const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
  for (const double weight : exact) {
    blend.weights.push_back(static_cast<int>(std::lround(weight / total * (1 << fraction_bits))));
  }
  return blend;
}

std::uint8_t to_byte(int sum) {
  return static_cast<std::uint8_t>(std::clamp((sum + one_half) >> fraction_bits, 0, 255));
}

picture with_width(const picture& source, int width, resize_filter filter) {
  std::vector<pixel_blend> blends(width);
  for (int x = 0; x < width; ++x) {
    blends[x] = blend_for(x, source.size.width, width, filter);
  }
  picture result({width, source.size.height});
  std::uint8_t* into = result.bytes.data();
  for (int y = 0; y < source.size.height; ++y) {
    for (const pixel_blend& blend : blends) {
      const std::uint8_t* from = &source.bytes[source.index(blend.first, y)];
      std::array<int, color_channels> sums{};
      for (const int weight : blend.weights) {
        sums = {sums[0] + weight * from[0], sums[1] + weight * from[1], sums[2] + weight * from[2]};
        from += color_channels;
      }
      into = std::ranges::transform(sums, into, to_byte).out;
    }
  }
  return result;
}

picture with_height(const picture& source, int height, resize_filter filter) {
  picture result({source.size.width, height});
  std::vector<int> sums(source.index(0, 1));
  for (int y = 0; y < height; ++y) {
    const pixel_blend blend = blend_for(y, source.size.height, height, filter);
    const std::uint8_t* from = &source.bytes[source.index(0, blend.first)];
    std::ranges::fill(sums, 0);
    for (const int weight : blend.weights) {
      for (int& sum : sums) {
        sum += weight * *from++;
      }
    }
    std::ranges::transform(sums, &result.bytes[result.index(0, y)], to_byte);
  }
  return result;
}

}  // namespace

picture resize(picture source, picture_size size, resize_filter filter) {
  // Each pass rounds, so their order shows. This is the one that Pillow 13 chooses.
  if (const int lost_rows = source.size.height - size.height;
      lost_rows > std::max(0, 2 * (source.size.width - size.width))) {
    source = with_height(source, size.height, filter);
  }
  if (size.width != source.size.width) {
    source = with_width(source, size.width, filter);
  }
  if (size.height != source.size.height) {
    source = with_height(source, size.height, filter);
  }
  return source;
}

}  // namespace troupe
