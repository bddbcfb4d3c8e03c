#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/ids.hpp"

namespace troupe {

/// A search costs at most this many steps for each byte of text.
constexpr std::size_t max_added_token_bytes = 1024;

/// A token that is found in the text as a whole, before the model sees what lies around it.
struct added_token {
  std::string content;
  token_id id = 0;
  bool special = false;
  bool normalized = false;   ///< Is sought after the normalizer has run.
  bool single_word = false;  ///< Does not count beside a word character.
  bool lstrip = false;       ///< Swallows the white space before it.
  bool rstrip = false;       ///< Swallows the white space after it.
};

/// Finds added tokens in valid UTF-8: the leftmost first, and there the longest.
class added_token_finder {
public:
  using text_sink = std::function<void(std::string_view)>;

  /// Looks for `token` as `text`. Of two with the same text, the earlier stays.
  void add(std::string_view text, const added_token& token);

  /// Appends the tokens in `text` to `output`, and hands what lies between them to `encode_plain`,
  /// all in order.
  void split(std::string_view text, bool special_is_plain, std::vector<token_id>& output,
             const text_sink& encode_plain) const;

  /// Whether `text` starts with a token, or is itself the start of one.
  bool may_start_with_token(std::string_view text) const;

private:
  static constexpr std::int32_t no_token_here = -1;

  struct walk_result {
    const added_token* longest = nullptr;
    std::size_t size_bytes = 0;
    bool reached_end = false;
  };

  walk_result walk(std::string_view text) const;

  std::vector<added_token> tokens_;
  // A trie whose root is node 0. An edge's key is its parent and its byte.
  std::unordered_map<std::uint64_t, std::uint32_t> children_;
  std::vector<std::int32_t> token_at_node_{no_token_here};
  std::array<bool, 256> first_bytes_{};  ///< Spares most bytes of a text the trie.
};

}  // namespace troupe
