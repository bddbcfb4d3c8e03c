#include "engine/guide_builder.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "engine/prompt_encoding.hpp"
#include "text/continuation.hpp"
#include "text/grammar/grammar_cache.hpp"
#include "text/tokenizer.hpp"

namespace troupe {
namespace {

std::vector<token_id> encode(const served_model& model, const std::string& text,
                             const char* param) {
  std::vector<token_id> tokens = encode_continuation(*model.tokenizer, text);
  for (const token_id token : tokens) {
    check_token(token, model.vocabulary, param);
  }
  return tokens;
}

reasoning_spec reasoning_of(const served_model& model, const generation_request& request,
                            const answer_rules& rules) {
  if (!rules.constraint && !request.thinking_budget) {
    return {};
  }
  const bool has_markers = !rules.reasoning_close.empty();
  return {.open = rules.reasoning_open,
          .close = rules.reasoning_close,
          // Who names the end of reasoning where no template does has opened it in the prompt.
          .is_open = !has_markers || rules.begins_in_reasoning,
          .closing_tokens = request.thinking_end_tokens.empty()
                                ? encode(model, rules.reasoning_close, "messages")
                                : request.thinking_end_tokens,
          .budget_tokens = request.thinking_budget.value_or(no_budget)};
}

}  // namespace

guide_spec common_guide(const served_model& model, const generation_request& request) {
  guide_spec common{.min_tokens = request.min_tokens};
  for (const token_id token : request.allowed_token_ids) {
    check_token(token, model.vocabulary, "allowed_token_ids");
    common.allowed.resize(mask_words(model.vocabulary));
    common.allowed[token / 32] |= 1U << (token % 32);
  }
  for (const std::string& word : request.bad_words) {
    // Within a sentence, the space belongs to a word's first token.
    const std::string bare = word.substr(std::min(word.find_first_not_of(' '), word.size() - 1));
    for (const std::string& spelling : {bare, " " + bare}) {
      if (std::vector<token_id> tokens = encode(model, spelling, "bad_words"); !tokens.empty()) {
        common.bad_words.push_back(std::move(tokens));
      }
    }
  }
  for (const token_id token : request.thinking_end_tokens) {
    check_token(token, model.vocabulary, "thinking_end_token_ids");
  }
  return common;
}

void apply_rules(const served_model& model, const generation_request& request,
                 const answer_rules& rules, sequence_spec& sequence) {
  if (const int most = sequence.max_length - sequence.prompt_length; request.min_tokens > most) {
    throw error(fmt::format("min_tokens is {}, but max_tokens and the context allow only {}",
                            request.min_tokens, most),
                "min_tokens");
  }
  sequence.guide.reasoning = reasoning_of(model, request, rules);
  if (!rules.constraint) {
    return;
  }
  if (request.ignore_eos) {
    throw error(fmt::format("ignore_eos cannot go with '{}', under which the answer has to end",
                            rules.constraint->param),
                "ignore_eos");
  }
  sequence.guide.is_constrained = true;
  sequence.guide.constraint = *rules.constraint;
  sequence.guide.hold = model.grammars->find(*rules.constraint);
}

}  // namespace troupe
