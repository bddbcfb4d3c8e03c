#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cache/context_command.hpp"
#include "engine/answer_reader.hpp"
#include "engine/beam_search.hpp"
#include "engine/choice_writer.hpp"
#include "engine/prompt_reporter.hpp"
#include "engine/request.hpp"
#include "engine/sequence.hpp"
#include "engine/step_plan.hpp"
#include "engine/stream_event.hpp"
#include "engine/timeline_recorder.hpp"

namespace troupe {

enum class stream_phase { waiting, running, paused, ended };

/// To be carried out in the order of the fields: a client that hears of the end may send its next
/// request at once, and should find its place in the queue free.
struct stream_effects {
  std::vector<sequence_id> withdrawn;
  std::vector<context_commit> commits;  ///< They go with the withdrawal.
  std::vector<credit> credits;
  std::optional<beam_turn> turn;
  std::vector<stream_event> events;
};

/// The life of one request, from its arrival to its one end. After that, events have no effect.
class stream_state {
public:
  stream_state(const tokenizer& vocabulary, const generation_request& request);

  time_point arrival() const { return arrival_; }
  stream_phase phase() const { return phase_; }

  /// Whether the last event is out. After the last token, that may wait for a commit.
  bool is_over() const { return phase_ == stream_phase::ended && !held_delta_; }

  /// When `check_deadline` would end the stream, as things stand.
  std::optional<time_point> deadline() const;

  /// Gives the stream its choices, before it asks the scheduler to admit them.
  void assign(std::span<const sequence_spec> sequences, std::vector<context_commit> drafts = {});
  /// Has those choices' reasoning and calls taken out of their text.
  void follow(answer_plan plan);
  /// Begins the trace of those choices, if the request wants one.
  void begin_trace(std::span<const sequence_spec> sequences, time_point now);

  stream_effects accept();
  stream_effects start(const sequence_started& notice, time_point now);
  stream_effects preempt(const sequence_preempted& notice, time_point now);
  stream_effects add_token(token_report report, time_point now);
  stream_effects acknowledge(int deltas, time_point now);
  stream_effects check_deadline(time_point now);
  stream_effects finish_commit(error_info failure);
  stream_effects fail(error_info failure);

private:
  struct choice {
    sequence_id id;
    choice_writer writer;
    int length = 0;
    int allowed_length = 0;
    bool is_first_sibling = true;                ///< Usage counts a prompt for this choice alone.
    stream_phase phase = stream_phase::waiting;  ///< As the scheduler sees it.
    std::optional<answer_reader> reader;
  };

  struct pending_commit {
    context_commit draft;
    std::vector<token_id> answer_tokens;
    answer_parts answer;
  };

  beam_search* search_of(int index);
  void search_on(beam_search& search, token_report report, time_point now, stream_effects& effects);
  void write_token(token_report&& report, std::optional<double> cumulative_logprob, time_point now,
                   stream_effects& effects);
  void trace_credit(const choice& one, time_point now);
  stream_effects add_scores(choice& one, std::vector<sampled_token> rows, time_point now);
  choice_delta answer_with(choice& one, token_report&& report);
  void pass_on_prompt(std::vector<choice_delta> deltas, stream_effects& effects);
  void pass_on(choice_delta&& delta, stream_effects& effects);
  void renew_credit(choice& one, stream_effects& effects) const;
  void update_phase(time_point now);

  choice_writer blank_writer_;  ///< Its copies share the stop strings.
  std::vector<choice> choices_;
  stream_accepted prompts_;  ///< Until the request is accepted.
  time_point arrival_;
  std::optional<duration> timeout_;
  std::optional<duration> first_token_timeout_;  ///< Until the first token.
  stream_phase phase_ = stream_phase::waiting;
  time_point phase_began_;
  int unread_deltas_ = 0;
  stream_summary summary_;
  std::optional<pending_commit> commit_;
  std::optional<choice_delta> held_delta_;
  tokenizer vocabulary_;
  bool skips_special_tokens_;
  bool has_token_ = false;
  double length_penalty_;
  int top_logprobs_;
  std::vector<beam_search> searches_;  ///< By prompt, if the request asks for them.
  bool wants_trace_;
  std::optional<timeline_recorder> trace_;
  prompt_reporter reporter_;
  int credit_rows_ = credit_window_tokens;
};

}  // namespace troupe
