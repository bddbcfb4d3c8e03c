#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/character_map.hpp"
#include "text/tokenizer/pattern.hpp"
#include "text/tokenizer/unicode.hpp"

namespace troupe {

/// Rewrites text before it is split. With no steps it changes nothing.
struct normalizer {
  struct lowercase {};
  struct strip_accents {};
  struct strip {
    bool left = true;
    bool right = true;
  };
  struct prepend {
    std::string prefix;
  };
  struct replace {
    pattern target;
    std::string replacement;
  };
  using step =
      std::variant<normal_form, lowercase, strip_accents, strip, prepend, replace, character_map>;

  /// Throws `error` if the steps make the text grow beyond 16 times its size, plus 1 KiB.
  std::string apply(std::string_view text) const;

  std::vector<step> steps;
};

}  // namespace troupe
