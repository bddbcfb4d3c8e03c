#pragma once

#include <memory>

#include "engine/served_model.hpp"
#include "tests/support/scratch_folder.hpp"
#include "text/chat_template.hpp"
#include "text/tokenizer.hpp"

namespace troupe::test {

/// Tokens 1 to 8 are the letters a to h, 9 and 10 the two bytes of é, and 11 is padding. The chat
/// template writes each message's content and then the end token, 0.
inline served_model letter_model(int max_model_len) {
  const scratch_folder folder;
  const auto file = folder.write("tokenizer.json", R"({
    "added_tokens": [{"id": 0, "content": "<a>", "special": true, "normalized": false,
                      "single_word": false, "lstrip": false, "rstrip": false}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "use_regex": true},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "merges": [],
              "vocab": {"<a>": 0, "a": 1, "b": 2, "c": 3, "d": 4, "e": 5, "f": 6, "g": 7, "h": 8,
                        "Ã": 9, "©": 10}}
  })");
  const auto conversation = chat_template::load(
      folder.path(),
      "{% for m in messages %}{{ 'h' if m.role == 'system' }}{{ m.content }}<a>{% endfor %}");
  return {.names = {"letters"},
          .max_model_len = max_model_len,
          .embedding_rows = 12,
          .vocabulary = 11,
          .hidden_size = 1 << 20,  // So that few rows fill a stream's credit.
          .eos_token_ids = {0},
          .tokenizer = std::make_shared<tokenizer>(tokenizer::load(file)),
          .chat_template = std::make_shared<chat_template>(conversation.value()),
          .rotates_positions = true};
}

}  // namespace troupe::test
