#pragma once

#include <algorithm>
#include <limits>

#include "base/arithmetic.hpp"
#include "base/batch.hpp"

namespace troupe {

/// The layers write the keys and values. The choice goes on from them to the outputs' tokens.
enum class step_part { whole, layers, choice };

/// The rows that a step's tensors are to have: those of its batch, and any padding after them.
struct step_extent {
  int rows = 0;
  int outputs = 0;
  int round_rows = rows;  ///< The same on all ranks of a team, and at least `rows`.
  int split_row = 0;      ///< Where a second micro-batch begins; 0 if there is none.
  step_part part = step_part::whole;

  constexpr bool has_layers() const { return part != step_part::choice; }
  constexpr bool has_choice() const { return part != step_part::layers; }

  constexpr step_extent only(step_part wanted) const {
    step_extent result = *this;
    result.part = wanted;
    return result;
  }
};

struct row_range {
  int first = 0;
  int count = 0;

  constexpr int end() const { return first + count; }
};

/// Those of the first `rows` that belong to a micro-batch. There may be none.
constexpr row_range micro_batch_rows(int micro_batch, int split_row, int rows) {
  const int border = split_row > 0 ? std::min(split_row, rows) : rows;
  return micro_batch == 0 ? row_range{0, border} : row_range{border, rows - border};
}

/// Which steps are cut into two micro-batches, and where.
struct split_rule {
  static constexpr int never = std::numeric_limits<int>::max();

  int least_decode_rows = never;
  int least_prompt_rows = never;
  int multiple = 1;  ///< Of the first one's rows.

  constexpr step_extent extent_of(int rows, int outputs, step_round round) const {
    const int half = round_up(divide_up(round.rows, 2), multiple);
    const int least = round.only_decodes ? least_decode_rows : least_prompt_rows;
    return {rows, outputs, round.rows, round.rows >= least && half < round.rows ? half : 0};
  }
};

}  // namespace troupe
