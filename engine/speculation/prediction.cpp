#include "engine/speculation/prediction.hpp"

#include <algorithm>

#include "text/continuation.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

// An answer may skip parts of its prediction, and a token of code may be a whole indentation.
constexpr std::size_t spare_bytes = std::size_t{32} << 10;
constexpr std::size_t bytes_per_answer_token = 16;
constexpr std::size_t most_bytes = std::size_t{512} << 10;

/// Each sequence has a copy.
constexpr std::size_t most_tokens_of_request = std::size_t{1} << 20;

}  // namespace

void add_prediction(const served_model& model, std::string_view text,
                    std::span<sequence_spec> sequences) {
  std::size_t answer_tokens = 0;
  for (const sequence_spec& sequence : sequences) {
    answer_tokens =
        std::max<std::size_t>(answer_tokens, sequence.max_length - sequence.prompt_length);
  }
  text = text.substr(0, std::min(spare_bytes + bytes_per_answer_token * answer_tokens, most_bytes));
  text.remove_suffix(count_truncated_bytes(text));
  std::vector<token_id> tokens = encode_continuation(*model.tokenizer, text);
  std::erase_if(tokens, [&](token_id token) { return token >= model.vocabulary; });
  tokens.resize(std::min(tokens.size(), most_tokens_of_request / sequences.size()));
  for (sequence_spec& sequence : sequences) {
    sequence.prediction = tokens;
  }
}

}  // namespace troupe
