#pragma once

#include <span>
#include <vector>

#include "base/batch.hpp"
#include "base/step_extent.hpp"

namespace troupe {

struct draft_model_limits {
  int rows = 0;    ///< Of a batch. A head takes as many as its target.
  int length = 0;  ///< Of a sequence.
  int blocks = 0;
  int block_tokens = 0;
  bool is_head = false;
};

/// Where a head finds the hidden states that go with a batch's rows.
struct state_source {
  enum class origin {
    target_rows,  ///< Those of the target's last step, which has been collected.
    own_outputs,  ///< Those of its own last batch.
  };

  origin from = origin::target_rows;
  std::span<const row_range> rows;  ///< One for each run, and as long.
};

/// Guesses a target's tokens, with KV of its own under the numbers of the target's blocks. It is a
/// small decoder, or a head. A head's row at position p takes the target's hidden state there and
/// the token at p + 1, and guesses the one at p + 2.
class draft_model {
public:
  virtual ~draft_model() = default;

  virtual draft_model_limits limits() const = 0;

  /// Makes the batch's copies, and then computes its rows, of which there may be none. It has at
  /// most one run and one output for each of the target's slots, and no adapter, window or mask.
  /// All tokens, given and returned, are the target's. Only a head reads `states`. Throws `error`
  /// if the device fails.
  virtual std::vector<sampled_token> run(const batch& step, const state_source& states) = 0;
};

}  // namespace troupe
