#include "model/vision/tiling.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"
#include "base/error.hpp"

namespace troupe {
namespace {

// Sizes are rounded at the same places as in transformers, or a tile could come or go.

constexpr int max_aspect_ratio = 200;
constexpr int max_scaled_edge = 4096;

/// With `longest` as the longer side, and `round` of what the other would be.
template <class Round>
picture_size scaled_to(picture_size size, int longest, Round round) {
  const double ratio = static_cast<double>(size.width) / size.height;
  const auto other = [&](double length) { return std::max(1, round(static_cast<int>(length))); };
  return size.width >= size.height ? picture_size{longest, other(longest / ratio)}
                                   : picture_size{other(longest * ratio), longest};
}

int longer_side(picture_size size) {
  return std::max(size.width, size.height);
}

tile_plan plan(const square_tiles& rule, int /*token_side*/, picture_size size) {
  tile_plan planned{.piece = {rule.side, rule.side}};
  if (rule.longest_edge > 0) {
    size = scaled_to(size, rule.longest_edge, [](int length) { return round_up(length, 2); });
    if (rule.longest_edge > max_scaled_edge) {
      size = scaled_to(size, max_scaled_edge, std::identity{});
    }
    planned.sizes.push_back(size);
  }
  const auto whole_tiles = [&](int length) { return round_up(std::max(length, 1), rule.side); };
  planned.sizes.push_back(rule.splits ? scaled_to(size, whole_tiles(longer_side(size)), whole_tiles)
                                      : planned.piece);
  if (std::max(planned.rows(), planned.columns()) > max_tiles_on_a_side) {
    throw error(fmt::format("would have more than {} tiles on a side", max_tiles_on_a_side));
  }
  return planned;
}

tile_plan plan(const whole_image& rule, int token_side, picture_size size) {
  if (longer_side(size) > max_aspect_ratio * std::min(size.width, size.height)) {
    throw error(fmt::format("has {} by {} pixels, but no side may be over {} times the other",
                            size.width, size.height, max_aspect_ratio));
  }
  const auto in_tokens = [&](auto count) {
    return picture_size{static_cast<int>(count(size.width)) * token_side,
                        static_cast<int>(count(size.height)) * token_side};
  };
  const auto pixels = static_cast<double>(size.pixels());
  picture_size piece =
      in_tokens([&](double length) { return std::nearbyint(length / token_side); });
  if (piece.pixels() > rule.most_pixels) {
    const double excess = std::sqrt(pixels / static_cast<double>(rule.most_pixels));
    piece = in_tokens([&](double length) { return std::max(1.0, length / excess / token_side); });
  } else if (piece.pixels() < rule.least_pixels) {
    const double lack = std::sqrt(static_cast<double>(rule.least_pixels) / pixels);
    piece = in_tokens([&](double length) { return std::ceil(length * lack / token_side); });
  }
  return {{piece}, piece};
}

picture crop(const picture& image, int left, int top, picture_size size) {
  picture part(size);
  for (int y = 0; y < size.height; ++y) {
    std::copy_n(&image.bytes[image.index(left, top + y)], part.index(0, 1),
                &part.bytes[part.index(0, y)]);
  }
  return part;
}

}  // namespace

int tiling::most_piece_tokens() const {
  if (const auto* tiles = std::get_if<square_tiles>(&rule)) {
    return (tiles->side / token_side) * (tiles->side / token_side);
  }
  // Each side may be rounded up by a token, and at the greatest ratio they add up to 14.3 roots.
  const double tokens = static_cast<double>(std::get<whole_image>(rule).most_pixels) /
                        (static_cast<double>(token_side) * token_side);
  return static_cast<int>(tokens + 15 * std::sqrt(tokens)) + 2;
}

std::string tiling::summary() const {
  std::string sizes;
  if (const auto* tiles = std::get_if<square_tiles>(&rule)) {
    sizes = fmt::format("tiles {} {} {}", tiles->side, tiles->longest_edge, tiles->splits);
  } else {
    const auto& whole = std::get<whole_image>(rule);
    sizes = fmt::format("whole {} {}", whole.least_pixels, whole.most_pixels);
  }
  return fmt::format("{}; {} {}; {}; {}", sizes, token_side, static_cast<int>(filter),
                     fmt::join(factors, " "), fmt::join(offsets, " "));
}

tile_plan plan_tiles(const tiling& settings, picture_size size) {
  return std::visit([&](const auto& rule) { return plan(rule, settings.token_side, size); },
                    settings.rule);
}

std::vector<picture> cut_tiles(const tiling& settings, const tile_plan& plan, picture image) {
  for (const picture_size size : plan.sizes) {
    image = resize(std::move(image), size, settings.filter);
  }
  std::vector<picture> pieces;
  for (int tile = 0; plan.has_overview() && tile < plan.rows() * plan.columns(); ++tile) {
    pieces.push_back(crop(image, tile % plan.columns() * plan.piece.width,
                          tile / plan.columns() * plan.piece.height, plan.piece));
  }
  pieces.push_back(resize(std::move(image), plan.piece, settings.filter));
  return pieces;
}

std::string prompt_text(const tiling& settings, const tile_plan& plan, std::string_view token) {
  std::string piece;
  const int side = settings.token_side;
  for (int left = (plan.piece.width / side) * (plan.piece.height / side); left > 0; --left) {
    piece += token;
  }
  if (std::holds_alternative<whole_image>(settings.rule)) {
    return piece;
  }
  constexpr std::string_view border = "<fake_token_around_image>";
  std::string text;
  for (int row = 1; plan.has_overview() && row <= plan.rows(); ++row) {
    for (int column = 1; column <= plan.columns(); ++column) {
      text += fmt::format("{}<row_{}_col_{}>{}", border, row, column, piece);
    }
    text += row < plan.rows() ? "\n" : "\n\n";
  }
  return fmt::format("{0}{1}<global-img>{2}{1}", text, border, piece);
}

}  // namespace troupe
