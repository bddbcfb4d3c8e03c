#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "base/ids.hpp"
#include "base/image_rows.hpp"
#include "base/sampling.hpp"
#include "base/window_view.hpp"

namespace troupe {

/// One step may be queued behind the one that runs.
constexpr int max_open_steps = 2;

/// No draft is longer.
constexpr int max_draft_tokens = 32;

/// Stands in a batch for the token that the step before it chooses as its output number `output`,
/// which the host does not know yet. If that step finds no token, token 0 is used.
constexpr token_id pending_token(int output) {
  return -2 - output;
}

/// The token itself, given the last step's choices.
constexpr token_id resolve_token(token_id token, const token_id* last_choices) {
  if (token >= 0) {
    return token;
  }
  const token_id chosen = last_choices[-2 - token];
  return chosen == no_token ? 0 : chosen;
}

/// Consecutive rows of a batch that continue one sequence.
struct batch_run {
  int first_row = 0;
  int row_count = 0;
  int first_position = 0;
  std::span<const block_id> blocks;  ///< The sequence's block table, up to the run's end.
  window_view window;
  adapter_slot adapter = no_adapter;
  /// Where layers come in groups, `blocks` has a table for each, which begins at its origin. The
  /// first's is 0. Entries that a group's layers cannot see name any block. See `paged_batch`.
  std::span<const int> origins;

  const block_id* table(int group) const {
    return blocks.data() + (group > 0 ? origins[group] : 0);
  }
  int end_place() const { return window.place(first_position + row_count); }
};

/// Bounds the steps that the replicas of a team take together.
struct step_round {
  int rows = 0;
  bool only_decodes = true;  ///< Whether every row chooses a token, and is no image's.
};

/// The tokens of one step, end to end. A prompt's chunk and a decoded token differ only in length.
struct batch {
  std::vector<block_copy> copies;  ///< A `language_model` makes them before it computes the rows.
  std::vector<token_id> tokens;
  std::vector<int> positions;
  std::vector<int> token_types;  ///< By row. Empty if all are 0.
  /// By row, the last position that it sees: its own, or a later one of its run, and none before
  /// that of the run's row above. Empty if all see up to their own. A window counts from the own
  /// one. Runs that see ahead have no window that has wrapped, and are not cut into micro-batches.
  std::vector<int> last_seen;
  /// By row, as far as it goes. Rows of a window that has wrapped have none.
  std::vector<rotary_shift> rotary_shifts;
  std::vector<feature_rows> features;  ///< The forward pass writes them.
  std::vector<batch_run> runs;
  std::vector<sample_request> outputs;  ///< By ascending row.
  /// In a team of several replicas, where a batch may have no rows; or to rule out a replay.
  std::optional<step_round> agreed_round;
  /// The outputs' masks are yet to be made; see `language_model::choose`.
  bool has_late_masks = false;

  int rows() const { return static_cast<int>(tokens.size()); }

  rotary_shift shift_of(int row) const {
    return row < std::ssize(rotary_shifts) ? rotary_shifts[row] : rotary_shift{};
  }

  step_round round() const {
    const auto chooses = [](const sample_request& output) {
      return output.given_token == no_token;
    };
    const bool only_decodes =
        outputs.size() == tokens.size() && features.empty() &&
        (runs.size() == tokens.size() || std::ranges::all_of(outputs, chooses));
    return agreed_round.value_or(step_round{rows(), only_decodes});
  }

  void clear() {
    copies.clear();
    tokens.clear();
    positions.clear();
    token_types.clear();
    last_seen.clear();
    rotary_shifts.clear();
    features.clear();
    runs.clear();
    outputs.clear();
    agreed_round.reset();
    has_late_masks = false;
  }

  void add_run(std::span<const token_id> run_tokens, int first_position,
               std::span<const block_id> blocks, const window_view& window = {},
               adapter_slot adapter = no_adapter) {
    runs.push_back(
        {rows(), static_cast<int>(run_tokens.size()), first_position, blocks, window, adapter});
    int position = first_position;
    for (const token_id token : run_tokens) {
      tokens.push_back(token);
      positions.push_back(position++);
    }
  }
};

}  // namespace troupe
