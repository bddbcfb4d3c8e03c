#pragma once

#include <span>
#include <vector>

#include "engine/request.hpp"
#include "engine/sequence.hpp"
#include "engine/step_plan.hpp"
#include "engine/stream_event.hpp"
#include "text/detokenizer.hpp"

namespace troupe {

/// Turns a request's prompts and their scores into deltas, which go before the answers' own. The
/// first choice of a prompt scores it, and each choice gets the deltas.
class prompt_reporter {
public:
  prompt_reporter(tokenizer vocabulary, const generation_request& request);

  void assign(std::span<const sequence_spec> choices);

  /// Takes the next rows of a choice's prompt.
  std::vector<choice_delta> add_rows(int choice, std::vector<sampled_token> rows);

  /// What is left to tell of a choice's prompt, now that a token has come after it.
  std::vector<choice_delta> end_prompt(int choice);

  bool has_rows_on_credit() const { return wish_.prompt_readouts().any(); }
  bool wants_answers() const { return wants_answers_; }

  /// Without answers, ends a choice in place of its token.
  choice_delta end_choice(token_report report) const;

  /// Adds what an answer's delta takes from the prompt.
  void complete(choice_delta& delta) const;

  /// Over the tokens of all prompts.
  double loss() const;

private:
  struct prompt_state {
    std::vector<token_id> tokens;
    detokenizer speller;
    /// The tokens outside these two are the tokenizer's additions to a text, and spell nothing.
    int first_spelled = 0;
    int end_spelled = 0;
    int told_tokens = 0;
    int characters = 0;
    double surprise = 0;  ///< The negative log-likelihood of the told tokens.
  };

  std::string spell_next(prompt_state& state) const;
  void tell(int index, std::span<sampled_token> rows, int count, std::vector<choice_delta>& into);

  tokenizer vocabulary_;
  score_request wish_;
  int choices_per_prompt_;
  bool is_pooled_;
  bool wants_answers_;
  bool spells_prompts_;
  std::vector<bool> has_additions_;    ///< By prompt.
  std::vector<prompt_state> prompts_;  ///< Empty if nothing is asked of them.
};

}  // namespace troupe
