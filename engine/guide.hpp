#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/time.hpp"
#include "engine/reasoning_tracker.hpp"
#include "engine/sequence.hpp"
#include "engine/served_model.hpp"
#include "text/grammar/compiled_grammar.hpp"

namespace troupe {

/// Makes a sequence's masks. Each depends on nothing but the sequence, so every rank makes the same
/// one, also after a preemption; what is kept here only spares reading the tokens again.
/// Each call takes the same sequence, which may have grown.
class guide {
public:
  guide(const served_model& model, const sequence_spec& sequence);

  /// For the token that follows the sequence. Empty allows every token. It is valid until the next
  /// call.
  std::span<const std::uint32_t> mask(const sequence_spec& sequence);

  /// Comes right after `mask`, which stays valid. `drafted` is the sequence with a draft. Gives the
  /// mask after each token of the draft, for as long as that is allowed and leads somewhere, and
  /// then forgets the draft.
  std::span<const std::vector<std::uint32_t>> masks_ahead(const sequence_spec& sequence,
                                                          std::span<const token_id> drafted);

  /// Whether a mask has allowed no token.
  bool is_stuck() const { return is_stuck_; }
  /// Whether the grammar has taken too long for a token. Ranks may disagree on that, so their masks
  /// stay as they are, and it is for the stream to end the sequence.
  bool is_too_slow() const { return is_too_slow_; }

private:
  void make_mask(const sequence_spec& sequence, std::span<const token_id> answer);
  void catch_up(std::span<const token_id> answer);
  bool note_step(bool is_taken);
  void apply_grammar(const sequence_spec& sequence);
  void apply_grammar_to_reasoning(const sequence_spec& sequence);
  void ban_bad_words(const sequence_spec& sequence, std::span<const token_id> answer);
  void ban(token_id token);
  void spell_out_mask();
  void check_time(duration start);

  const served_model* model_;
  reasoning_tracker reasoning_;
  std::shared_ptr<const compiled_grammar> grammar_;
  std::optional<grammar_matcher> matcher_;
  bool has_left_grammar_ = false;  ///< As an answer may, to open its reasoning.
  std::size_t read_tokens_ = 0;    ///< Of the answer.
  int matcher_steps_ = 0;          ///< Since `masks_ahead` began.
  bool can_roll_back_ = true;      ///< Likewise.
  std::vector<std::uint32_t> mask_;
  std::vector<std::vector<std::uint32_t>> masks_ahead_;
  std::vector<std::uint32_t> grammar_mask_;
  bool is_stuck_ = false;
  bool is_too_slow_ = false;
};

}  // namespace troupe
