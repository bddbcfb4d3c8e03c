#pragma once

#include <deque>
#include <optional>
#include <set>
#include <vector>

#include "base/error.hpp"
#include "base/layer_groups.hpp"
#include "base/worker_host.hpp"
#include "engine/cache_client.hpp"
#include "engine/sequence_table.hpp"
#include "engine/speculation/draft_governor.hpp"
#include "engine/speculation/settings.hpp"
#include "engine/step_composer.hpp"
#include "engine/step_pacer.hpp"
#include "engine/tenant_table.hpp"

namespace troupe {

struct scheduler_limits {
  int max_running = 0;     ///< The worker's slots; at most `max_step_tokens`.
  int max_unfinished = 0;  ///< Running and waiting together; see `admit`.
  int max_step_tokens = 0;
  int block_tokens = 0;
  int blocks = 0;  ///< Enough for any one sequence.
  work_model costs;
  /// Queues a step behind the running one however long that is. An accelerator would otherwise idle
  /// through each handover and while the host prepares the next step.
  bool always_plan_ahead = false;
  layer_groups groups;
  int page_count = 0;  ///< Only if `groups` slide. `blocks` then counts bare ones too.
  speculation_settings speculation;
  /// Whether a step that fails has lost the worker, and will be done again by the next.
  bool outlives_workers = false;

  int pages() const { return groups.slides() ? page_count : blocks; }
  int whole_blocks() const { return pages() / groups.count(); }

  /// Half of the cache, and never so much that the longest sequence would not fit beside them.
  int context_blocks(int max_length) const;
};

/// To be carried out in the order of the fields.
struct scheduler_effects {
  std::vector<slot_ref> released_slots;
  cache_order cache;
  std::vector<sequence_preempted> preempted;
  std::vector<sequence_started> started;
  std::vector<step_plan> plans;
  std::vector<claim_failure> culprits;  ///< They have ended, for bringing the worker down.
  bool has_let_go = false;              ///< Of a worker that was lost.
};

struct scheduler_load {
  int running = 0;
  int waiting = 0;
};

/// Decides which sequences run and what each step holds. Tell it an event, then call `advance`.
class scheduler {
public:
  explicit scheduler(const scheduler_limits& limits);

  /// Takes all of a request's sequences, or gives the reason for taking none. A full queue still
  /// takes them from an owner that lacks its due, up to twice its size.
  std::optional<error_info> admit(std::vector<sequence_spec> sequences);

  // These two ignore a sequence that has ended.
  void withdraw(sequence_id id);
  /// Gives whether the sequence was waiting for it. If not, there is no need to `advance`.
  bool extend(const credit& more);

  /// Ignores a search that has ended.
  void turn_beams(const beam_turn& turn);

  /// Comes with the withdrawal of its sequence, with no `advance` between.
  void commit(context_commit order) { cache_.commit(std::move(order)); }

  void hear(const cache_news& news);
  void finish_step(const step_result& result);

  /// Once its steps have come back, all sequences are paused, and the cache is emptied.
  /// The steps of a bystander, whom another replica's failure has hit, are not blamed.
  void lose_worker(worker_loss loss, bool is_bystander = false);
  /// Comes after `has_let_go`.
  void regain_worker() { outage_.reset(); }

  scheduler_effects advance();

  scheduler_load load() const;
  /// The part of the oldest open step's work that goes to prompts. Absent if nobody decodes in it.
  std::optional<double> prompt_share() const;

private:
  struct planned_run {
    sequence_id sequence;
    int token_count;  ///< Without a draft.
    int chosen_tokens;
    int scored_rows;
  };

  struct step_in_flight {
    int tokens;
    double decode_work;
    double prompt_work;
    std::vector<planned_run> runs;
    /// None is queued behind it: it has drafts, is expected to yield some, or tries a suspect.
    bool goes_alone = false;
  };

  struct outage {
    std::optional<worker_loss> loss;  ///< Until it has been dealt with.
    bool is_bystander = false;
    bool has_failed_step = false;
    std::set<sequence_id> interrupted;
  };

  bool has_places_for(const std::vector<sequence_spec>& sequences) const;
  void retire(sequence_id id);
  void bequeath_prompt(const sequence_spec& leaving);
  void take_blocks(const block_grant& grant);
  void take_token(const step_token& chosen);
  void note_computed(scheduled_sequence& sequence, int token_count);
  void seal(scheduled_sequence& sequence);
  bool lacks_block(const scheduled_sequence& sequence) const;
  int next_reach(const scheduled_sequence& sequence) const;
  bool lacks_parts(const scheduled_sequence& sequence) const;
  bool may_plan() const;
  void ask_cache();
  void ask_for_claims();
  void ask_for_claim(scheduled_sequence& sequence);
  void make_room(const scheduled_sequence& sequence, const standing& right, bool needs_blocks);
  const scheduled_sequence* reader_of_prompt(const scheduled_sequence& sequence) const;
  bool awaits_leader(const scheduled_sequence& sequence) const;
  scheduled_sequence* youngest_waiting_for_reader();
  scheduled_sequence* last_in_standing(bool needs_blocks);
  void preempt(scheduled_sequence& sequence);
  void vacate(scheduled_sequence& sequence);
  void ask_and_plan();
  bool plan_step();
  void add_entry(step_plan& plan, const step_share& share);
  std::uint64_t planned_steps() const { return done_steps_ + in_flight_.size(); }

  // In scheduler_beams.cpp.
  scheduled_sequence* find(sequence_id id) const;
  void restart_beam(scheduled_sequence& beam, bool keeps_blocks);
  bool awaits_beam_turn();

  // In scheduler_drafts.cpp.
  void take_offers(const std::vector<draft_offer>& offers);
  static void take_back_row(scheduled_sequence& sequence);
  double row_work(const scheduled_sequence& sequence) const;
  int draft_room(const scheduled_sequence& sequence) const;
  void add_drafts(step_composition& step) const;
  void prepare_next_drafts(const step_composition& step, step_plan& plan);

  // In scheduler_recovery.cpp.
  bool is_lost(const step_result& result) const;
  void note_interruption(const step_in_flight& step);
  void take_back_step();
  void wait_for_worker();
  void blame(scheduled_sequence& sequence, const outage& now);

  scheduler_limits limits_;
  sequence_table running_;
  sequence_table waiting_;
  tenant_table tenants_;
  bool is_draining_ = false;  ///< A sequence is to be displaced once no step is in flight.
  std::vector<int> free_slots_;
  std::uint64_t last_generation_ = 0;
  cache_client cache_;
  int questions_since_step_ = 0;
  step_pacer pacer_;
  draft_governor governor_{limits_.speculation.is_adaptive};
  std::deque<step_in_flight> in_flight_;
  std::uint64_t done_steps_ = 0;
  std::optional<outage> outage_;
  scheduler_effects effects_;
};

}  // namespace troupe
