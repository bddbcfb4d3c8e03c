#pragma once

#include <string_view>
#include <vector>

#include "base/ids.hpp"
#include "text/tokenizer/setting.hpp"
#include "text/tokenizer/string_list.hpp"

namespace troupe {

/// The contents of tokenizer.json. The vocabulary and the merges are nearly all of it, so they go
/// straight to flat lists and stand empty in `settings`.
struct tokenizer_document {
  setting settings;
  string_list spellings;
  std::vector<token_id> ids;   ///< One for each spelling.
  std::vector<double> scores;  ///< Likewise, for Unigram.
  string_list merge_halves;    ///< Left and right in turn.
};

/// Throws `error` for text that is not JSON, is too deep or too large, or has malformed lists.
tokenizer_document scan_tokenizer_json(std::string_view text);

}  // namespace troupe
