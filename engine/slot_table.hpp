#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/batch.hpp"
#include "engine/guide.hpp"
#include "engine/speculation/proposer.hpp"
#include "engine/step_plan.hpp"

namespace troupe {

struct slot_report {
  int slot = 0;
  token_report report;
};

struct step_outcome {
  step_result result;
  std::vector<slot_report> reports;
};

/// Keeps each slot's tokens and block table, turns plans into batches, and takes their tokens in.
class slot_table {
public:
  /// Who is in a batch. Any of them may have left by the time that its tokens come.
  struct roster {
    struct run {
      slot_ref slot;
      row_range rows;
      int first_position = 0;
    };

    std::vector<run> runs;
    std::vector<slot_ref> outputs;
  };

  /// Only guided sequences need the `description`.
  slot_table(int slots, const served_model* description)
      : slots_(slots), description_(description) {}

  /// Leaves out the entries of sequences that have ended or been released since it was planned.
  /// Only the batch just before may still await `accept`. `into` is valid until the next call of
  /// any function here.
  roster fill_batch(step_plan plan, batch& into);

  /// For the latest batch, if its masks are late, once the one before it is accepted. Its outputs
  /// are then valid again, and its runs have no blocks.
  void add_masks(batch& into);

  /// Drops the tokens of sequences that have ended since the batch was filled, and those after a
  /// wrong guess.
  step_outcome accept(const roster& members, std::vector<sampled_token> tokens);

  /// For the batch that has just been accepted. They are valid until the next call.
  std::vector<draft_job> draft_jobs(const roster& members) const;

  /// Ends the sequences of a batch that has failed, and names those that had not ended yet.
  std::vector<sequence_id> evict(const roster& members);

  /// May overtake the plans that name the slot, the one that starts it included.
  void release(slot_ref slot);

  bool is_occupied(int slot) const {
    const auto& tenant = slots_[slot].tenant;
    return tenant && !tenant->has_ended;
  }

private:
  struct open_draft {
    std::vector<token_id> sequence;  ///< With the draft at its end.
    std::size_t known_tokens = 0;    ///< Those before the draft, which the next one keeps.
    int tokens = 0;
    int usable_tokens = 0;  ///< Those whose rows have their masks, and a token.
    int read_rows = 0;
    bool is_predicted = false;

    void begin(std::span<const token_id> known, const plan_entry& entry);
  };

  struct slot_tenant {
    std::uint64_t generation = 0;
    sequence_spec sequence;
    std::vector<block_id> blocks;
    int steps = 0;
    int pending_tokens = 0;  ///< Asked for, and not yet accepted.
    int last_output = 0;     ///< The latest one's place among its batch's outputs.
    int pending_scores = 0;  ///< They come before any token.
    window_ring ring;
    std::vector<block_id> window_table;  ///< For its latest run.
    std::optional<troupe::guide> guide;
    open_draft draft;         ///< Has no tokens unless an open step checks one.
    int wasted_outputs = 0;   ///< That are yet to come, after a wrong guess.
    bool has_chosen = false;  ///< A token, in this slot and since any spoiled row.
    bool has_ended = false;   ///< It stays until its release, for a head to read its last rows.
  };

  struct slot_state {
    std::optional<slot_tenant> tenant;
    std::uint64_t released_generation = 0;
  };

  /// Null if that tenant has left.
  slot_tenant* find(slot_ref slot);
  static void add_run(const plan_entry& entry, slot_tenant& tenant, batch& into);
  static int add_scored_rows(const plan_entry& entry, slot_tenant& tenant, batch& into);
  static void add_outputs(const plan_entry& entry, slot_tenant& tenant, batch& into);
  static void add_masks(slot_tenant& tenant, std::span<sample_request> outputs);
  static bool survives_draft(slot_tenant& tenant, std::span<const sampled_token> rows);
  static draft_verdict judge(slot_tenant& tenant, token_id chosen);
  void accept_score(int slot, sampled_token score, step_outcome& into);
  void accept_token(int slot, sampled_token token, step_outcome& into);

  std::vector<slot_state> slots_;
  const served_model* description_;
};

}  // namespace troupe
