#pragma once

#include <string>
#include <vector>

namespace troupe {

/// The hidden states that a target keeps of every row of its last step.
struct state_taps {
  /// Ascending. Each stands for the residual that enters it, and the number of layers for the one
  /// that leaves the last.
  std::vector<int> layers;
  bool takes_final_norm = false;
};

/// A model of one layer, whose input joins a token's normed embedding and a normed hidden state.
struct draft_head_spec {
  enum class join_place {
    /// As in DeepSeek: `mixer` makes the residual of the joined row. Its own states are taken after
    /// its final norm, as the target's are.
    before_layer,
    /// As in EAGLE-3: the state is the residual, and attention reads the joined row. `mixer` makes
    /// one state of the target's several.
    in_attention,
  };

  join_place joins = join_place::before_layer;
  state_taps taps;
  int target_hidden_size = 0;
  /// Of its embedding. The model's `embedding_rows` are those of its logits, which may be fewer.
  int target_tokens = 0;
  bool norms_residual = false;  ///< Whether that begins as the normed state.

  // Whole names. The model's `names` have the others.
  std::string layer;
  std::string embedding;  ///< Empty if it is the target's.
  std::string embedding_norm;
  std::string state_norm;
  std::string mixer;

  bool joins_in_attention() const { return joins == join_place::in_attention; }
  int mixer_inputs() const {
    return (joins_in_attention() ? static_cast<int>(taps.layers.size()) : 2) * target_hidden_size;
  }
};

}  // namespace troupe
