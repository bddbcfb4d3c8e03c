#pragma once

#include "base/batch.hpp"

namespace troupe {

enum class draft_method { none, ngram, draft_model, mtp, eagle3 };

/// Of all its drafts together.
constexpr int max_step_draft_tokens = 128;

/// Any method but `none` also follows a request's prediction.
struct speculation_settings {
  draft_method method = draft_method::none;
  int most_tokens = max_draft_tokens;  ///< Of a draft.
  /// Whether drafts are cut to what is likely to pay. Otherwise they are as long as they may be.
  bool is_adaptive = true;

  bool is_on() const { return method != draft_method::none; }
  bool uses_head() const { return method == draft_method::mtp || method == draft_method::eagle3; }
  bool uses_model() const { return method == draft_method::draft_model || uses_head(); }
};

}  // namespace troupe
