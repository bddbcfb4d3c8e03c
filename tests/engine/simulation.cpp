#include "tests/engine/simulation.hpp"

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <stdexcept>

#include "engine/scheduler.hpp"
#include "engine/sequence_builder.hpp"
#include "engine/step_runner.hpp"
#include "engine/stream_state.hpp"
#include "tests/engine/block_audit.hpp"
#include "tests/engine/part_audit.hpp"
#include "tests/engine/scenario.hpp"
#include "tests/engine/simulated_client.hpp"
#include "tests/engine/simulated_draft_model.hpp"
#include "tests/engine/simulated_peer.hpp"
#include "tests/engine/simulated_requests.hpp"
#include "tests/engine/simulated_tiers.hpp"
#include "tests/support/async_model.hpp"
#include "tests/support/letter_model.hpp"

namespace troupe::test {
namespace {

const served_model& letters() {
  static const served_model model = letter_model(scenario::max_model_len);
  return model;
}

class simulation {
public:
  explicit simulation(const scenario& setting) : scenario_(setting) {
    if (scenario_.speculation.is_on()) {
      runner_.speculate(scenario_.speculation,
                        scenario_.speculation.uses_model() ? &draft_model_ : nullptr);
    }
    if (scenario_.slides()) {
      layer_groups seen = scenario_.limits.groups;
      seen.reach += bug_ == planted_bug::part_left_early ? 1 : 0;
      model_.let_layers_slide(*settings_.page_table, seen, scenario_.limits.pages(),
                              [this](block_id block) { return cache_.uses_part_of(block); });
    }
  }

  void run(simulation_report& report) {
    report_ = &report;
    for (int event = 0; event < (scenario_.has_windows ? 6000 : 1500); ++event) {
      below(scenario_.has_windows ? 80 : 25) == 0 ? disturb() : static_cast<void>(deliver_one());
    }
    while (deliver_one()) {
    }
    for (simulated_client& one : clients_) {
      expect(one.endings == 1 || !one.is_reading, "a stalled reader held up another stream");
      one.is_reading = true;
      acknowledge(one);
    }
    while (deliver_one()) {
    }
    for (const simulated_client& one : clients_) {
      expect(one.endings == 1, "a stream did not end exactly once");
    }
    const scheduler_load load = scheduler_.load();
    expect(load.running + load.waiting == 0, "work is left over");
    for (const context_info& one : command({}).contexts) {
      command({.verb = context_verb::remove, .id = one.id});
    }
    expect(cache_.is_at_rest(), "a block was lost");
    expect(!runner_.has_open_steps(), "a step was never collected");
    report.pending_tokens = model_.resolved_tokens();
    report.masked_tokens = model_.masked_letters();
  }

private:
  int below(int limit) { return scenario_.below(limit); }

  bool deliver_one() {
    std::vector<mailbox*> busy;
    for (mailbox* box : {&to_scheduler_, &to_cache_, &to_worker_, &urgent_, &tiers_.saving,
                         &tiers_.loading, &peer_.turns, &supervisor_}) {
      busy.insert(busy.end(), box->empty() ? 0 : 1, box);
    }
    for (simulated_client& one : clients_) {
      busy.insert(busy.end(), one.inbox.empty() ? 0 : 1, &one.inbox);
    }
    if (busy.empty()) {
      return false;
    }
    mailbox& box = *busy[below(static_cast<int>(busy.size()))];
    const auto handle = std::move(box.front());
    box.pop_front();
    now_ += std::chrono::milliseconds(1);
    expect(now_ < time_point(std::chrono::minutes(10)), "the work never ends");
    handle();
    return true;
  }

  void lose_worker(const worker_loss& loss) {
    if (!std::exchange(is_worker_lost_, true)) {
      ++report_->lost_workers;
      model_.kill();
      supervisor_.emplace_back(
          [this, loss] { to_scheduler([this, loss] { scheduler_.lose_worker(loss); }); });
    }
  }

