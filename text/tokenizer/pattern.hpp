#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "text/tokenizer/word_scanners.hpp"

namespace troupe {

struct byte_range {
  std::size_t begin = 0;
  std::size_t end = 0;

  std::string_view of(std::string_view text) const { return text.substr(begin, end - begin); }
};

/// A compiled regex or literal. Threads may share it, and copies are cheap.
class pattern {
public:
  /// From Oniguruma's syntax. Throws `error` for a regex that is wrong or not supported.
  static pattern regex(std::string_view source);
  static pattern literal(std::string_view text);

  /// The match after `previous`, or the first. `text` must be valid UTF-8. An empty match never
  /// touches the one before it. Throws `error` if the search would take too long or grow too large.
  std::optional<byte_range> find_next(std::string_view text,
                                      const std::optional<byte_range>& previous) const;

  /// Null unless the matches cover any text, and there is a faster way to them.
  word_scanner scanner() const { return scanner_; }

private:
  struct program;

  pattern(std::string_view pcre2_source, bool is_literal, std::string_view shown_as);
  std::optional<byte_range> find_from(std::string_view text, std::size_t offset) const;

  std::shared_ptr<const program> program_;
  word_scanner scanner_ = nullptr;
  bool is_one_number_ = false;
};

/// For a `target` that is plain text, and not empty.
std::string with_all_replaced(std::string_view text, std::string_view target,
                              std::string_view replacement);

}  // namespace troupe
