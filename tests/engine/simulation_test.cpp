#include "tests/engine/simulation.hpp"

#include <array>
#include <cstdlib>

#include "tests/support/catch.hpp"

using namespace troupe::test;
using troupe::draft_method;

namespace {

int wanted_seeds() {
  const char* wanted = std::getenv("TROUPE_SIMULATION_SEEDS");
  return wanted != nullptr ? std::stoi(wanted) : 300;
}

}  // namespace

TEST_CASE("under random faults no answer changes, no block is lost and every stream ends once") {
  const int seeds = wanted_seeds();
  simulation_report total;
  for (int seed = 0; seed < seeds; ++seed) {
    const simulation_report report = simulate(seed);
    CAPTURE(seed, report.violation);
    REQUIRE(report.violation.empty());
    total.finished_streams += report.finished_streams;
    total.preemptions += report.preemptions;
    total.cached_tokens += report.cached_tokens;
    total.loaded_tokens += report.loaded_tokens;
    total.split_tokens += report.split_tokens;
    total.lent_blocks += report.lent_blocks;
    total.commits += report.commits;
    total.wrapped_commits += report.wrapped_commits;
    total.copies += report.copies;
    total.deferrals += report.deferrals;
    total.bequests += report.bequests;
    total.beam_answers += report.beam_answers;
    total.scored_rows += report.scored_rows;
    total.resumed_scorings += report.resumed_scorings;
    total.pending_tokens += report.pending_tokens;
    total.masked_tokens += report.masked_tokens;
    total.failed_streams += report.failed_streams;
  }
  CHECK(total.finished_streams > 4 * seeds);
  CHECK(total.preemptions > seeds / 2);
  CHECK(total.cached_tokens > 50 * seeds);
  CHECK(total.loaded_tokens > 5 * seeds);
  CHECK(total.split_tokens > 20 * seeds);
  CHECK(total.lent_blocks > seeds);
  CHECK(total.commits > seeds / 2);
  CHECK(total.wrapped_commits > seeds / 20);
  CHECK(total.copies > seeds);
  CHECK(total.deferrals > seeds / 4);
  CHECK(total.bequests > seeds / 4);
  CHECK(total.beam_answers > seeds);
  CHECK(total.scored_rows > 50 * seeds);
  CHECK(total.resumed_scorings > seeds / 4);
  CHECK(total.pending_tokens > 50 * seeds);
  CHECK(total.masked_tokens > seeds / 4);
  CHECK(total.failed_streams > seeds / 4);
}

TEST_CASE("the same holds where sliding layers give back what lies behind their window") {
  const int seeds = wanted_seeds() / 3;
  simulation_report total;
  for (int seed = 0; seed < seeds; ++seed) {
    const simulation_report report =
        simulate(seed, planted_bug::none, model_use::generating_with_sliding_layers);
    CAPTURE(seed, report.violation);
    REQUIRE(report.violation.empty());
    for (const auto count : {&simulation_report::preemptions, &simulation_report::commits,
                             &simulation_report::wrapped_commits, &simulation_report::beam_answers,
                             &simulation_report::split_tokens, &simulation_report::reaches,
                             &simulation_report::bare_hits, &simulation_report::later_rounds}) {
      total.*count += report.*count;
    }
  }
  CHECK(total.preemptions > seeds / 2);
  CHECK(total.commits > seeds / 4);
  CHECK(total.wrapped_commits > seeds / 40);
  CHECK(total.beam_answers > seeds);
  CHECK(total.split_tokens > 20 * seeds);
  CHECK(total.reaches > seeds);
  CHECK(total.bare_hits > seeds);
  CHECK(total.later_rounds > seeds / 20);
}

TEST_CASE("the same holds with drafts from each kind of proposer") {
  const int seeds = wanted_seeds() / 6;
  for (const draft_method drafts :
       {draft_method::ngram, draft_method::draft_model, draft_method::mtp}) {
    simulation_report total;
    for (int seed = 0; seed < seeds; ++seed) {
      const auto use =
          seed % 5 == 1 ? model_use::generating_with_sliding_layers : model_use::generating;
      const simulation_report report = simulate(seed, planted_bug::none, use, drafts);
      CAPTURE(drafts, seed, report.violation);
      REQUIRE(report.violation.empty());
      for (const auto count :
           {&simulation_report::preemptions, &simulation_report::draft_tokens,
            &simulation_report::accepted_tokens, &simulation_report::predicted_tokens}) {
        total.*count += report.*count;
      }
    }
    CAPTURE(drafts);
    CHECK(total.preemptions > seeds / 2);
    CHECK(total.accepted_tokens > (drafts == draft_method::ngram ? 10 : 50) * seeds);
    CHECK(total.predicted_tokens > 50 * seeds);
    CHECK(total.draft_tokens > total.accepted_tokens + total.predicted_tokens + 50 * seeds);
  }
}