  void replace_worker() {
    model_.replace();
    runner_.start_anew();
    to_scheduler([this] {
      scheduler_.regain_worker();
      is_worker_lost_ = false;
    });
  }

  /// It crashes the worker a few tokens into its answer.
  bool is_harmful(const sequence_spec& spec) const {
    return scenario_.replaces_workers && static_cast<int>(spec.id.stream) % 7 == 3;
  }

  void disturb() {
    // After a sixth kill, a sequence that has got no further would be given up.
    if (scenario_.replaces_workers && below(16) == 0 && kills_++ < 5) {
      lose_worker({"killed", /*is_doubtful=*/true});
    }
    const int choice = below(8);
    if (clients_.size() < 2 || (choice < 4 && clients_.size() < scenario_.most_clients())) {
      arrive();
      return;
    }
    simulated_client& one = clients_[below(static_cast<int>(clients_.size()))];
    if (choice == 4 && below(3) == 0) {
      tell(one, [](stream_state& stream) { return stream.fail({error_kind::cancelled}); });
    } else if (choice == 5) {
      tell(one, [this](stream_state& stream) { return stream.check_deadline(now_); });
    } else if (choice == 6) {
      one.is_reading = !one.is_reading;
      acknowledge(one);
    } else if (choice == 7 && below(3) == 0) {
      carry_out(cache_.advance_clock(now_));
      command(requests_.draw_context_change());
    } else if (choice == 3) {
      lend_prompt(one.sequences[0]);
    }
  }

  void lend_prompt(const sequence_spec& sequence) {
    const block_loan loan = cache_.lend({root_name("", sequence.scope.salt), sequence.tokens});
    audit_.note(loan);
    peer_.borrow(loan, sequence.tokens);
    report_->lent_blocks += static_cast<int>(loan.blocks.size());
  }

  context_reply command(const context_command& wish) {
    const cache_effects effects = cache_.command(wish);
    carry_out(effects);
    return effects.reply;
  }

  void arrive() {
    if (scenario_.use == model_use::generating || scenario_.slides()) {
      const auto [request, context] = requests_.draw_generation(now_);
      enter(letters(), request, context);
      return;
    }
    served_model model = letters();
    model.pooling = {.sees_ahead = scenario_.use == model_use::whole_inputs, .width = 1};
    enter(model, requests_.draw_pooling(now_), {});
  }

  void enter(const served_model& model, const generation_request& request,
             const context_snapshot& context) {
    auto [sequences, drafts, plan] =
        build_sequences(model, request, stream_id{clients_.size()}, scenario_.draw_seed(), context);
    if (scenario_.speculation.is_on()) {
      std::ranges::for_each(sequences, [this](sequence_spec& one) { give_away_answer(one); });
    }
    clients_.push_back({context, sequences, stream_state(*model.tokenizer, request)});
    clients_.back().has_answers = request.max_tokens > 0 && !request.pooling;
    clients_.back().stream.assign(sequences, drafts);
    to_scheduler([this, &one = clients_.back()] {
      tell(one, [refusal = scheduler_.admit(one.sequences)](stream_state& stream) {
        return refusal ? stream.fail(*refusal) : stream.accept();
      });
      if (bug_ == planted_bug::credit_ignored && one.sequences[0].beams == 0) {
        scheduler_.extend({one.sequences[0].id, scenario::max_model_len});
      }
    });
  }

  void give_away_answer(sequence_spec& spec) {
    std::vector<token_id> answer =
        hashing_model::answer(spec.tokens, spec.max_length - spec.prompt_length, spec.sampling.seed,
                              spec.window, spec.guide.bad_words);
    draft_model_.learn(spec, answer);
    if (below(3) == 0) {
      std::erase_if(answer, [this](token_id) { return below(30) == 0; });
      spec.prediction = std::move(answer);
    }
  }

