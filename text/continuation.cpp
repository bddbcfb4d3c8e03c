#include "text/continuation.hpp"

#include <algorithm>
#include <span>
#include <string>

namespace troupe {
namespace {

/// Takes the space in the text's place. It is a noncharacter, which no token joins to what follows.
constexpr std::string_view opener = "\uFDEF";

std::string bytes_of(const tokenizer& reader, std::span<const token_id> tokens) {
  std::string bytes;
  for (const token_id token : tokens) {
    bytes += reader.token_bytes(token);
  }
  return bytes;
}

/// Whether `tokens` start with a space that decoding takes off again.
bool has_added_space(const tokenizer& reader, std::span<const token_id> tokens) {
  return !tokens.empty() && !reader.is_special(tokens.front()) &&
         reader.token_bytes(tokens.front()).starts_with(' ') &&
         reader.decode(tokens.first(1), false).size() < reader.token_bytes(tokens.front()).size();
}

}  // namespace

std::vector<token_id> encode_continuation(const tokenizer& reader, std::string_view text,
                                          bool split_special_tokens) {
  const encode_options options{.add_special_tokens = false,
                               .split_special_tokens = split_special_tokens};
  auto alone = reader.encode(text, options);
  if (!has_added_space(reader, alone)) {
    return alone;
  }
  auto joined = reader.encode(std::string(opener).append(text), options);
  const auto opening = reader.encode(opener, options);
  joined.erase(joined.begin(), std::ranges::mismatch(joined, opening).in1);
  // An unknown token may have swallowed some of the text along with the opener.
  return " " + bytes_of(reader, joined) == bytes_of(reader, alone) ? joined : alone;
}

}  // namespace troupe
