// The checkpoints and the drafts come from tests/reference/make_head_cases.py.

#include <array>
#include <cmath>
#include <future>
#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "cli/command_line.hpp"
#include "cli/model_loader.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace troupe;
using namespace troupe::test;
using words = std::vector<std::string>;
using tokens = std::vector<token_id>;
using origin = state_source::origin;

namespace {

constexpr int alternatives = 5;
constexpr std::array<block_id, 5> blocks = {7, 2, 5, 3, 9};
constexpr std::array<block_id, 1> other_blocks = {0};

std::string fixture(const std::string& name) {
  return "tests/fixtures/heads/" + name;
}

json recorded(const std::string& key) {
  return read_json_object(fixture("drafts.json")).at(key);
}

loaded_model load(const std::string& target, const json& speculation, words flags = {}) {
  flags.insert(flags.begin(), {"serve", fixture(target), "--device=cpu", "--dtype=float32",
                               "--threads=2", "--max-num-seqs=4", "--kv-cache-memory-bytes=1M",
                               "--speculative-config", speculation.dump()});
  return load_model_here(std::get<serve_options>(parse_command_line(flags)));
}

std::string refusal_of(const std::string& target, const json& speculation, words flags = {}) {
  return error_of([&] { load(target, speculation, flags); });
}

/// A copy of a fixture, with `patch` laid over one of its JSON files.
std::string altered(const scratch_folder& folder, const std::string& name, const char* file,
                    const char* patch) {
  std::filesystem::copy(
      fixture(name), folder.path(),
      std::filesystem::copy_options::overwrite_existing | std::filesystem::copy_options::recursive);
  json contents = read_json_object(folder.path() / file);
  contents.merge_patch(json::parse(patch));
  folder.write(file, contents.dump());
  return folder.path().string();
}

void add_output(batch& step, int slot) {
  static const sampling_params greedy{.temperature = 0, .top_logprobs = alternatives};
  step.outputs.push_back({.row = step.rows() - 1, .params = &greedy, .slot = slot});
}

std::vector<sampled_token> run_target(const model_replica& replica, const batch& step) {
  std::vector<std::future<std::vector<sampled_token>>> ranks;
  ranks.reserve(replica.ranks.size());
  for (const auto& rank : replica.ranks) {
    ranks.push_back(std::async(std::launch::async, [&step, model = rank.get()] {
      model->submit(step);
      return model->collect();
    }));
  }
  return ranks.front().get();
}

struct outcome {
  sampled_token first;  ///< The target's.
  std::vector<sampled_token> draft;
};

/// The prompt comes in two chunks, of which the first has no output, and the second follows
/// another sequence. The head's batches change their order.
outcome draft_after_prompt(const model_replica& replica) {
  constexpr int border = 35;
  auto sequence = recorded("prompt").get<tokens>();
  const int length = static_cast<int>(sequence.size());
  const tokens other = {4, 5, 6};
  const auto run_head = [&](const batch& step, origin from, const std::vector<row_range>& rows) {
    return replica.draft ? replica.draft->run(step, {from, rows}) : std::vector<sampled_token>(2);
  };

  batch step;
  step.add_run(std::span(sequence).first(border), 0, blocks);
  run_target(replica, step);
  step.clear();
  step.add_run(std::span(sequence).subspan(1, border), 0, blocks);
  run_head(step, origin::target_rows, {{0, border}});

  step.clear();
  step.add_run(other, 0, other_blocks);
  add_output(step, 1);
  step.add_run(std::span(sequence).subspan(border), border, blocks);
  add_output(step, 0);
  outcome result{run_target(replica, step).back()};
  sequence.push_back(result.first.token);

  step.clear();
  step.add_run(std::span(sequence).subspan(border + 1), border, blocks);
  add_output(step, 0);
  step.add_run(other, 0, other_blocks);
  add_output(step, 1);
  result.draft.push_back(run_head(step, origin::target_rows, {{3, length - border}, {0, 3}})[0]);

  step.clear();
  step.add_run(std::span(other).first(1), 3, other_blocks);
  add_output(step, 1);
  step.add_run({&result.draft.back().token, 1}, length, blocks);
  add_output(step, 0);
  result.draft.push_back(run_head(step, origin::own_outputs, {{1, 1}, {0, 1}})[1]);

  step.clear();
  step.add_run({&result.draft.back().token, 1}, length + 1, blocks);
  add_output(step, 0);
  result.draft.push_back(run_head(step, origin::own_outputs, {{1, 1}})[0]);
  return result;
}

void check_draft(const outcome& found, const json& expected) {
  CHECK(found.first.token == expected.at("first_token").get<int>());
  for (std::size_t depth = 0; depth < found.draft.size(); ++depth) {
    const auto ids = expected.at("top_ids").at(depth).get<tokens>();
    const auto logprobs = expected.at("top_logprobs").at(depth).get<std::vector<float>>();
    const sampled_token& guess = found.draft[depth];
    CAPTURE(depth);
    CHECK(guess.token == ids.front());
    REQUIRE(guess.top.size() == ids.size());
    for (std::size_t place = 0; place < ids.size(); ++place) {
      CHECK(guess.top[place].token == ids[place]);
      CHECK(std::abs(guess.top[place].logprob - logprobs[place]) < 5e-4F);
    }
  }
}

void check_head(const std::string& target, const json& speculation, const std::string& name,
                draft_method method) {
  for (const words& layout : {words{}, words{"-dp=2"}, words{"-tp=2"},
                              words{"-tp=2", "--enable-dbo", "--dbo-prefill-token-threshold=8"}}) {
    CAPTURE(name, layout);
    const loaded_model loaded = load(target, speculation, layout);
    CHECK(loaded.limits.speculation.method == method);
    const model_replica& replica = loaded.model.replicas.back();
    REQUIRE(replica.draft != nullptr);
    CHECK(replica.draft->limits().is_head);
    CHECK(replica.draft->limits().rows == loaded.limits.max_step_tokens);
    const outcome found = draft_after_prompt(replica);
    check_draft(found, recorded(name));
    const loaded_model plain = load(target, {{"method", "none"}}, layout);
    CHECK((draft_after_prompt(plain.model.replicas.back()).first == found.first));
  }
}

}  // namespace

