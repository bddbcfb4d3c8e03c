#include "text/tokenizer/unigram.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "text/tokenizer/byte_tokens.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

/// How far SentencePiece puts an unknown character below the rarest token.
constexpr double unknown_penalty = 10;

}  // namespace

unigram_model::unigram_model(vocabulary tokens, std::vector<double> scores, unigram_options options)
    : tokens_(std::move(tokens)),
      scores_(std::move(scores)),
      options_(options),
      longest_bytes_(longest_sought_bytes(tokens_)) {
  if (std::ssize(scores_) != tokens_.id_limit()) {
    throw error("each entry of a Unigram vocabulary must be a token and its score");
  }
  if (options_.unknown >= tokens_.id_limit()) {
    throw error(fmt::format("'unk_id' is {}, which no token has", options_.unknown));
  }
  unknown_score_ = std::ranges::min(scores_) - unknown_penalty;
}

void unigram_model::encode(std::string_view word, std::vector<token_id>& output) const {
  const auto paths = best_paths(word);
  std::vector<std::size_t> ends;
  for (auto end = word.size(); end > 0; end -= paths[end].token_bytes) {
    const bool extends_run = !ends.empty() && paths[end].token == options_.unknown &&
                             paths[ends.back()].token == options_.unknown;
    if (!extends_run) {
      ends.push_back(end);
    }
  }
  for (std::size_t begin = 0; !ends.empty(); ends.pop_back()) {
    const auto end = ends.back();
    if (paths[end].token == options_.unknown) {
      encode_unknown(word.substr(begin, end - begin), output);
    } else {
      output.push_back(paths[end].token);
    }
    begin = end;
  }
}

std::vector<unigram_model::path> unigram_model::best_paths(std::string_view word) const {
  std::vector<path> paths(word.size() + 1);
  for (std::size_t begin = 0; begin < word.size();) {
    const auto rest = word.substr(begin);
    const auto offer = [&](std::size_t size_bytes, token_id token, double score) {
      const double sum = paths[begin].score + score;
      if (auto& best = paths[begin + size_bytes]; best.token_bytes == 0 || sum > best.score) {
        best = {sum, token, static_cast<std::uint32_t>(size_bytes)};
      }
    };
    const auto first_bytes = first_character(rest).size_bytes;
    if (!tokens_.find(rest.substr(0, first_bytes))) {
      offer(first_bytes, options_.unknown, unknown_score_);
    }
    for (auto size = first_bytes; size <= std::min(rest.size(), longest_bytes_); ++size) {
      const bool is_whole = size == rest.size() || !is_continuation_byte(rest[size]);
      if (const auto token = is_whole ? tokens_.find(rest.substr(0, size)) : std::nullopt) {
        offer(size, *token, scores_[*token]);
      }
    }
    begin += first_bytes;
  }
  return paths;
}

void unigram_model::encode_unknown(std::string_view run, std::vector<token_id>& output) const {
  // The run may also be the unknown token's own spelling.
  if (const auto whole = tokens_.find(run)) {
    output.push_back(*whole);
  } else if (const auto bytes =
                 options_.byte_fallback ? find_byte_tokens(tokens_, run) : std::nullopt) {
    output.insert(output.end(), bytes->begin(), bytes->end());
  } else {
    output.push_back(options_.unknown);
  }
}

}  // namespace troupe
