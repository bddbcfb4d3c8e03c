#include <atomic>
#include <set>

#include "engine/adapter_registry.hpp"
#include "tests/actors/replica_fixture.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace troupe;
using namespace troupe::test;

namespace {

struct adapter_tally {
  std::atomic<int> loaded = 0;  ///< On all ranks together.
  std::atomic<int> adapted_runs = 0;
  std::atomic<int> broken_rules = 0;
  std::atomic<int> full_rank = -1;  ///< It refuses to load.
};

class adapted_model final : public async_model {
public:
  adapted_model(adapter_tally& tally, int rank)
      : async_model(limits.blocks, limits.block_tokens, {.least_looks = 20, .most_looks = 20}),
        tally_(tally),
        rank_(rank) {}

  void submit(const batch& step) override {
    std::set<adapter_slot>& named = named_.emplace_back();
    for (const batch_run& run : step.runs) {
      if (run.adapter != no_adapter) {
        named.insert(run.adapter);
        ++tally_.adapted_runs;
        require(filled_.contains(run.adapter));
      }
    }
    async_model::submit(step);
  }

  std::vector<sampled_token> collect() override {
    named_.pop_front();
    return async_model::collect();
  }

  void load_adapter(adapter_slot slot, const adapter_weights& /*weights*/) override {
    if (tally_.full_rank == rank_) {
      throw error(failure_text);
    }
    require(filled_.insert(slot).second);
    ++tally_.loaded;
  }

  void unload_adapter(adapter_slot slot) override {
    require(filled_.erase(slot) == 1);
    require(std::ranges::none_of(named_, [&](const auto& named) { return named.contains(slot); }));
    --tally_.loaded;
  }

private:
  void require(bool holds) { tally_.broken_rules += static_cast<int>(!holds); }

  adapter_tally& tally_;
  int rank_;
  std::set<adapter_slot> filled_;
  std::deque<std::set<adapter_slot>> named_;  ///< By each open step.
};

/// Two replicas of two ranks, whose clients may load the adapter that this writes into `folder`.
std::unique_ptr<generation_service> start_adapted(adapter_tally& tally,
                                                  const scratch_folder& folder, bool in_lockstep) {
  std::string header =
      R"({"base_model.model.0.o.lora_A.weight":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]},)"
      R"("base_model.model.0.o.lora_B.weight":{"dtype":"F32","shape":[1,1],"data_offsets":[4,8]}})";
  header.insert(0, static_cast<char>(header.size()) + std::string(7, '\0'));
  folder.write(adapter_weights_name, header + std::string(8, '\0'));
  folder.write(adapter_config_name, R"({"r": 1})");
  const model_spec spec{
      .layers = 1,
      .hidden_size = 1,
      .heads = 1,
      .head_size = 1,
      .names = {.qkv = {{"q"}}, .attention_output = {{"o"}}, .up = {{"u"}}, .down = {{"d"}}}};
  placed_model placed{.is_in_lockstep = in_lockstep};
  placed.replicas.resize(2);
  for (int rank = 0; rank < 4; ++rank) {
    placed.replicas[rank / 2].ranks.push_back(std::make_unique<adapted_model>(tally, rank));
  }
  return start_runtime(letter_model(640), std::move(placed), limits, {},
                       {.spec = spec, .limits = {2, 1}, .most_named = 1, .folder = folder.path()});
}

}  // namespace

TEST_CASE("all ranks load an adapter, or none") {
  adapter_tally tally;
  const scratch_folder folder;
  const auto service = start_adapted(tally, folder, false);
  for (int rank = 0; rank < 4; ++rank) {
    tally.full_rank = rank;
    CHECK_THAT(error_of([&] { service->load_adapter({"it", "."}); }),
               mentions(async_model::failure_text));
    CHECK(service->model().adapters->list().empty());
    CHECK(eventually([&] { return tally.loaded == 0; }));
  }
  tally.full_rank = -1;
  service->load_adapter({"it", "."});
  CHECK(tally.loaded == 4);
  CHECK(tally.broken_rules == 0);
}

TEST_CASE("an adapter's slot is emptied after its last request, and the steps that name it") {
  adapter_tally tally;
  const scratch_folder folder;
  const auto service = start_adapted(tally, folder, GENERATE(false, true));
  for (int round = 0; round < 10; ++round) {
    service->load_adapter({"it", "."});
    generation_request request = request_for({1, 2, 3}, 600);  // Past its credit, so it cannot end.
    request.adapter = service->model().adapters->find("it");
    tally.adapted_runs = 0;
    reader user(*service, std::move(request));
    service->unload_adapter("it");
    CHECK(eventually([&] { return tally.adapted_runs > 4; }));
    CHECK(tally.loaded == 4);
    user.handle->cancel();
    CHECK(eventually([&] { return tally.loaded == 0; }));
  }
  CHECK(tally.broken_rules == 0);
}
