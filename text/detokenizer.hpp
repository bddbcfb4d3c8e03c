#pragma once

#include <string>

#include "base/ids.hpp"
#include "text/tokenizer.hpp"

namespace troupe {

/// Decodes one token at a time. Each piece is whole UTF-8, and the pieces join to the tokens'
/// `token_bytes`. They continue a text, so a leading space stays that `decode` may take off.
class detokenizer {
public:
  detokenizer(tokenizer source, bool skip_special_tokens);

  /// The text that `token` completes, which may be none.
  std::string push(token_id token);

  /// Ends the text: U+FFFD if its last character never completed.
  std::string flush();

private:
  tokenizer tokenizer_;
  bool skip_special_tokens_;
  std::string truncated_;  ///< At most 3 bytes.
};

}  // namespace troupe
