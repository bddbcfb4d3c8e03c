#include "http/openai/logprobs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "text/tokenizer.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

/// JSON has no infinity; OpenAI sends this for a token that is all but impossible.
constexpr float lowest_logprob = -9999;

float finite(float logprob) {
  return std::isfinite(logprob) ? std::max(logprob, lowest_logprob) : lowest_logprob;
}

std::string spell(const token_speller& speller, token_id token) {
  return speller.as_ids ? fmt::format("token_id:{}", token)
                        : to_valid_utf8(speller.tokenizer->token_bytes(token));
}

void write_chat_members(json_writer& writer, const token_speller& speller, token_logprob entry) {
  writer.key("token").text(spell(speller, entry.token));
  writer.key("logprob").number(finite(entry.logprob));
  writer.key("bytes").begin_array();
  for (const char byte : speller.tokenizer->token_bytes(entry.token)) {
    writer.integer(static_cast<unsigned char>(byte));
  }
  writer.end_array();
}

/// The alternatives, and the chosen token if it is not among them. Parts of characters are all
/// spelled U+FFFD; of tokens that are spelled alike, the likeliest gets the key.
void write_alternatives(json_writer& writer, const token_speller& speller,
                        const sampled_token& chosen, std::span<const token_logprob> top) {
  std::vector<std::string> keys;
  const auto add = [&](token_logprob entry) {
    std::string key = spell(speller, entry.token);
    if (std::ranges::find(keys, key) == keys.end()) {
      writer.key(key).number(finite(entry.logprob));
      keys.push_back(std::move(key));
    }
  };
  writer.begin_object();
  std::ranges::for_each(top, add);
  add({chosen.token, chosen.logprob});
  writer.end_object();
}

/// `write` gets each token with its alternatives, except the prompt's first, which is `null`.
template <class Write>
void write_scored(json_writer& writer, const scored_prompt& scored, Write write) {
  for (const auto& piece : scored.pieces) {
    if (piece->is_first) {
      writer.null();
    }
    for (const sampled_token& given : std::span(piece->tokens).subspan(piece->is_first ? 1 : 0)) {
      write(given, std::span(given.top).first(
                       std::min<std::size_t>(given.top.size(), scored.alternatives)));
    }
  }
}

}  // namespace

void write_prompt_logprobs(json_writer& writer, const tokenizer& vocabulary,
                           const scored_prompt& scored) {
  const auto add = [&](token_logprob entry, int rank) {
    writer.key(std::to_string(entry.token)).begin_object();
    writer.key("logprob").number(finite(entry.logprob)).key("rank").integer(rank);
    writer.key("decoded_token").text(vocabulary.token_bytes(entry.token)).end_object();
  };
  writer.key("prompt_logprobs").begin_array();
  write_scored(writer, scored, [&](const sampled_token& given, std::span<const token_logprob> top) {
    writer.begin_object();
    add({given.token, given.logprob}, given.rank);
    for (int rank = 1; rank <= std::ssize(top); ++rank) {
      if (top[rank - 1].token != given.token) {
        add(top[rank - 1], rank);
      }
    }
    writer.end_object();
  });
  writer.end_array();
}

void write_chat_logprobs(json_writer& writer, const token_speller& speller,
                         std::span<const sampled_token> tokens) {
  writer.begin_object().key("content").begin_array();
  for (const sampled_token& chosen : tokens) {
    write_chat_members(writer.begin_object(), speller, {chosen.token, chosen.logprob});
    writer.key("top_logprobs").begin_array();
    for (const token_logprob alternative : chosen.top) {
      write_chat_members(writer.begin_object(), speller, alternative);
      writer.end_object();
    }
    writer.end_array().end_object();
  }
  writer.end_array().end_object();
}

void write_completion_logprobs(json_writer& writer, const token_speller& speller,
                               const scored_prompt& echoed, std::span<const sampled_token> tokens,
                               std::span<const int> text_offsets) {
  writer.begin_object().key("tokens").begin_array();
  for (const auto& piece : echoed.pieces) {
    for (const sampled_token& given : piece->tokens) {
      writer.text(spell(speller, given.token));
    }
  }
  for (const sampled_token& chosen : tokens) {
    writer.text(spell(speller, chosen.token));
  }
  writer.end_array().key("token_logprobs").begin_array();
  write_scored(writer, echoed, [&](const sampled_token& given, auto /*top*/) {
    writer.number(finite(given.logprob));
  });
  for (const sampled_token& chosen : tokens) {
    writer.number(finite(chosen.logprob));
  }
  writer.end_array().key("top_logprobs").begin_array();
  write_scored(writer, echoed, [&](const sampled_token& given, std::span<const token_logprob> top) {
    write_alternatives(writer, speller, given, top);
  });
  for (const sampled_token& chosen : tokens) {
    write_alternatives(writer, speller, chosen, chosen.top);
  }
  writer.end_array().key("text_offset").begin_array();
  for (const auto& piece : echoed.pieces) {
    for (const int offset : piece->text_offsets) {
      writer.integer(offset);
    }
  }
  for (const int offset : text_offsets) {
    writer.integer(offset);
  }
  writer.end_array().end_object();
}

}  // namespace troupe