  simulated_client& client_of(sequence_id id) {
    return clients_.at(static_cast<std::size_t>(id.stream));
  }

  const sequence_spec& spec_of(sequence_id id) { return client_of(id).sequences.at(id.choice); }

  void tell(simulated_client& one, const std::function<stream_effects(stream_state&)>& event) {
    one.inbox.emplace_back([this, &one, event] {
      const stream_effects effects = event(one.stream);
      for (const sequence_id id : effects.withdrawn) {
        to_scheduler([this, id, commits = effects.commits] {
          scheduler_.withdraw(id);
          for (const context_commit& order : commits) {
            scheduler_.commit(order);
          }
        });
      }
      for (const credit& more : effects.credits) {
        if (bug_ != planted_bug::credit_lost) {
          to_scheduler_.emplace_back([this, more] {
            if (scheduler_.extend(more)) {
              carry_out(scheduler_.advance());
            }
          });
        }
      }
      if (effects.turn) {
        to_scheduler([this, turn = *effects.turn] { scheduler_.turn_beams(turn); });
      }
      for (const stream_event& happened : effects.events) {
        read(one, happened);
      }
    });
  }

  void read(simulated_client& one, const stream_event& event) {
    expect(one.endings == 0, "an event came after the end");
    if (const auto* delta = std::get_if<choice_delta>(&event)) {
      one.read(*delta, *report_);
      acknowledge(one);
    } else if (const auto* failure = std::get_if<error_info>(&event)) {
      ++one.endings;
      expect(failure->kind != error_kind::internal || !scenario_.replaces_workers ||
                 is_harmful(one.sequences[0]),
             "a stream was lost with a worker");
      report_->failed_streams += failure->kind == error_kind::internal;
    }
  }

  void acknowledge(simulated_client& one) {
    if (one.is_reading && one.unread > 0) {
      tell(one, [this, count = std::exchange(one.unread, 0)](stream_state& stream) {
        return stream.acknowledge(count, now_);
      });
    }
  }

  void to_scheduler(const std::function<void()>& event) {
    to_scheduler_.emplace_back([this, event] {
      event();
      carry_out(scheduler_.advance());
    });
  }

  void carry_out(const scheduler_effects& effects) {
    for (const slot_ref slot : effects.released_slots) {
      urgent_.emplace_back([this, slot] { runner_.release(slot); });
    }
    if (!effects.cache.empty()) {
      to_cache_.emplace_back([this, order = effects.cache] { order_from_cache(order); });
    }
    for (const sequence_preempted& notice : effects.preempted) {
      ++report_->preemptions;
      tell(client_of(notice.sequence),
           [this, notice](stream_state& stream) { return stream.preempt(notice, now_); });
    }
    for (const sequence_started& notice : effects.started) {
      report_->cached_tokens += notice.cached_tokens;
      expect(started_.contains(spec_of(notice.sequence).first_sibling()) ||
                 spec_of(notice.sequence).sibling == 0 ||
                 client_of(notice.sequence).stream.phase() == stream_phase::ended,
             "a choice has started before the first of its prompt");
      started_.insert(notice.sequence);
      expect(split_.contains(notice.sequence) ||
                 client_of(notice.sequence).context.content.window.is_set() ||
                 notice.cached_tokens <= tenants_prefix(notice.sequence),
             "a prompt was found that only another tenant has sent");
      tell(client_of(notice.sequence),
           [this, notice](stream_state& stream) { return stream.start(notice, now_); });
    }
    for (const step_plan& plan : effects.plans) {
      to_worker_.emplace_back([this, plan] { submit(plan); });
    }
    for (const claim_failure& culprit : effects.culprits) {
      tell(client_of(culprit.sequence),
           [culprit](stream_state& stream) { return stream.fail(culprit.cause); });
    }
    if (effects.has_let_go) {
      to_worker_.emplace_back([this] { replace_worker(); });
    }
  }

