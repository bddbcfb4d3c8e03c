#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// SentencePiece's compiled rules of normalization: a double-array trie over bytes, whose leaves
/// point into a list of replacements.
class character_map {
public:
  /// Throws `error` if the map is damaged.
  explicit character_map(std::string_view base64);

  /// `text` must be valid UTF-8. Gives up once the result is longer than `max_bytes`.
  std::string apply(std::string_view text, std::size_t max_bytes) const;

private:
  void check_leaves() const;

  /// By the rule for the shortest start of `text` that has one.
  std::optional<std::string_view> find(std::string_view text) const;

  std::vector<std::uint32_t> nodes_;
  std::string replacements_;  ///< Each ends in a zero byte.
};

}  // namespace troupe
