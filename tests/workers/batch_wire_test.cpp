#include "workers/batch_wire.hpp"

#include <numeric>

#include "tests/support/catch.hpp"

using namespace troupe;

namespace {

template <class Range>
auto copy_of(const Range& range) {
  return std::vector(range.begin(), range.end());
}

struct crossing {
  batch_sender sender;
  batch_receiver receiver;
  std::size_t last_bytes = 0;

  const batch& pass(const batch& step) {
    wire_writer message;
    sender.write(step, message);
    last_bytes = message.bytes().size();
    wire_reader arrived(copy_of(message.bytes()));
    return receiver.read(arrived);
  }
};

}  // namespace

TEST_CASE("a batch arrives with all that it points to") {
  const std::vector<token_id> tokens{5, 6, 7};
  const std::vector<block_id> blocks{9, 2};
  const std::vector<float> numbers{0.5F, 1.5F};
  const std::vector<std::uint32_t> mask{0xF0};
  const sampling_params first{.logit_bias = {{3, 2}}, .top_k = 4};
  const sampling_params second{.seed = 8};
  batch step{.copies = {{1, 2}}, .features = {{1, 1, numbers}}, .agreed_round = step_round{7}};
  step.add_run(tokens, 16, blocks, {.keep = 4, .recent = 40}, 3);
  step.outputs = {{.row = 0, .params = &first, .given_token = 6},
                  {.row = 1, .params = &first},
                  {.row = 2, .params = &second, .mask = mask, .slot = 5, .generation = 11}};

  crossing link;
  const batch& found = link.pass(step);
  CHECK(found.tokens == tokens);
  CHECK(found.positions == step.positions);
  CHECK(found.copies.at(0).to == 2);
  CHECK(found.round().rows == 7);
  CHECK(copy_of(found.features.at(0).numbers) == numbers);
  CHECK(copy_of(found.runs.at(0).blocks) == blocks);
  CHECK(found.runs[0].window.recent == 40);
  CHECK(found.runs[0].adapter == 3);
  CHECK(found.outputs.at(0).given_token == 6);
  CHECK(found.outputs.at(1).params->logit_bias.at(0).token == 3);
  CHECK(found.outputs.at(2).params->seed == 8);
  CHECK(found.outputs[2].generation == 11);
  CHECK(copy_of(found.outputs[2].mask) == mask);
}

TEST_CASE("the tokens that penalties read cross once, unless they change") {
  const sampling_params params{.penalty = {.repetition = 2}};
  std::vector<token_id> tokens(10'000);
  std::iota(tokens.begin(), tokens.end(), 0);
  crossing link;
  const auto arrives = [&] {
    const batch step{.outputs = {{.params = &params, .earlier_tokens = tokens}}};
    return copy_of(link.pass(step).outputs.at(0).earlier_tokens) == tokens;
  };
  CHECK(arrives());
  tokens.push_back(1);
  CHECK(arrives());
  CHECK(link.last_bytes < 1000);
  // A draft is rejected.
  tokens.resize(tokens.size() - 20);
  tokens.back() = 2;
  CHECK(arrives());
  CHECK(link.last_bytes < 1000);
  // The slot has another sequence.
  tokens.front() = 3;
  CHECK(arrives());
}