  /// The most of a prompt that any other sequence with its salt and key could have computed.
  int tenants_prefix(sequence_id id) {
    const sequence_spec& own = client_of(id).sequences[id.choice];
    std::ptrdiff_t longest = own.scope.unowned_tokens;
    for (const simulated_client& one : clients_) {
      for (const sequence_spec& other : one.sequences) {
        if (other.id != id && other.scope.salt == own.scope.salt &&
            other.scope.owner == own.scope.owner) {
          const auto [own_end, end] = std::ranges::mismatch(own.tokens, other.tokens);
          const bool may_go_on = end == other.tokens.end();
          longest =
              std::max(longest, (may_go_on ? own.tokens.end() : own_end) - own.tokens.begin());
        }
      }
    }
    return static_cast<int>(longest);
  }

  void order_from_cache(cache_order order) {
    if (bug_ == planted_bug::block_never_returned && !order.releases.empty() &&
        !order.releases.back().will_resume && !std::exchange(leaked_, true)) {
      order.releases.pop_back();
    }
    for (claim_request& request : order.claims) {
      if (bug_ == planted_bug::salt_ignored) {
        request.scope.salt.clear();
      }
      report_->resumed_scorings += request.logit_rows > 1 && started_.contains(request.sequence);
    }
    std::map<sequence_id, bool> is_stale;
    for (context_commit& kept : order.commits) {
      const auto latest =
          command({.verb = context_verb::show, .id = kept.label.id}).snapshot.revision;
      is_stale[kept.sequence] = latest != kept.revision;
      kept.revision = bug_ == planted_bug::revision_ignored ? latest : kept.revision;
    }
    expect(scenario_.use != model_use::whole_inputs || order.seals.empty(),
           "a whole input fed the cache");
    order.loses_kv &= bug_ != planted_bug::loss_untold;
    audit_.note(order);
    parts_.note(order);
    if (bug_ == planted_bug::part_left_late && order.releases.empty() && order.commits.empty()) {
      std::erase_if(order.seals, [](const seal_notice& one) { return one.new_tokens.empty(); });
    }
    report_->bequests += static_cast<int>(order.bequests.size());
    const bool lacked_kv = cache_.contexts().lacks_kv("two");
    const cache_effects effects = cache_.carry_out(order);
    report_->refilled_contexts +=
        lacked_kv && order.commits.empty() && !cache_.contexts().lacks_kv("two");
    for (const commit_result& result : effects.news.commits) {
      const bool is_done = result.failure.message.empty();
      expect(!is_done || !is_stale[result.sequence], "an append was lost");
      report_->commits += static_cast<int>(is_done);
      report_->wrapped_commits += static_cast<int>(
          is_done && client_of(result.sequence).context.content.window.dropped > 0);
    }
    carry_out(effects);
  }

  void finish_transfers(const transfer_report& done) {
    to_cache_.emplace_back([this, done] {
      audit_.note(done);
      carry_out(cache_.finish_transfers(done));
    });
  }

  void carry_out(cache_effects effects) {
    audit_.note(effects);
    const int unexplained = cache_.used_blocks() - audit_.held_blocks();
    expect(unexplained >= 0 && unexplained <= cache_.contexts().pinned_blocks(),
           "a block has other holders than it should");
    check_parts(effects);
    tiers_.submit(effects.transfers);
    peer_.submit(effects.transfers);
    cache_news& news = effects.news;
    news.has_more_room &= bug_ != planted_bug::room_untold;
    for (block_grant& grant : news.grants) {
      grant.blocks.back() -= bug_ == planted_bug::block_leased_twice ? grant.blocks.back() % 2 : 0;
    }
    report_->deferrals += static_cast<int>(news.deferrals.size());
    for (claim_ready& ready : news.ready) {
      if (bug_ == planted_bug::window_moved && ready.ring.window.dropped > 0) {
        ++ready.ring.window.dropped;
      }
      check_context_is_found(ready);
      note_split(ready);
      report_->loaded_tokens += ready.loaded_tokens;
      report_->copies += static_cast<int>(ready.copies.size());
    }
    if (!news.empty()) {
      to_scheduler([this, news] { hear(news); });
    }
  }

