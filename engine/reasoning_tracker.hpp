#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/guide_spec.hpp"

namespace troupe {

enum class reasoning_phase {
  before,  ///< The answer may yet open its reasoning.
  inside,
  closing,  ///< The budget is spent.
  after,
};

/// Follows an answer into its reasoning and out of it. It goes by the text, as a reader does, since
/// a model may spell a marker with other tokens than the tokenizer would.
class reasoning_tracker {
public:
  explicit reasoning_tracker(reasoning_spec spec);

  /// `text` is that of the answer's last token. Gives what it holds beyond the end of reasoning.
  std::string read(std::span<const token_id> answer, std::string_view text);

  reasoning_phase phase() const { return phase_; }

  std::optional<token_id> forced_token() const;

  /// What the answer lacks to have opened its reasoning, `before` it has.
  std::string_view rest_of_opening() const;
  /// The same for closing it, for each way in which the text may have begun to.
  std::vector<std::string_view> rests_of_closing() const;

private:
  void read_opening(std::string_view text);
  std::string read_reasoning(std::span<const token_id> answer, std::string_view text);
  /// How many of the closing tokens the reasoning ends with.
  std::size_t closing_overlap(std::span<const token_id> answer) const;

  reasoning_spec spec_;
  reasoning_phase phase_ = reasoning_phase::after;
  std::string tail_;  ///< The end of the text, as far as it may be part of a marker.
  std::size_t tokens_ = 0;
  std::size_t closed_tokens_ = 0;
};

}  // namespace troupe
