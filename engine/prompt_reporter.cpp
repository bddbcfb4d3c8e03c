#include "engine/prompt_reporter.hpp"

#include <algorithm>
#include <utility>

#include "text/utf8.hpp"

namespace troupe {
namespace {

/// Without readouts; with them, each row is a delta, as in an answer.
constexpr std::size_t most_piece_rows = 256;

/// What a tokenizer puts around a text.
struct text_frame {
  std::vector<token_id> before;
  std::vector<token_id> after;
};

text_frame frame_of(const tokenizer& vocabulary) {
  const std::vector<token_id> empty = vocabulary.encode("", {.add_special_tokens = true});
  const std::vector<token_id> letter = vocabulary.encode("a", {.add_special_tokens = true});
  const auto middle = std::ranges::mismatch(empty, letter).in1;
  return {{empty.begin(), middle}, {middle, empty.end()}};
}

double mean(double sum, std::int64_t count) {
  return count > 0 ? sum / static_cast<double>(count) : no_loss;
}

}  // namespace

prompt_reporter::prompt_reporter(tokenizer vocabulary, const generation_request& request)
    : vocabulary_(std::move(vocabulary)),
      wish_(request.scores),
      choices_per_prompt_(request.choices_per_prompt),
      is_pooled_(request.pooling.has_value()),
      wants_answers_(!is_pooled_ && request.max_tokens != 0),
      spells_prompts_(wish_.echoes) {
  for (const prompt& input : request.prompts) {
    spells_prompts_ = spells_prompts_ && !std::holds_alternative<chat_prompt>(input);
    has_additions_.push_back(std::holds_alternative<std::string>(input) &&
                             request.encoding.add_special_tokens.value_or(true));
  }
}

void prompt_reporter::assign(std::span<const sequence_spec> choices) {
  if (!wish_.echoes && !wish_.needs_prompt_rows()) {
    return;
  }
  const text_frame frame = frame_of(vocabulary_);
  for (std::size_t index = 0; index < has_additions_.size(); ++index) {
    const std::vector<token_id>& tokens = choices[index * choices_per_prompt_].tokens;
    auto first = tokens.begin();
    auto end = tokens.end();
    if (has_additions_[index]) {
      first = std::ranges::mismatch(tokens, frame.before).in1;
      end = std::mismatch(tokens.rbegin(), tokens.rend(), frame.after.rbegin(), frame.after.rend())
                .first.base();
    }
    prompts_.push_back({.tokens = tokens,
                        .speller = {vocabulary_, false},
                        .first_spelled = static_cast<int>(first - tokens.begin()),
                        .end_spelled = static_cast<int>(end - tokens.begin())});
  }
}

std::vector<choice_delta> prompt_reporter::add_rows(int choice, std::vector<sampled_token> rows) {
  const int index = choice / choices_per_prompt_;
  prompt_state& state = prompts_.at(index);
  for (const sampled_token& row : rows) {
    state.surprise -= row.logprob;
  }
  std::vector<choice_delta> deltas;
  const std::size_t piece_rows = wish_.prompt_readouts().any() ? 1 : most_piece_rows;
  for (std::span rest(rows); !rest.empty();) {
    const std::size_t count = std::min(piece_rows, rest.size());
    // No row scores the first token, which goes with the second.
    tell(index, rest.first(count), static_cast<int>(count) + (state.told_tokens == 0 ? 1 : 0),
         deltas);
    rest = rest.subspan(count);
  }
  return deltas;
}

std::vector<choice_delta> prompt_reporter::end_prompt(int choice) {
  std::vector<choice_delta> deltas;
  if (!prompts_.empty()) {
    const int index = choice / choices_per_prompt_;
    const prompt_state& state = prompts_.at(index);
    if (const int rest = static_cast<int>(state.tokens.size()) - state.told_tokens; rest > 0) {
      tell(index, {}, rest, deltas);
    }
  }
  return deltas;
}

choice_delta prompt_reporter::end_choice(token_report report) const {
  return {.choice = report.sequence.choice,
          .token = {.logits = std::move(report.token.logits),
                    .hidden_state = std::move(report.token.hidden_state)},
          .finish = is_pooled_ ? finish_reason::stop : finish_reason::length};
}

void prompt_reporter::complete(choice_delta& delta) const {
  if (!prompts_.empty()) {
    const prompt_state& state = prompts_.at(delta.choice / choices_per_prompt_);
    delta.text_offset += state.characters;
    delta.loss = mean(state.surprise, state.told_tokens - 1);
  }
}

double prompt_reporter::loss() const {
  double surprise = 0;
  std::int64_t scored_tokens = 0;
  for (const prompt_state& state : prompts_) {
    surprise += state.surprise;
    scored_tokens += state.told_tokens - 1;
  }
  return mean(surprise, scored_tokens);
}

std::string prompt_reporter::spell_next(prompt_state& state) const {
  const int position = state.told_tokens++;
  if (!spells_prompts_ || position < state.first_spelled || position >= state.end_spelled) {
    return {};
  }
  const token_id token = state.tokens[position];
  std::string text = state.speller.push(token);
  if (position == state.first_spelled && text == vocabulary_.token_bytes(token)) {
    // Decoding takes off the space that a tokenizer may have put before the text.
    text = vocabulary_.decode({&token, 1}, false);
  }
  if (position + 1 == state.end_spelled) {
    text += state.speller.flush();
  }
  state.characters += static_cast<int>(count_characters(text));
  return text;
}

/// Tells the prompt's next `count` tokens, the last of which the `rows` have scored.
void prompt_reporter::tell(int index, std::span<sampled_token> rows, int count,
                           std::vector<choice_delta>& into) {
  prompt_state& state = prompts_[index];
  const bool has_piece = wish_.lists_logprobs() || wish_.prompt_readouts().any();
  prompt_piece piece{.is_first = state.told_tokens == 0};
  std::string text = piece.is_first ? wish_.echoed_message : "";
  for (auto row = std::ssize(rows) - count; row < std::ssize(rows); ++row) {
    if (has_piece) {
      piece.tokens.push_back(row < 0 ? sampled_token{state.tokens[state.told_tokens]}
                                     : std::move(rows[row]));
      piece.text_offsets.push_back(state.characters);
    }
    text += spell_next(state);
  }
  if (!has_piece && text.empty()) {
    return;
  }
  const auto shared = has_piece ? std::make_shared<const prompt_piece>(std::move(piece)) : nullptr;
  for (int sibling = 0; sibling < choices_per_prompt_; ++sibling) {
    into.push_back(
        {.choice = index * choices_per_prompt_ + sibling, .text = text, .piece = shared});
  }
}

}  // namespace troupe
