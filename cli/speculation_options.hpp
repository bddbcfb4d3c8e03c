#pragma once

#include <optional>
#include <string>

#include "engine/speculation/settings.hpp"
#include "model/hub/locate.hpp"

namespace troupe {

struct speculation_options {
  /// If it is absent, the config of `model` tells; without that it is the default.
  std::optional<draft_method> method;
  model_reference model;     ///< Has no name if there is none.
  std::string quantization;  ///< Empty without the key.
  int most_tokens = max_draft_tokens;
  bool is_adaptive = true;

  bool has_model() const { return !model.name.empty(); }
  bool asks_for_drafts() const { return has_model() || (method && method != draft_method::none); }
};

/// Reads --speculative-config. Throws `error`.
speculation_options parse_speculative_config(const std::string& text);

}  // namespace troupe
