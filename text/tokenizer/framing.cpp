// The tokenizer's functions that put special tokens around texts, and cut those to fit.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "text/tokenizer.hpp"
#include "text/tokenizer/parts.hpp"

namespace troupe {
namespace {

std::size_t room_beside(std::size_t special_tokens, const frame_options& options) {
  if (options.most_tokens < special_tokens) {
    throw error(fmt::format("an input cannot be cut to {} tokens, since the tokenizer adds {}",
                            options.most_tokens, special_tokens));
  }
  return options.most_tokens - special_tokens;
}

/// The shorter text keeps up to half of the room, and the longer one gets the rest.
void cut_longest_first(std::span<const token_id>& first, std::span<const token_id>& second,
                       std::size_t room) {
  auto& shorter = first.size() <= second.size() ? first : second;
  auto& longer = first.size() <= second.size() ? second : first;
  shorter = shorter.first(std::min(shorter.size(), room / 2));
  longer = longer.first(std::min(longer.size(), room - shorter.size()));
}

}  // namespace

std::vector<token_id> tokenizer::frame(std::span<const token_id> text,
                                       const frame_options& options) const {
  static const token_frame none;
  const token_frame& around = options.add_special_tokens ? parts_->definition.frame : none;
  const std::size_t room = room_beside(around.before.size() + around.after.size(), options);
  text = text.first(std::min(text.size(), room));
  std::vector<token_id> tokens = around.before;
  tokens.insert(tokens.end(), text.begin(), text.end());
  tokens.insert(tokens.end(), around.after.begin(), around.after.end());
  return tokens;
}

typed_tokens tokenizer::frame_pair(std::span<const token_id> first,
                                   std::span<const token_id> second,
                                   const frame_options& options) const {
  std::vector<pair_piece> pieces = parts_->definition.frame.pair;
  if (pieces.empty()) {
    throw error("tokenizer.json has no template for a pair that holds each text exactly once");
  }
  if (!options.add_special_tokens) {
    std::erase_if(pieces, [](const pair_piece& piece) { return piece.token >= 0; });
  }
  cut_longest_first(first, second, room_beside(pieces.size() - 2, options));
  typed_tokens pair;
  for (const pair_piece& piece : pieces) {
    std::span<const token_id> tokens(&piece.token, 1);
    if (piece.token < 0) {
      tokens = piece.token == pair_piece::first_text ? first : second;
    }
    pair.tokens.insert(pair.tokens.end(), tokens.begin(), tokens.end());
    pair.types.resize(pair.tokens.size(), piece.type);
  }
  return pair;
}

}  // namespace troupe
