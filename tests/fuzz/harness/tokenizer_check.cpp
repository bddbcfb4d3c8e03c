#include "tests/fuzz/harness/tokenizer_check.hpp"

#include <algorithm>

#include "base/assert.hpp"
#include "base/error.hpp"
#include "text/continuation.hpp"
#include "text/detokenizer.hpp"
#include "text/utf8.hpp"

namespace troupe::fuzz {
namespace {

void check_ids(const tokenizer& subject, std::span<const token_id> tokens) {
  const auto exists = [&](token_id token) { return token >= 0 && token < subject.size(); };
  TROUPE_ASSERT(std::ranges::all_of(tokens, exists));
}

void check_decoding(const tokenizer& subject, std::span<const token_id> tokens, bool skips) {
  TROUPE_ASSERT(is_valid_utf8(subject.decode(tokens, skips)));
  detokenizer stream(subject, skips);
  std::string pieces;
  std::string bytes;
  for (const token_id token : tokens) {
    const std::string piece = stream.push(token);
    TROUPE_ASSERT(is_valid_utf8(piece));
    pieces += piece;
    bytes += skips && subject.is_special(token) ? "" : subject.token_bytes(token);
  }
  TROUPE_ASSERT(pieces + stream.flush() == to_valid_utf8(bytes));
}

void check_framing(const tokenizer& subject, std::span<const token_id> tokens) {
  const frame_options options{.most_tokens = tokens.size() + 4};
  const std::vector<token_id> single = subject.frame(tokens, options);
  TROUPE_ASSERT(single.size() <= options.most_tokens);
  check_ids(subject, single);
  typed_tokens pair;
  try {
    pair = subject.frame_pair(tokens, tokens.first(tokens.size() / 2), options);
  } catch (const error&) {
    return;  // A sound tokenizer may have no template for pairs.
  }
  TROUPE_ASSERT(pair.tokens.size() <= options.most_tokens);
  TROUPE_ASSERT(pair.types.empty() || pair.types.size() == pair.tokens.size());
  check_ids(subject, pair.tokens);
}

}  // namespace

void check_tokenizer(const tokenizer& subject, std::string_view bytes) {
  const std::vector<token_id> tokens = subject.encode(bytes);
  check_ids(subject, tokens);
  // This time the words come from the cache.
  TROUPE_ASSERT(subject.encode(to_valid_utf8(bytes)) == tokens);
  check_ids(subject, subject.encode(subject.shield_special_tokens(bytes), {.shielded = true}));
  check_ids(subject, encode_continuation(subject, bytes));
  check_decoding(subject, tokens, true);

  // A model may choose any ids, also those of no token.
  std::vector<token_id> any;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    any.push_back(static_cast<unsigned char>(bytes[at]) * 2 + (bytes[at + 1] & 1) - 1);
  }
  check_decoding(subject, any, false);
  check_framing(subject, tokens);
}

}  // namespace troupe::fuzz
