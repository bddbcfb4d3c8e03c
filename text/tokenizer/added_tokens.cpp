#include "text/tokenizer/added_tokens.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "text/tokenizer/pattern.hpp"
#include "text/tokenizer/unicode.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

/// About 40 bytes each. A hundred thousand numbered tokens need a few hundred thousand.
constexpr std::size_t max_trie_nodes = 1 << 22;

std::uint64_t edge_key(std::uint32_t parent, char byte) {
  return (std::uint64_t{parent} << 8) | static_cast<unsigned char>(byte);
}

bool touches_word(std::string_view text, byte_range range) {
  const auto before = text.substr(0, range.begin);
  const auto after = text.substr(range.end);
  return (!before.empty() && is_word_character(last_character(before).code)) ||
         (!after.empty() && is_word_character(first_character(after).code));
}

/// Widens `range` by the white space that `token` swallows. Text before `done` is not read again.
byte_range with_swallowed_space(std::string_view text, byte_range range, const added_token& token,
                                std::size_t done) {
  if (token.lstrip) {
    const byte_range before{done, std::max(range.begin, done)};
    range.begin = done + without_trailing_space(before.of(text)).size();
  }
  if (token.rstrip) {
    range.end = text.size() - without_leading_space(text.substr(std::max(range.end, done))).size();
  }
  return range;
}

}  // namespace

void added_token_finder::add(std::string_view text, const added_token& token) {
  if (text.empty()) {
    return;
  }
  if (text.size() > max_added_token_bytes) {
    throw error(fmt::format("the added token {} is longer than the limit of {} bytes",
                            in_quotes(text), max_added_token_bytes));
  }
  if (token_at_node_.size() > max_trie_nodes) {
    throw error(fmt::format("the added tokens exceed the limit of {} bytes", max_trie_nodes));
  }
  first_bytes_[static_cast<unsigned char>(text.front())] = true;
  std::uint32_t node = 0;
  for (const char byte : text) {
    const auto [edge, is_new] = children_.try_emplace(edge_key(node, byte), token_at_node_.size());
    if (is_new) {
      token_at_node_.push_back(no_token_here);
    }
    node = edge->second;
  }
  if (token_at_node_[node] == no_token_here) {
    token_at_node_[node] = static_cast<std::int32_t>(tokens_.size());
    tokens_.push_back(token);
  }
}

added_token_finder::walk_result added_token_finder::walk(std::string_view text) const {
  walk_result result;
  if (text.empty() || !first_bytes_[static_cast<unsigned char>(text.front())]) {
    return result;
  }
  std::uint32_t node = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto edge = children_.find(edge_key(node, text[i]));
    if (edge == children_.end()) {
      return result;
    }
    node = edge->second;
    if (token_at_node_[node] != no_token_here) {
      result = {&tokens_[token_at_node_[node]], i + 1};
    }
  }
  result.reached_end = true;
  return result;
}

bool added_token_finder::may_start_with_token(std::string_view text) const {
  const auto found = walk(text);
  return found.longest != nullptr || found.reached_end;
}

void added_token_finder::split(std::string_view text, bool special_is_plain,
                               std::vector<token_id>& output, const text_sink& encode_plain) const {
  std::size_t done = 0;
  for (std::size_t position = 0; position < text.size() && !tokens_.empty();) {
    const auto may_begin = [this](unsigned char byte) { return first_bytes_[byte]; };
    position = std::find_if(text.begin() + position, text.end(), may_begin) - text.begin();
    const auto found = walk(text.substr(position));
    const byte_range match{position, position + found.size_bytes};
    // A match that does not count still hides those that overlap it, as in the tokenizers library.
    position = std::max(match.end, position + 1);
    const auto* token = found.longest;
    if (token == nullptr || (token->special && special_is_plain) ||
        (token->single_word && touches_word(text, match))) {
      continue;
    }
    const auto taken = with_swallowed_space(text, match, *token, done);
    if (done < taken.begin) {
      encode_plain(byte_range{done, taken.begin}.of(text));
    }
    if (taken.begin < taken.end) {
      output.push_back(token->id);
      done = taken.end;
    }
  }
  if (done < text.size()) {
    encode_plain(text.substr(done));
  }
}

}  // namespace troupe