TEST_CASE("the same holds for pooled inputs, of which only those in chunks use the cache") {
  constexpr int seeds = 40;
  for (const model_use use : {model_use::last_token_pooling, model_use::whole_inputs}) {
    simulation_report total;
    for (int seed = 0; seed < seeds; ++seed) {
      const simulation_report report = simulate(seed, planted_bug::none, use);
      CAPTURE(use, seed, report.violation);
      REQUIRE(report.violation.empty());
      total.finished_streams += report.finished_streams;
      total.cached_tokens += report.cached_tokens;
    }
    CHECK(total.finished_streams > 4 * seeds);
    CHECK((total.cached_tokens == 0) == (use == model_use::whole_inputs));
  }
}

TEST_CASE("the same holds while workers are replaced, and only a request that crashes them fails") {
  const int seeds = wanted_seeds() / 2;
  constexpr std::array uses = {model_use::generating, model_use::generating_with_sliding_layers,
                               model_use::generating, model_use::generating,
                               model_use::whole_inputs};
  constexpr std::array methods = {
      draft_method::none, draft_method::ngram, draft_method::none, draft_method::draft_model,
      draft_method::none, draft_method::mtp,   draft_method::none};
  simulation_report total;
  for (int seed = 0; seed < seeds; ++seed) {
    const model_use use = uses.at(seed / 4 % uses.size());
    const draft_method drafts =
        use == model_use::whole_inputs ? draft_method::none : methods.at(seed % methods.size());
    const simulation_report report =
        simulate(seed, planted_bug::none, use, drafts, worker_fate::replaced);
    CAPTURE(seed, report.violation);
    REQUIRE(report.violation.empty());
    for (const auto count : {&simulation_report::finished_streams, &simulation_report::lost_workers,
                             &simulation_report::failed_streams, &simulation_report::commits,
                             &simulation_report::refilled_contexts}) {
      total.*count += report.*count;
    }
  }
  CHECK(total.finished_streams > 4 * seeds);
  CHECK(total.lost_workers > 2 * seeds);
  CHECK(total.failed_streams > seeds / 4);
  CHECK(total.commits > seeds / 4);
  CHECK(total.refilled_contexts > 0);
}

TEST_CASE("the simulation finds planted bugs", "[variant]") {
  // A bug may break other invariants too, and those first.
  const auto is_found = [](planted_bug bug, std::string_view violation,
                           model_use use = model_use::generating,
                           draft_method drafts = draft_method::none,
                           worker_fate fate = worker_fate::kept) {
    for (int seed = 0; seed < 200; ++seed) {
      if (simulate(seed, bug, use, drafts, fate).violation.find(violation) != std::string::npos) {
        return true;
      }
    }
    return false;
  };
  CHECK(is_found(planted_bug::block_leased_twice, "an answer differs"));
  CHECK(is_found(planted_bug::block_never_returned, "a block was lost"));
  CHECK(is_found(planted_bug::credit_lost, "stream"));
  CHECK(is_found(planted_bug::credit_ignored, "piles up"));
  CHECK(is_found(planted_bug::prompt_length_lost, "an answer differs"));
  CHECK(is_found(planted_bug::failure_untold, "stream"));
  CHECK(is_found(planted_bug::copy_forgotten, "an answer differs"));
  CHECK(is_found(planted_bug::guide_lost, "an answer differs"));
  CHECK(is_found(planted_bug::salt_ignored, "another tenant"));
  CHECK(is_found(planted_bug::block_saved_late, "two contents"));
  CHECK(is_found(planted_bug::miss_taken_for_hit, "an answer differs"));
  CHECK(is_found(planted_bug::room_untold, "stream"));
  CHECK(is_found(planted_bug::commit_untold, "stream"));
  CHECK(is_found(planted_bug::revision_ignored, "an append was lost"));
  CHECK(is_found(planted_bug::window_moved, "an answer differs"));
  CHECK(is_found(planted_bug::scored_row_skipped, "a score differs"));
  CHECK(is_found(planted_bug::block_sent_after_report, "an open step"));
  CHECK(is_found(planted_bug::rejected_guess_kept, "an answer differs", model_use::generating,
                 draft_method::draft_model));
  CHECK(is_found(planted_bug::loss_untold, "an answer differs", model_use::generating,
                 draft_method::none, worker_fate::replaced));
  CHECK(is_found(planted_bug::lost_block_read, "two contents", model_use::generating,
                 draft_method::none, worker_fate::replaced));
  constexpr model_use sliding = model_use::generating_with_sliding_layers;
  CHECK(is_found(planted_bug::part_left_early, "an answer differs", sliding));
  CHECK(is_found(planted_bug::part_left_late, "a sliding part", sliding));
}
