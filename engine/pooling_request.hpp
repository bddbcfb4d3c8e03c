#pragma once

#include <string>
#include <vector>

namespace troupe {

/// Asks for the vector or the score of each prompt, which its one delta has as a hidden state.
struct pooling_request {
  /// For a cross-encoder, the text that goes before each prompt: one for all, or one for each.
  std::vector<std::string> queries;
  std::string prefix;  ///< Of the first text of each input.

  // For errors: the field that the prompts come from, but for so many first ones from another.
  std::string field;
  std::string leading_field;
  int leading_prompts = 0;
};

}  // namespace troupe
