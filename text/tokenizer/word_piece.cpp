#include "text/tokenizer/word_piece.hpp"

#include <utility>

#include "text/utf8.hpp"

namespace troupe {

word_piece_model::word_piece_model(vocabulary tokens, word_piece_options options)
    : tokens_(std::move(tokens)),
      options_(std::move(options)),
      longest_bytes_(longest_sought_bytes(tokens_)) {}

void word_piece_model::encode(std::string_view word, std::vector<token_id>& output) const {
  const auto size_before = output.size();
  if (count_characters(word) > options_.max_word_characters || !encode_known(word, output)) {
    output.resize(size_before);
    output.push_back(options_.unknown);
  }
}

bool word_piece_model::encode_known(std::string_view word, std::vector<token_id>& output) const {
  std::string spelling;
  for (std::string_view prefix; !word.empty(); prefix = options_.prefix) {
    spelling.assign(prefix).append(word.substr(0, longest_bytes_));
    // Tokens are whole characters, so a spelling that ends inside one is never found.
    std::optional<token_id> token;
    while (spelling.size() > prefix.size() && !(token = tokens_.find(spelling))) {
      spelling.pop_back();
    }
    if (!token) {
      return false;
    }
    output.push_back(*token);
    word.remove_prefix(spelling.size() - prefix.size());
  }
  return true;
}

}  // namespace troupe