  void check_parts(const cache_effects& effects) {
    parts_.note(effects.news);
    if (!scenario_.slides()) {
      return;
    }
    const std::set<block_id> moving = audit_.moving_blocks();
    expect(cache_.used_parts() >= parts_.least_parts(moving) &&
               cache_.used_parts() <= parts_.most_parts(moving) + cache_.contexts().pinned_blocks(),
           "a sliding part has other holders than it should");
    report_->reaches += static_cast<int>(effects.news.reaches.size());
    for (const claim_ready& ready : effects.news.ready) {
      report_->bare_hits +=
          ready.cached_tokens > scenario_.limits.groups.reach + 2 * scenario::block_tokens;
    }
    if (!effects.news.is_answer) {
      report_->later_rounds += static_cast<int>(
          settings_.has_tiers ? effects.transfers.loads.size() : effects.transfers.prefills.size());
    }
  }

  void note_split(const claim_ready& ready) {
    if (ready.split_tokens > 0) {
      const sequence_id id = ready.sequence;
      expect(
          client_of(id).sequences[id.choice].split != split_choice::never && !started_.contains(id),
          "a sequence was sent away that had opted out, or had begun here");
      split_.insert(id);
      report_->split_tokens += ready.split_tokens;
    }
  }

  void check_context_is_found(const claim_ready& ready) {
    const simulated_client& one = client_of(ready.sequence);
    const context_snapshot now =
        cache_.command({.verb = context_verb::show, .id = one.sequences[0].context}).reply.snapshot;
    expect(now.revision != one.context.revision || ready.cached_tokens >= now.kv_tokens ||
               spec_of(ready.sequence).unscored_rows > 0,
           "a context has lost KV");
  }

  void hear(const cache_news& news) {
    scheduler_.hear(news);
    for (const claim_failure& failure : news.failures) {
      tell(client_of(failure.sequence),
           [failure](stream_state& stream) { return stream.fail(failure.cause); });
    }
    for (const commit_result& result : news.commits) {
      if (bug_ != planted_bug::commit_untold) {
        tell(client_of(result.sequence),
             [result](stream_state& stream) { return stream.finish_commit(result.failure); });
      }
    }
  }

  void submit(step_plan plan) {
    for (plan_entry& entry : plan.entries) {
      expect(scenario_.use != model_use::whole_inputs ||
                 (entry.first_position == 0 && entry.logit_rows == 1),
             "an input was not one run");
      if (bug_ == planted_bug::scored_row_skipped && entry.logit_rows > 2) {
        --entry.logit_rows;
      }
    }
    for (slot_start& start : plan.starts) {
      if (start.sequence.beams > 0) {
        start.sequence.sampling.seed = 0;  // Unlike a real model's, its alternatives depend on it.
      }
      if (bug_ == planted_bug::prompt_length_lost) {
        start.sequence.prompt_length = static_cast<int>(start.sequence.tokens.size());
      } else if (bug_ == planted_bug::copy_forgotten) {
        start.copies.clear();
      } else if (bug_ == planted_bug::guide_lost) {
        start.sequence.guide = {};
      }
    }
    for (const slot_start& start : plan.starts) {
      tenants_[start.slot.index] = start.sequence.id;
    }
    for (const plan_entry& entry : plan.entries) {
      const sequence_spec& spec = spec_of(tenants_.at(entry.slot.index));
      if (is_harmful(spec) && entry.first_position + entry.token_count > spec.prompt_length + 2) {
        lose_worker({"crashed"});
      }
    }
    runner_.submit(plan);
    watch_steps();
  }

