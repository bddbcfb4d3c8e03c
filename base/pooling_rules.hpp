#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/operation_params.hpp"

namespace troupe {

/// How a model that generates nothing makes one vector, or one score, of an input.
struct pooling_rules {
  pooling_kind kind = pooling_kind::last;
  bool sees_ahead = false;
  int token_types = 0;
  int width = 0;  ///< Of what the device gives for an input.
  /// It is a cross-encoder, which reads two texts as one input and gives one number.
  bool scores_pairs = false;

  // What the host makes of that, unless a request says otherwise.
  bool has_sigmoid = false;
  bool normalizes = true;
  std::optional<int> dimensions;

  bool lowers_case = false;
  std::map<std::string, std::string> prompts;  ///< By name, what may go before a text.
  std::string default_prompt;                  ///< The text itself.

  /// Whether an input has to be one run, whose KV is of no use afterwards.
  bool needs_whole_runs() const { return sees_ahead || kind != pooling_kind::last; }
};

}  // namespace troupe
