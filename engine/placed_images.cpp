#include "engine/placed_images.hpp"

#include <algorithm>

#include "base/batch.hpp"

namespace troupe {
namespace {

/// Those of `count` positions from `position` on that the run has.
struct overlap {
  overlap(const batch_run& run, int position, int count)
      : first(std::max(position, run.first_position)),
        end(std::min(position + count, run.first_position + run.row_count)) {}

  int first;
  int end;
};

void add_features(const placed_image& image, const batch_run& run, batch& into) {
  std::span<const float> numbers = *image.features;
  const std::size_t width = numbers.size() / image.pieces.size() / image.pieces[0].grid.tokens();
  for (const auto& [position, grid] : image.pieces) {
    if (const overlap part(run, position, grid.tokens()); part.first < part.end) {
      const int count = part.end - part.first;
      into.features.push_back({run.first_row + part.first - run.first_position, count,
                               numbers.subspan((part.first - position) * width, count * width)});
    }
    numbers = numbers.subspan(grid.tokens() * width);
  }
}

/// A piece's tokens all have the time of its first, and count their rows and columns from that. It
/// takes as long as its longer side. `shift` is that of the text before it, and then of that after.
void add_shifts(const placed_piece& piece, const batch_run& run, int& shift, batch& into) {
  const auto [rows, columns] = piece.grid;
  const int shift_after = shift + std::max(rows, columns) - piece.grid.tokens();
  const overlap rest(run, piece.position, run.first_position + run.row_count);
  for (int position = rest.first; position < rest.end; ++position) {
    const int token = position - piece.position;
    const int time = shift - token;
    into.rotary_shifts[run.first_row + position - run.first_position] =
        token < piece.grid.tokens()
            ? rotary_shift{time, time + token / columns, time + token % columns}
            : rotary_shift{shift_after, shift_after, shift_after};
  }
  shift = shift_after;
}

}  // namespace

void add_image_rows(const std::vector<placed_image>& images, batch& into) {
  const batch_run& run = into.runs.back();
  int shift = 0;
  for (const placed_image& image : images) {
    add_features(image, run, into);
    if (image.has_grid_positions) {
      into.rotary_shifts.resize(into.rows());
      for (const placed_piece& piece : image.pieces) {
        add_shifts(piece, run, shift, into);
      }
    }
  }
}

}  // namespace troupe
