#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.hpp"

namespace troupe {

struct encode_options {
  bool add_special_tokens = true;     ///< Adds the tokens around the text, such as BOS.
  bool split_special_tokens = false;  ///< Reads special tokens' text as plain text.
  bool shielded = false;              ///< Parts of the text come from `shield_special_tokens`.
};

struct frame_options {
  bool add_special_tokens = true;
  std::size_t most_tokens = SIZE_MAX;  ///< Texts lose their ends to fit, and special tokens stay.
};

struct typed_tokens {
  std::vector<token_id> tokens;
  std::vector<int> types;  ///< Empty if all are 0.
};

struct tokenizer_definition;
struct tokenizer_parts;

/// Turns text into the ids that Hugging Face's `tokenizers` library gives, and back. It never
/// changes, so threads may share it, and its copies share one vocabulary.
class tokenizer {
public:
  /// Throws `error` if its stages do not fit together.
  explicit tokenizer(tokenizer_definition definition);

  /// Throws `error` if the file is damaged or needs a step that Troupe lacks.
  static tokenizer load(const std::filesystem::path& tokenizer_json);

  /// Bytes that are not UTF-8 are read as U+FFFD.
  std::vector<token_id> encode(std::string_view text, const encode_options& options = {}) const;

  // These two take texts that were encoded without special tokens, and throw `error` if even those
  // do not fit. Of a pair, the longer text is cut first.
  std::vector<token_id> frame(std::span<const token_id> text, const frame_options& options) const;
  typed_tokens frame_pair(std::span<const token_id> first, std::span<const token_id> second,
                          const frame_options& options) const;

  /// Always valid UTF-8. An id without a token adds nothing.
  std::string decode(std::span<const token_id> tokens, bool skip_special_tokens) const;

  /// What a token adds to the text, which may be part of a character. Empty for an id without one.
  std::string_view token_bytes(token_id token) const;

  bool is_special(token_id token) const;

  /// Looks a token up as the file spells it, such as "<|im_end|>" or "Ġapple".
  std::optional<token_id> find(std::string_view token) const;

  /// The highest id, plus one.
  int size() const;

  /// Marks the special tokens' text in a message, so that after a chat template `encode` with
  /// `shielded` reads it as plain text, while the template's own special tokens still count.
  std::string shield_special_tokens(std::string_view text) const;

private:
  std::shared_ptr<const tokenizer_parts> parts_;
};

}  // namespace troupe
