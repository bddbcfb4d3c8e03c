#include "text/tokenizer/character_map.hpp"

#include <fmt/core.h>

#include <cstring>

#include "base/base64.hpp"
#include "base/error.hpp"
#include "text/tokenizer/unicode.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

/// The tokenizers library maps a longer grapheme one character at a time.
constexpr std::size_t max_grapheme_bytes = 5;

// A leaf has its top bit set, and the offset of a replacement in the rest. Any other node has the
// byte that leads to it, two flags, and where its children lie.
constexpr std::uint32_t leaf_flag = 1U << 31;
constexpr std::uint32_t has_leaf_flag = 1U << 8;
constexpr std::uint32_t far_children_flag = 1U << 9;

/// The child for a byte lies at this, XOR the byte. The leaf is the child for 0.
std::size_t children_of(std::size_t index, std::uint32_t node) {
  return index ^ ((node >> 10) << ((node & far_children_flag) != 0 ? 8 : 0));
}

void require(bool holds, std::string_view fault) {
  if (!holds) {
    throw error(fmt::format("the Precompiled normalizer's map {}", fault));
  }
}

}  // namespace

character_map::character_map(std::string_view base64) {
  const std::optional<std::string> decoded = from_base64(base64);
  require(decoded.has_value(), "is not base64");
  const std::string bytes = decoded.value_or("");
  std::uint32_t trie_bytes = 0;
  require(bytes.size() >= sizeof(trie_bytes), "is cut short");
  std::memcpy(&trie_bytes, bytes.data(), sizeof(trie_bytes));
  const auto rest = std::string_view(bytes).substr(sizeof(trie_bytes));
  require(trie_bytes <= rest.size(), "is cut short");
  require(trie_bytes > 0 && trie_bytes % sizeof(std::uint32_t) == 0, "has no whole trie");
  nodes_.resize(trie_bytes / sizeof(std::uint32_t));
  std::memcpy(nodes_.data(), rest.data(), trie_bytes);
  replacements_ = rest.substr(trie_bytes);
  require(is_valid_utf8(replacements_), "has replacements that are not UTF-8");
  check_leaves();
}

void character_map::check_leaves() const {
  for (std::size_t index = 0; index < nodes_.size(); ++index) {
    if ((nodes_[index] & (leaf_flag | has_leaf_flag)) != has_leaf_flag) {
      continue;
    }
    const auto leaf = children_of(index, nodes_[index]);
    require(leaf < nodes_.size(), "points outside its trie");
    const auto offset = nodes_[leaf] & ~leaf_flag;
    require(offset < replacements_.size() && !is_continuation_byte(replacements_[offset]),
            "points to no replacement");
  }
}

std::optional<std::string_view> character_map::find(std::string_view text) const {
  auto children = children_of(0, nodes_.front());
  for (const unsigned char byte : text) {
    const auto index = children ^ byte;
    if (byte == 0 || index >= nodes_.size() || (nodes_[index] & (leaf_flag | 0xFFU)) != byte) {
      break;
    }
    children = children_of(index, nodes_[index]);
    if ((nodes_[index] & has_leaf_flag) != 0) {
      return replacements_.c_str() + (nodes_[children] & ~leaf_flag);
    }
  }
  return std::nullopt;
}

std::string character_map::apply(std::string_view text, std::size_t max_bytes) const {
  std::string result;
  while (!text.empty() && result.size() <= max_bytes) {
    auto grapheme = first_grapheme(text);
    text.remove_prefix(grapheme.size());
    // As in the tokenizers library, a rule for its start replaces the whole grapheme.
    if (const auto whole = grapheme.size() <= max_grapheme_bytes ? find(grapheme) : std::nullopt) {
      result += *whole;
      continue;
    }
    while (!grapheme.empty() && result.size() <= max_bytes) {
      const auto character = grapheme.substr(0, first_character(grapheme).size_bytes);
      result += find(character).value_or(character);
      grapheme.remove_prefix(character.size());
    }
  }
  return result;
}

}  // namespace troupe
