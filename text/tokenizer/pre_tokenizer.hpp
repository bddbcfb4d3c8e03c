#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/pattern.hpp"

namespace troupe {

/// What becomes of the delimiters.
enum class split_behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

/// Which pieces get a space before them. `first` is the one that begins the whole text.
enum class prepend_scheme { always, first, never };

/// Cuts text into the words that the model encodes one by one. Each step works on every piece that
/// the step before it made.
struct pre_tokenizer {
  struct split {
    pattern delimiter;
    split_behavior behavior = split_behavior::isolated;
    bool invert = false;  ///< The delimiters are what lies between the matches.
  };
  struct add_prefix_space {};
  struct to_byte_alphabet {};
  /// Writes each space as `mark`. With `first`, it must be the first step.
  struct metaspace {
    std::string mark;
    prepend_scheme prepends = prepend_scheme::always;
  };
  using step = std::variant<split, add_prefix_space, to_byte_alphabet, metaspace>;

  using word_sink = std::function<void(std::string_view)>;

  /// Words come in order and are never empty. `text` must be valid UTF-8. If it `spells_last`, that
  /// step is left to the caller, who may know the word already.
  void for_each_word(std::string_view text, bool begins_text, const word_sink& sink) const;

  bool spells_last() const {
    return !steps.empty() && std::holds_alternative<to_byte_alphabet>(steps.back());
  }

  std::vector<step> steps;
};

}  // namespace troupe
