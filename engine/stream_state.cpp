#include "engine/stream_state.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/context_turns.hpp"

namespace troupe {
namespace {

error_info timeout_error(const char* param, const char* what, duration limit) {
  return {error_kind::timeout,
          fmt::format("{} within the request's {} of {:g}", what, param, to_seconds(limit) * 1000),
          param};
}

error_info not_a_number() {
  return {error_kind::internal,
          "the model's output is not a number; its weights may be damaged, or may need "
          "--dtype float32"};
}

const char* explain(guide_fault fault) {
  return fault == guide_fault::too_slow
             ? "the constraint takes too long for one token, since it can read the answer in too "
               "many ways; make it less ambiguous, as by not nesting repetitions"
             : "no token may come next: the constraint, allowed_token_ids, bad_words and "
               "min_tokens together allow none";
}

void count_draft(const draft_verdict& verdict, stream_summary& into) {
  const int accepted = verdict.is_accepted ? 1 : 0;
  into.timings.draft_tokens += verdict.checked_tokens;
  into.timings.accepted_draft_tokens += accepted;
  if (verdict.is_predicted) {
    into.usage.accepted_prediction_tokens += accepted;
    into.usage.rejected_prediction_tokens += verdict.checked_tokens - accepted;
  }
}

}  // namespace

stream_state::stream_state(const tokenizer& vocabulary, const generation_request& request)
    : blank_writer_(vocabulary, request),
      arrival_(request.arrival),
      timeout_(request.timeout),
      first_token_timeout_(request.first_token_timeout),
      phase_began_(request.arrival),
      vocabulary_(vocabulary),
      skips_special_tokens_(request.skip_special_tokens),
      length_penalty_(request.length_penalty),
      top_logprobs_(request.top_logprobs.value_or(0)),
      wants_trace_(request.wants_trace),
      reporter_(vocabulary, request) {
  summary_.usage.has_prediction = request.prediction.has_value();
}

void stream_state::assign(std::span<const sequence_spec> sequences,
                          std::vector<context_commit> drafts) {
  if (!drafts.empty()) {
    commit_ = {.draft = std::move(drafts.front())};
  }
  for (const sequence_spec& sequence : sequences) {
    const int length = static_cast<int>(sequence.tokens.size());
    choices_.push_back({sequence.id, blank_writer_, length - sequence.withheld_rows(),
                        sequence.first_allowed_length()});
    credit_rows_ = sequence.credit_rows;
    prompts_.prompt_token_ids.push_back(sequence.tokens);
    prompts_.choices_per_prompt = sequence.sibling + 1;
    choices_.back().is_first_sibling = sequence.sibling == 0;
    summary_.usage.prompt_tokens += sequence.sibling == 0 ? length : 0;
    if (sequence.beams > 0 && sequence.sibling == 0) {
      searches_.emplace_back(sequence, length_penalty_, top_logprobs_);
    }
  }
  reporter_.assign(sequences);
}

void stream_state::follow(answer_plan plan) {
  if (plan.is_plain()) {
    return;
  }
  const auto shared = std::make_shared<const answer_plan>(std::move(plan));
  for (choice& one : choices_) {
    one.reader.emplace(shared, one.id.choice, vocabulary_, skips_special_tokens_);
  }
}

void stream_state::begin_trace(std::span<const sequence_spec> sequences, time_point now) {
  if (wants_trace_) {
    trace_.emplace(sequences, arrival_, now);
  }
}

std::optional<time_point> stream_state::deadline() const {
  if (phase_ == stream_phase::ended || (!timeout_ && !first_token_timeout_)) {
    return std::nullopt;
  }
  return arrival_ + std::min(timeout_.value_or(duration::max()),
                             first_token_timeout_.value_or(duration::max()));
}

stream_effects stream_state::accept() {
  stream_effects effects;
  if (phase_ != stream_phase::ended) {
    effects.events.emplace_back(std::move(prompts_));
  }
  return effects;
}

stream_effects stream_state::start(const sequence_started& notice, time_point now) {
  if (choice& one = choices_.at(notice.sequence.choice); one.phase != stream_phase::ended) {
    one.phase = stream_phase::running;
    summary_.usage.cached_tokens += one.is_first_sibling ? notice.cached_tokens : 0;
    summary_.timings.recomputed_tokens += notice.recomputed_tokens;
    if (trace_) {
      trace_->start(notice, now);
    }
    update_phase(now);
  }
  return {};
}

stream_effects stream_state::preempt(const sequence_preempted& notice, time_point now) {
  if (choice& one = choices_.at(notice.sequence.choice); one.phase != stream_phase::ended) {
    one.phase = stream_phase::paused;
    ++summary_.timings.preemptions;
    if (trace_) {
      trace_->preempt(one.id.choice, now);
    }
    update_phase(now);
  }
  return {};
}

stream_effects stream_state::add_token(token_report report, time_point now) {
  if (choices_.at(report.sequence.choice).phase == stream_phase::ended) {
    return {};
  }
  if (deadline() && now >= *deadline()) {
    return check_deadline(now);
  }
  if (report.fault != guide_fault::none) {
    return fail({error_kind::invalid_input, explain(report.fault)});
  }
  if (!report.scores.empty()) {
    return add_scores(choices_[report.sequence.choice], std::move(report.scores), now);
  }
  beam_search* search = search_of(report.sequence.choice);
  if (report.token.token == no_token || (search != nullptr && !search->can_use(report))) {
    return fail(not_a_number());
  }
  if (!std::exchange(has_token_, true)) {
    summary_.timings.first_token = now - arrival_;
    first_token_timeout_.reset();
  }
  summary_.timings.steps = std::max(summary_.timings.steps, report.steps);
  count_draft(report.draft, summary_);
  if (trace_) {
    trace_->add_token(report.sequence.choice, now);
  }
  stream_effects effects;
  if (search != nullptr) {
    search_on(*search, std::move(report), now, effects);
  } else {
    write_token(std::move(report), std::nullopt, now, effects);
  }
  return effects;
}

beam_search* stream_state::search_of(int index) {
  return searches_.empty() ? nullptr : &searches_[index / (choices_.size() / searches_.size())];
}

/// In the end the best answers are written as if the prompt's sequences had just generated them.
void stream_state::search_on(beam_search& search, token_report report, time_point now,
                             stream_effects& effects) {
  sequence_id id = report.sequence;
  effects.turn = search.hear(std::move(report));
  if (!search.is_over()) {
    return;
  }
  std::vector<beam_answer> answers = search.answers();
  id.choice -= id.choice % static_cast<int>(answers.size());
  for (beam_answer& answer : answers) {
    for (sampled_token& token : answer.tokens) {
      const bool is_last = &token == &answer.tokens.back();
      write_token({id, std::move(token), is_last ? answer.finish : finish_reason::none},
                  answer.cumulative_logprob, now, effects);
    }
    ++id.choice;
  }
}

void stream_state::write_token(token_report&& report, std::optional<double> cumulative_logprob,
                               time_point now, stream_effects& effects) {
  choice& one = choices_[report.sequence.choice];
  ++one.length;
  ++unread_deltas_;
  pass_on_prompt(reporter_.end_prompt(one.id.choice), effects);
  choice_delta delta = reporter_.wants_answers() ? answer_with(one, std::move(report))
                                                 : reporter_.end_choice(std::move(report));
  reporter_.complete(delta);
  delta.cumulative_logprob = cumulative_logprob;
  if (delta.finish != finish_reason::none) {
    one.phase = stream_phase::ended;
    effects.withdrawn.push_back(one.id);
  }
  renew_credit(one, effects);
  trace_credit(one, now);
  update_phase(now);
  if (phase_ == stream_phase::ended) {
    summary_.timings.total = now - arrival_;
    summary_.loss = reporter_.loss();
    if (trace_) {
      summary_.trace = std::make_shared<const timeline>(trace_->finish());
    }
    delta.summary = summary_;
  }
  pass_on(std::move(delta), effects);
}

stream_effects stream_state::acknowledge(int deltas, time_point now) {
  if (phase_ == stream_phase::ended) {
    return {};
  }
  unread_deltas_ -= deltas;
  stream_effects effects;
  for (choice& one : choices_) {
    renew_credit(one, effects);
    trace_credit(one, now);
  }
  update_phase(now);
  return effects;
}

stream_effects stream_state::check_deadline(time_point now) {
  if (!deadline() || now < *deadline()) {
    return {};
  }
  return fail(
      timeout_ && now >= arrival_ + *timeout_
          ? timeout_error("timeout_ms", "the answer was not complete", *timeout_)
          : timeout_error("first_token_timeout_ms", "no token came", *first_token_timeout_));
}

stream_effects stream_state::finish_commit(error_info failure) {
  stream_effects effects;
  if (auto delta = std::exchange(held_delta_, std::nullopt)) {
    effects.events.push_back(failure.message.empty() ? stream_event(*std::move(delta))
                                                     : stream_event(std::move(failure)));
  }
  return effects;
}

stream_effects stream_state::fail(error_info failure) {
  if (phase_ == stream_phase::ended) {
    // A commit cannot be called back, so only the loss of the model ends the wait for it.
    return failure.kind == error_kind::unavailable ? finish_commit(std::move(failure))
                                                   : stream_effects{};
  }
  phase_ = stream_phase::ended;
  stream_effects effects;
  for (choice& one : choices_) {
    if (std::exchange(one.phase, stream_phase::ended) != stream_phase::ended) {
      effects.withdrawn.push_back(one.id);
    }
  }
  effects.events.emplace_back(std::move(failure));
  return effects;
}

stream_effects stream_state::add_scores(choice& one, std::vector<sampled_token> rows,
                                        time_point now) {
  if (std::ranges::count(rows, no_token, &sampled_token::token) > 0) {
    return fail(not_a_number());
  }
  one.length += reporter_.has_rows_on_credit() ? static_cast<int>(rows.size()) : 0;
  stream_effects effects;
  pass_on_prompt(reporter_.add_rows(one.id.choice, std::move(rows)), effects);
  renew_credit(one, effects);
  trace_credit(one, now);
  update_phase(now);
  return effects;
}

choice_delta stream_state::answer_with(choice& one, token_report&& report) {
  ++summary_.usage.completion_tokens;
  choice_delta delta = one.writer.write(std::move(report));
  if (one.reader && one.reader->read(delta)) {
    ++summary_.usage.reasoning_tokens;
  }
  return delta;
}

void stream_state::pass_on_prompt(std::vector<choice_delta> deltas, stream_effects& effects) {
  unread_deltas_ += static_cast<int>(deltas.size());
  for (choice_delta& delta : deltas) {
    effects.events.emplace_back(std::move(delta));
  }
}

/// A client that hears of the end must find its context changed.
void stream_state::pass_on(choice_delta&& delta, stream_effects& effects) {
  if (commit_) {
    if (delta.has_token()) {
      commit_->answer_tokens.push_back(delta.token.token);
    }
    commit_->answer.add(delta.reasoning, delta.text, delta.tool_calls);
    if (delta.summary) {
      add_answer(commit_->draft, commit_->answer_tokens, commit_->answer);
      effects.commits.push_back(std::move(commit_->draft));
      held_delta_ = std::move(delta);
      return;
    }
  }
  effects.events.emplace_back(std::move(delta));
}

/// Renews at half the window, so a reader that keeps up never makes its sequence wait.
void stream_state::renew_credit(choice& one, stream_effects& effects) const {
  const int half_window = credit_rows_ / 2;
  if (one.phase != stream_phase::ended && one.allowed_length - one.length <= half_window &&
      unread_deltas_ < credit_rows_ - half_window) {
    one.allowed_length = one.length + credit_rows_;
    effects.credits.push_back({one.id, one.allowed_length});
  }
}

void stream_state::trace_credit(const choice& one, time_point now) {
  if (trace_ && searches_.empty() && one.phase != stream_phase::ended) {
    trace_->note_credit(one.id.choice, one.length < one.allowed_length, now);
  }
}

void stream_state::update_phase(time_point now) {
  const auto is_over = [](const choice& one) { return one.phase == stream_phase::ended; };
  const auto is_running = [](const choice& one) {
    return one.phase == stream_phase::running && one.length < one.allowed_length;
  };
  stream_phase next = phase_ == stream_phase::waiting ? phase_ : stream_phase::paused;
  if (std::ranges::any_of(choices_, is_running)) {
    next = stream_phase::running;
  } else if (std::ranges::all_of(choices_, is_over)) {
    next = stream_phase::ended;
  }
  if (next == phase_) {
    return;
  }
  if (phase_ == stream_phase::waiting) {
    summary_.timings.queue = now - phase_began_;
  } else if (phase_ == stream_phase::paused) {
    summary_.timings.paused += now - phase_began_;
  }
  phase_ = next;
  phase_began_ = now;
}

}  // namespace troupe
