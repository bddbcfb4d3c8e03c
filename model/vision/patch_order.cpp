#include "model/vision/patch_order.hpp"

#include <algorithm>

namespace troupe {

patch_order::patch_order(const vision_spec& spec, picture_size piece) {
  const int rows = piece.height / spec.pieces.token_side;
  const int columns = piece.width / spec.pieces.token_side;
  const int window = spec.window_side > 0 ? spec.window_side : std::max(rows, columns);
  for (int top = 0; top < rows; top += window) {
    for (int left = 0; left < columns; left += window) {
      const int width = std::min(window, columns - left);
      const int count = width * std::min(window, rows - top);
      for (int index = 0; index < count; ++index) {
        tokens.push_back((top + index / width) * columns + left + index % width);
      }
      window_lengths.push_back(count * spec.token_patches());
    }
  }
  const int side = spec.merged_side;
  for (const int token : tokens) {
    for (int patch = 0; patch < spec.token_patches(); ++patch) {
      patches.push_back(
          {token / columns * side + patch / side, token % columns * side + patch % side});
    }
  }
}

std::vector<float> patch_numbers(const vision_spec& spec, const picture& piece,
                                 const patch_order& order, int columns) {
  const int side = spec.patch_side;
  std::vector<float> numbers(order.patches.size() * columns);
  for (std::size_t patch = 0; patch < order.patches.size(); ++patch) {
    const auto [row, column] = order.patches[patch];
    float* into = &numbers[patch * columns];
    for (int line = 0; line < color_channels * spec.frames * side; ++line) {
      const int channel = line / (spec.frames * side);
      const auto* from =
          &piece.bytes[piece.index(column * side, row * side + line % side) + channel];
      for (int x = 0; x < side; ++x, from += color_channels) {
        *into++ =
            static_cast<float>(*from * spec.pieces.factors[channel] - spec.pieces.offsets[channel]);
      }
    }
  }
  return numbers;
}

}  // namespace troupe