  void watch_steps() {
    while (runner_.should_collect()) {
      announce(runner_.collect());
    }
    if (runner_.has_open_steps() && !std::exchange(check_is_due_, true)) {
      to_worker_.emplace_back([this] {
        check_is_due_ = false;
        watch_steps();
      });
    }
  }

  void announce(step_outcome done) {
    expect(done.result.computed_tokens <= scenario_.limits.max_step_tokens, "a step is too large");
    expect(done.result.failure.empty() || model_.has_failed(), "a step failed for no reason");
    done.result.elapsed = std::chrono::milliseconds(below(3) == 0 ? 300 : 1);
    for (auto chosen = done.result.tokens.begin(); const auto& [slot, report] : done.reports) {
      const draft_verdict& verdict = report.draft;
      report_->draft_tokens += verdict.checked_tokens;
      (verdict.is_predicted ? report_->predicted_tokens : report_->accepted_tokens) +=
          verdict.is_accepted;
      if (bug_ == planted_bug::rejected_guess_kept && verdict.checked_tokens > 0 &&
          !verdict.is_accepted) {
        chosen->token = hashing_model::first_letter;
      }
      chosen += report.scores.empty() ? 1 : 0;
    }
    to_scheduler([this, result = done.result] { finish_step(result); });
    for (const auto& entry : done.reports) {
      tell(client_of(entry.report.sequence), [this, report = entry.report](stream_state& stream) {
        return stream.add_token(report, now_);
      });
    }
  }

  void finish_step(const step_result& result) {
    for (const sequence_id id : result.failed) {
      if (bug_ != planted_bug::failure_untold && !scenario_.replaces_workers) {
        tell(client_of(id),
             [](stream_state& stream) { return stream.fail({error_kind::internal}); });
      }
    }
    scheduler_.finish_step(result);
  }

  scenario scenario_;
  planted_bug bug_ = scenario_.bug;
  scheduler scheduler_{scenario_.limits};
  cache_settings settings_ = scenario_.draw_cache();
  cache_manager cache_{settings_};
  block_audit audit_;
  part_audit parts_{settings_};
  async_model model_{scenario_.limits.blocks, scenario::block_tokens, scenario_.draw_script()};
  simulated_draft_model draft_model_{
      {.rows = scenario_.speculation.uses_head() ? scenario_.limits.max_step_tokens : 40,
       .length = scenario::max_model_len,
       .blocks = scenario_.limits.blocks,
       .block_tokens = scenario::block_tokens,
       .is_head = scenario_.speculation.uses_head()},
      model_};
  step_runner runner_{model_, scenario_.limits.max_running, [this] { return now_; }, &letters()};
  simulated_tiers tiers_{model_, scenario_.draw_seed(), bug_,
                         [this](const transfer_report& done) { finish_transfers(done); }};
  simulated_peer peer_{model_, scenario_.draw_seed(), bug_,
                       [this](const transfer_report& done) { finish_transfers(done); }};
  std::set<sequence_id> started_;
  std::set<sequence_id> split_;
  std::map<int, sequence_id> tenants_;  ///< By slot.
  bool check_is_due_ = false;
  bool is_worker_lost_ = false;
  int kills_ = 0;
  std::deque<simulated_client> clients_;
  simulated_requests requests_{scenario_, clients_,
                               [this](const context_command& wish) { return command(wish); }};
  mailbox to_scheduler_;
  mailbox to_cache_;
  mailbox to_worker_;
  mailbox supervisor_;
  mailbox urgent_;  ///< To the worker too, but in no order with its other messages.
  time_point now_;
  bool leaked_ = false;
  simulation_report* report_ = nullptr;
};

}  // namespace

simulation_report simulate(std::uint64_t seed, planted_bug bug, model_use use, draft_method drafts,
                           worker_fate fate) {
  simulation_report report;
  try {
    simulation(scenario(seed, bug, use, drafts, fate)).run(report);
  } catch (const std::runtime_error& violation) {
    report.violation = violation.what();
  }
  return report;
}

}  // namespace troupe::test
