#include <numeric>
#include <random>

#include "engine/speculation/draft_governor.hpp"
#include "engine/speculation/drafter.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

using tokens = std::vector<token_id>;

tokens counting(token_id first, int count) {
  tokens result(count);
  std::iota(result.begin(), result.end(), first);
  return result;
}

tokens joined(std::initializer_list<tokens> parts) {
  tokens result;
  for (const tokens& part : parts) {
    result.insert(result.end(), part.begin(), part.end());
  }
  return result;
}

struct effort {
  int steps = 0;
  int wasted_rows = 0;
};

/// What it takes to write `answer`, if each step checks what is offered at `least_chance`.
effort write(sequence_spec sequence, const tokens& answer, float least_chance = 0.1F) {
  drafter drafts({.method = draft_method::ngram}, nullptr, steady_clock::now);
  sequence.prompt_length = static_cast<int>(sequence.tokens.size());
  effort spent;
  std::vector<draft_token> draft;
  for (auto next = answer.begin(); next != answer.end(); ++spent.steps) {
    auto guess = draft.begin();
    for (; guess != draft.end() && guess->token == *next; ++guess) {
      sequence.tokens.push_back(*next++);
    }
    sequence.tokens.push_back(*next++);
    spent.wasted_rows += static_cast<int>(draft.end() - guess);
    const draft_job job{.slot = {0, 1},
                        .sequence = &sequence,
                        .most_tokens = static_cast<int>(answer.end() - next) - 1};
    const auto offers = drafts.propose({job}, {.terms = {least_chance}});
    draft = offers.empty() ? std::vector<draft_token>{} : offers.front().tokens;
  }
  return spent;
}

TEST_CASE("a prediction is followed on both sides of an insertion, a deletion and a change") {
  const tokens before = counting(100, 100);
  const tokens after = counting(200, 100);
  const sequence_spec request{.tokens = {1},
                              .prediction = joined({before, counting(500, 30), after})};
  const int unchanged = write(request, request.prediction).steps;
  CHECK(unchanged <= 12);
  CHECK(write(request, joined({before, after})).steps <= unchanged + 3);
  CHECK(write(request, joined({before, {7, 8, 9}, after})).steps <= unchanged + 6);
  CHECK(write(request, joined({{7, 8}, before, {7, 8}, counting(500, 30), after})).steps <=
        unchanged + 7);
}

TEST_CASE("a prediction is found again far away, and its repetitions do not lead astray") {
  CHECK(write({.tokens = {1}, .prediction = counting(100, 9000)},
              joined({counting(100, 50), counting(8000, 50)}))
            .steps <= 14);
  tokens lines;
  for (token_id line = 0; line < 20; ++line) {
    lines = joined({lines, counting(100, 20), {line}});
  }
  CHECK(write({.tokens = {99}, .prediction = lines}, lines).wasted_rows == 0);
}

TEST_CASE("lookup copies from the prompt and repeats the answer's end") {
  CHECK(write({.tokens = counting(100, 500)}, counting(300, 100)).steps <= 12);
  CHECK(write({.tokens = {1}}, tokens(100, 5)).steps <= 12);
  CHECK(write({.tokens = counting(100, 500)}, counting(1000, 100)).wasted_rows == 0);
}

TEST_CASE("guesses that keep failing are no longer offered") {
  std::mt19937 random(1);
  const auto noise = [&](int count) {
    tokens result(count);
    std::ranges::generate(result, [&] { return static_cast<token_id>(random() % 16); });
    return result;
  };
  // Nearly every token has a match, of which one in 16 goes on alike.
  const sequence_spec request{.tokens = noise(2000), .prediction = noise(2000)};
  const tokens beginning = noise(1000);
  const int while_learning = write(request, beginning, 0.3F).wasted_rows;
  CHECK(while_learning < 100);
  CHECK(write(request, joined({beginning, noise(1000)}), 0.3F).wasted_rows - while_learning < 60);
}

/// 10 ms for reading the weights, which hides up to 20 rows.
draft_governor governor_of_device() {
  draft_governor governor(/*is_adaptive=*/true);
  for (const int work : {1, 4, 20, 64, 256}) {
    governor.observe(work, std::chrono::microseconds(500 * std::max(work, 20)));
  }
  return governor;
}

std::vector<draft_token> draft_at(float rate) {
  std::vector<draft_token> draft;
  for (float chance = rate; draft.size() < max_draft_tokens; chance *= rate) {
    draft.push_back({0, chance});
  }
  return draft;
}

TEST_CASE("drafts fill the rows that are free, and vanish once rows cost their share") {
  const draft_governor governor = governor_of_device();
  const auto good = draft_at(0.9F);
  const auto poor = draft_at(0.3F);
  const auto granted = [&](int streams) {
    std::array<draft_bid, 2> bids{{{good}, {poor}}};
    governor.grant(bids, {streams, static_cast<double>(streams)}, max_step_draft_tokens);
    return std::pair(bids[0].granted_tokens, bids[1].granted_tokens);
  };
  CHECK(granted(2) == std::pair(17, 1));
  CHECK(granted(16) == std::pair(4, 0));
  CHECK(granted(64) == std::pair(0, 0));
  CHECK(governor.terms_for({1, 1}).least_chance < 0.1F);
  CHECK(governor.terms_for({64, 64}).least_chance > 0.99F);
}

TEST_CASE("a size of step that was slow once does not bar the larger ones") {
  draft_governor governor = governor_of_device();
  governor.observe(2, std::chrono::seconds(1));
  const auto good = draft_at(0.9F);
  draft_bid bid{good};
  CHECK(governor.grant({&bid, 1}, {1, 1}, max_step_draft_tokens) == 19);
}

}  // namespace
}  // namespace troupe::test
