#pragma once

#include <optional>
#include <vector>

#include "engine/sequence.hpp"
#include "engine/step_plan.hpp"

namespace troupe {

struct beam_answer {
  std::vector<sampled_token> tokens;
  finish_reason finish = finish_reason::none;
  double cumulative_logprob = 0;
};

/// The search for one prompt's likeliest answers, by the rules of transformers. Each of the
/// prompt's sequences carries one beam, and reports the alternatives for its next token in every
/// round. In the first round there is only the first beam.
class beam_search {
public:
  /// `first` is the prompt's first sequence. The answers' tokens keep `top_logprobs` alternatives.
  beam_search(const sequence_spec& first, double length_penalty, int top_logprobs);

  /// Whether the report lists enough alternatives, which it may not if the logits are not finite.
  bool can_use(const token_report& report) const;

  /// A round's last report gives the next round, unless it ends the search.
  std::optional<beam_turn> hear(token_report report);

  bool is_over() const { return is_over_; }

  /// One for each beam, from the best, once the search is over.
  std::vector<beam_answer> answers() const;

private:
  static constexpr int no_node = -1;

  /// Answers that begin alike share those nodes.
  struct node {
    int before = no_node;
    sampled_token token;
  };

  struct beam {
    int last = no_node;
    double logprob = 0;
    std::vector<token_logprob> alternatives;  ///< Empty until this round's report.
  };

  struct candidate {
    int parent = 0;
    token_logprob next;
    double logprob = 0;
  };

  struct ending {
    int last = no_node;
    double logprob = 0;
    double score = 0;
  };

  std::vector<candidate> ranked_candidates() const;
  int add_node(const candidate& chosen);
  void keep_ending(const candidate& chosen);
  beam_turn go_on_with(const std::vector<candidate>& survivors);
  double score_of(double logprob) const;
  bool is_end(token_id token) const;

  sequence_id first_;
  int width_;
  int needed_alternatives_;
  int most_rounds_;
  std::vector<token_id> end_tokens_;
  double length_penalty_;
  int top_logprobs_;
  int rounds_ = 0;  ///< That are done: the tokens of each beam.
  std::vector<node> nodes_;
  std::vector<beam> beams_{1};
  std::vector<ending> endings_;  ///< The best so far, from the very best.
  bool is_over_ = false;
};

}  // namespace troupe