TEST_CASE("a prediction layer gives the reference's drafts, and its target keeps its bits") {
  check_head("deepseek", {{"method", "mtp"}}, "deepseek", draft_method::mtp);
}

TEST_CASE("EAGLE-3 heads of both layouts give the reference's drafts") {
  for (const char* name : {"eagle3", "speculators"}) {
    check_head("llama", {{"model", fixture(name)}}, name, draft_method::eagle3);
  }
}

TEST_CASE("a model that drafts for itself guesses its own tokens, also from a copied block") {
  const loaded_model loaded = load("llama", {{"model", fixture("llama")}});
  CHECK(loaded.limits.speculation.method == draft_method::draft_model);
  const model_replica& replica = loaded.model.replicas.front();
  const draft_model_limits limits = replica.draft->limits();
  CHECK_FALSE(limits.is_head);
  CHECK(limits.blocks == loaded.limits.blocks);
  // The two have KV of one size, and share the budget.
  CHECK(limits.blocks == load("llama", json::object()).limits.blocks / 2);

  const tokens prompt = {1, 2, 3, 4};
  batch step;
  step.add_run(prompt, 0, other_blocks);
  add_output(step, 0);
  const std::vector<sampled_token> wanted = run_target(replica, step);
  CHECK((replica.draft->run(step, {}) == wanted));

  step.clear();
  step.copies.push_back({.from = other_blocks.front(), .to = blocks.front()});
  CHECK(replica.draft->run(step, {}).empty());
  step.clear();
  step.add_run(std::span(prompt).last(1), 3, blocks);
  add_output(step, 0);
  CHECK((replica.draft->run(step, {}) == wanted));
}

TEST_CASE("lookup is the default, except for a model that pools") {
  const loaded_model usual = load("llama", {{"num_speculative_tokens", 3}, {"adaptive", false}});
  CHECK(usual.limits.speculation.method == draft_method::ngram);
  CHECK(usual.limits.speculation.most_tokens == 3);
  CHECK_FALSE(usual.limits.speculation.is_adaptive);
  CHECK(usual.model.replicas.front().draft == nullptr);
  const words pools = {"--convert=embed"};
  CHECK_FALSE(load("llama", json::object(), pools).limits.speculation.is_on());
  CHECK_THAT(refusal_of("llama", {{"method", "ngram"}}, pools), mentions("this one pools"));
}

TEST_CASE("a draft model with another vocabulary is refused") {
  const scratch_folder folder;
  const std::string swapped =
      altered(folder, "llama", "tokenizer.json", R"({"model": {"vocab": {"a": 98, "b": 97}}})");
  CHECK_THAT(refusal_of("llama", {{"model", swapped}}),
             mentions("vocabulary") && mentions("token 97 is 'b'"));
}

TEST_CASE("a head for another model is refused with the reason") {
  const auto refusal_with = [](const std::string& name, const char* patch) {
    const scratch_folder folder;
    return refusal_of("llama", {{"model", altered(folder, name, "config.json", patch)}});
  };
  CHECK_THAT(refusal_with("eagle3", R"({"hidden_size": 64})"),
             mentions("hidden_size is 64, but the target's is 32"));
  CHECK_THAT(refusal_with("eagle3", R"({"vocab_size": 300})"), mentions("vocab_size is 300"));
  CHECK_THAT(refusal_with("eagle3", R"({"draft_vocab_size": 99})"), mentions("d2t"));
  CHECK_THAT(refusal_with("speculators", R"({"eagle_aux_hidden_state_layer_ids": [2, 16, 29]})"),
             mentions("layer 29, but the target has 8"));
  CHECK_THAT(refusal_with("speculators", R"({"eagle_aux_hidden_state_layer_ids": [2, 3]})"),
             mentions("fc.weight"));
  CHECK_THAT(refusal_with("deepseek", "{}"), mentions("num_hidden_layers is 2"));
  CHECK_THAT(refusal_of("deepseek", {{"model", fixture("eagle3")}}), mentions("has 2 layers"));
  CHECK_THAT(refusal_of("llama", {{"method", "mtp"}}), mentions("model.layers.8.eh_proj.weight"));
}
