#include "engine/speculation/model_proposer.hpp"

#include <algorithm>
#include <utility>

#include "engine/speculation/draft_kv_marks.hpp"
#include "engine/speculation/draft_sampler.hpp"
#include "engine/speculation/slot_states.hpp"

namespace troupe {
namespace {

class model_proposer final : public proposer {
public:
  model_proposer(draft_model& model, bool is_adaptive, std::function<time_point()> now)
      : model_(model),
        limits_(model.limits()),
        is_adaptive_(is_adaptive),
        now_(std::move(now)),
        marks_(limits_.is_head ? 0 : limits_.blocks, limits_.block_tokens) {}

  void propose(std::span<const draft_job> jobs, const draft_round& round) override {
    forecast_ = round.terms;
    expected_tokens_ = round.terms.tokens;
    clear_pass();
    if (limits_.is_head) {
      follow_target(jobs, round.copies);
    } else if (round.is_device_idle) {
      catch_up(jobs);
    }
    auto origin = state_source::origin::target_rows;
    while (pass_.rows() > 0 || !pass_.copies.empty()) {
      const std::vector<member> drafting = run_pass(origin);
      origin = state_source::origin::own_outputs;
      clear_pass();
      if (pass_pays(drafting)) {
        std::ranges::for_each(drafting, [&](const member& next) { add_last_guess(next); });
      }
    }
  }

private:
  struct member {
    const draft_job* job = nullptr;
    draft_kv_marks::prefix written;  ///< Its hash is not used with a head.
    int output = 0;
  };

  void clear_pass() {
    pass_.clear();
    states_.clear();
    members_.clear();
  }

  /// Whether it wants one more guess, and its blocks have room for the row that makes it.
  bool wants_guess(const draft_job& job) const {
    const guess_record& record = *job.record;
    const auto room =
        std::min<std::int64_t>(std::ssize(job.blocks) * limits_.block_tokens, limits_.length);
    return record.size() < job.most_tokens && !job.sequence->window.is_set() &&
           job.length() + record.size() - (limits_.is_head ? 1 : 0) <= room &&
           record.next_chance() >= forecast_.least_chance;
  }

  /// Whether the step would then give more tokens a second.
  bool pass_pays(std::span<const member> drafting) const {
    double gain = 0;
    for (const member& next : drafting) {
      gain += next.job->record->next_chance();
    }
    const double cost =
        pass_seconds_ + forecast_.row_seconds * static_cast<double>(drafting.size());
    return !is_adaptive_ || gain * forecast_.seconds > cost * expected_tokens_;
  }

  /// A head has only this chance at the step's states, whether or not anyone drafts.
  void follow_target(std::span<const draft_job> jobs, std::span<const block_copy> copies) {
    pass_.copies.assign(copies.begin(), copies.end());
    for (const draft_job& job : jobs) {
      if (job.rows.count == 0 || job.sequence->window.is_set()) {
        continue;
      }
      pass_.add_run(std::span(job.sequence->tokens).subspan(job.first_position + 1, job.rows.count),
                    job.first_position, job.blocks);
      states_.push_back(job.rows);
      if (wants_guess(job)) {
        add_output({&job, {.length = job.length() - 1}});
      }
    }
  }

  /// A decoder reads a sequence only once it is to draft for it, a pass's worth after each step.
  void catch_up(std::span<const draft_job> jobs) {
    std::vector<member> drafting;
    for (const draft_job& job : jobs) {
      // Reading the prompt must not hold up the first token.
      if (wants_guess(job) && job.length() > job.sequence->prompt_length + 1) {
        drafting.push_back({&job});
      }
    }
    if (!pass_pays(drafting)) {
      // It may have been measured in a bad moment.
      pass_seconds_ *= 0.99;
      return;
    }
    auto others = static_cast<int>(drafting.size());
    for (member& next : drafting) {
      const draft_job& job = *next.job;
      const std::span<const token_id> tokens = job.sequence->tokens;
      draft_kv_marks::prefix& known = known_[job.slot];
      if (known.length == 0) {
        known.hash = std::hash<std::string>{}(job.sequence->scope.salt);
      }
      known = marks_.follow(known, tokens.first(tokens.size() - 1), job.blocks);
      const int count =
          std::min(job.length() - known.length, limits_.rows - pass_.rows() - --others);
      const auto run = tokens.subspan(known.length, count);
      pass_.add_run(run, known.length, job.blocks);
      next.written = marks_.write(known, run, job.blocks);
      if (next.written.length == job.length()) {
        add_output(next);
      }
    }
  }

  void add_last_guess(member next) {
    const draft_job& job = *next.job;
    const std::span token(&job.record->guesses().back().token, 1);
    pass_.add_run(token, next.written.length, job.blocks);
    states_.push_back({next.output, 1});
    next.written = limits_.is_head ? next.written.with(token.front())
                                   : marks_.write(next.written, token, job.blocks);
    add_output(next);
  }

  void add_output(member next) {
    static const sampling_params alternatives{.temperature = 0, .top_logprobs = max_top_logprobs};
    next.output = static_cast<int>(members_.size());
    members_.push_back(next);
    pass_.outputs.push_back({.row = pass_.rows() - 1,
                             .params = &alternatives,
                             .slot = next.job->slot.index,
                             .generation = next.job->slot.generation});
  }

  /// Gives those that want another.
  std::vector<member> run_pass(state_source::origin origin) {
    const time_point start = now_();
    const std::vector<sampled_token> scores = model_.run(pass_, {origin, states_});
    // One that reads a prompt says nothing of the next.
    if (!members_.empty() && pass_.rows() <= 2 * std::ssize(members_)) {
      const double seconds = to_seconds(now_() - start);
      pass_seconds_ += (seconds - pass_seconds_) / (seconds < pass_seconds_ ? 2 : 8);
    }
    forecast_.seconds += pass_seconds_;
    std::vector<member> drafting;
    for (const member& next : members_) {
      guess_record& record = *next.job->record;
      const auto [token, confidence] =
          pick_as_target_would(scores[next.output], *next.job->sequence, record.guesses());
      if (token == no_token) {
        continue;
      }
      record.add(token, confidence);
      expected_tokens_ += record.chance();
      forecast_.seconds += forecast_.row_seconds;
      if (wants_guess(*next.job)) {
        drafting.push_back(next);
      }
    }
    return drafting;
  }

  draft_model& model_;
  draft_model_limits limits_;
  bool is_adaptive_;
  std::function<time_point()> now_;
  draft_kv_marks marks_;
  slot_states<draft_kv_marks::prefix> known_;
  double pass_seconds_ = 0;

  // Of the next step, with the guesses so far and the time that they have taken.
  draft_terms forecast_;
  double expected_tokens_ = 0;

  batch pass_;
  std::vector<row_range> states_;
  std::vector<member> members_;  ///< By output.
};

}  // namespace

std::unique_ptr<proposer> make_model_proposer(draft_model& model, bool is_adaptive,
                                              std::function<time_point()> now) {
  return std::make_unique<model_proposer>(model, is_adaptive, std::move(now));
}

}  // namespace troupe
