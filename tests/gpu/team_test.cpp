#if __has_include(<nccl.h>)

#include <algorithm>
#include <array>
#include <future>
#include <thread>

#include "base/file.hpp"
#include "base/keyed_random.hpp"
#include "gpu/cuda_backend.hpp"
#include "selftest/rig.hpp"
#include "tests/emulator/emulator.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace troupe;
using namespace std::chrono_literals;
using test::error_of;
using test::mentions;

namespace {

using numbers = std::vector<float>;
/// Makes a rank's tensors, and gives its forward pass.
using program = std::function<forward_pass(backend&, int rank)>;

constexpr int most_summed = 4096;

/// Of such different sizes that their sum depends on its order.
numbers terms_of(int rank, int count) {
  numbers terms(count);
  for (int i = 0; i < count; ++i) {
    const std::uint64_t bits = mix_bits(rank * most_summed + i + 1);
    terms[i] = (static_cast<float>(bits & 0xffffff) - 0x800000) / (3 << (bits >> 60));
  }
  return terms;
}

numbers sum_in_order(int first_rank, int ranks, int count) {
  numbers sums = terms_of(first_rank, count);
  for (int rank = first_rank + 1; rank < first_rank + ranks; ++rank) {
    std::ranges::transform(sums, terms_of(rank, count), sums.begin(), std::plus{});
  }
  return sums;
}

tensor_view tensor_of(backend& device, const numbers& values, number_type type = number_type::f32) {
  const tensor_view tensor = device.allocate(1, static_cast<int>(values.size()), type);
  device.write(tensor, values);
  return tensor;
}

enum class mode { warm_up, launches, graph };

class team_rig {
public:
  explicit team_rig(team_shape shape, duration patience = 10min, int first_device = 0)
      : ranks_(gpu::open_cuda_team(first_device, {shape, patience})), passes_(ranks_.size()) {
    for (const auto& device : ranks_) {
      device->reserve(selftest::cacheless_limits(2, 1, 2));
      device->team()->reserve(most_summed);
    }
  }

  backend& operator[](int rank) { return *ranks_[rank]; }

  void load(mode chosen, const program& make) {
    step_ = selftest::single_run(1);
    step_.outputs.clear();
    if (chosen == mode::graph) {
      step_.outputs.push_back({.params = &params_});
    }
    on_each_rank([&](int rank) {
      passes_[rank] = [layers = make(*ranks_[rank], rank)](step_extent extent) {
        if (extent.has_layers()) {
          layers(extent);
        }
      };
      if (chosen != mode::warm_up) {
        ranks_[rank]->end_warm_up(passes_[rank]);
      }
    });
  }

  void submit(int rank) { ranks_[rank]->submit(step_, passes_[rank]); }

  void step() {
    on_each_rank([&](int rank) {
      submit(rank);
      ranks_[rank]->collect();
    });
  }

  /// Each rank's open step has to end with this, and its next one too.
  void check_all_fail(const std::vector<std::string>& words) {
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      CHECK(ranks_[rank]->is_done());
      const std::string cause = error_of([&] { ranks_[rank]->collect(); });
      for (const std::string& word : words) {
        CHECK_THAT(cause, mentions(word));
      }
      CHECK(error_of([&] { submit(rank); }) == cause);
    }
  }

private:
  void on_each_rank(const std::function<void(int)>& work) {
    std::vector<std::future<void>> jobs(ranks_.size());
    for (int rank = 0; rank < std::ssize(jobs); ++rank) {
      jobs[rank] = std::async(std::launch::async, work, rank);
    }
    for (auto& job : jobs) {
      job.get();
    }
  }

  std::vector<std::unique_ptr<backend>> ranks_;
  std::vector<forward_pass> passes_;
  sampling_params params_;
  batch step_;
};

/// Kernels make each micro-batch's term, and others use its sum, in the decoder's order.
struct summing {
  static constexpr int count = 8;

  int micro_batches = 1;
  std::array<tensor_view, 4> results;  ///< By rank, of the last micro-batch.

  forward_pass operator()(backend& device, int rank) {
    const norm_params norm{.epsilon = 1, .weight = device.upload(numbers(count, 1))};
    const auto zeros = [&] { return tensor_of(device, numbers(count)); };
    const std::array sums = {zeros(), zeros()};
    const tensor_view term = tensor_of(device, terms_of(rank, count));
    const std::array outs = {zeros(), zeros()};
    results.at(rank) = outs.at(micro_batches - 1);
    return [=, this, &device, unused = zeros()](step_extent) {
      for (int half = 0; half < micro_batches; ++half) {
        device.normalize(unused, sums.at(half), term, norm);
        device.team()->all_reduce(sums.at(half), {.micro_batch = half});
      }
      for (int half = 0; half < micro_batches; ++half) {
        device.team()->await(half);
        device.normalize(unused, outs.at(half), sums.at(half), norm);
      }
    };
  }
};

struct collective_tensors {
  tensor_view few, many, scattered, gathered, swapped;
};

constexpr int part = 3;

/// Whole numbers that bf16 holds, and that name their rank and place.
numbers labels_of(int rank, int count) {
  numbers labels(count);
  for (int i = 0; i < count; ++i) {
    labels[i] = static_cast<float>(20 * rank + i);
  }
  return labels;
}

numbers part_of(const numbers& whole, int member) {
  return {whole.begin() + member * part, whole.begin() + (member + 1) * part};
}

void check_collectives(backend& device, const collective_tensors& own, int rank,
                       group_place place) {
  const int first = rank - place.index;
  const int count = part * place.size;
  CHECK(device.read(own.few) == sum_in_order(first, place.size, own.few.columns));
  CHECK(device.read(own.many) == sum_in_order(first, place.size, own.many.columns));
  CHECK(part_of(device.read(own.scattered), place.index) ==
        part_of(sum_in_order(first, place.size, count), place.index));
  for (int member = 0; member < place.size; ++member) {
    const numbers theirs = labels_of(first + member, count);
    CHECK(part_of(device.read(own.gathered), member) == part_of(theirs, member));
    CHECK(part_of(device.read(own.swapped), member) == part_of(theirs, place.index));
  }
}

/// Whether, on the first device, communication and compute ever go on at once.
bool shows_overlap(const std::string& trace) {
  std::array<std::vector<std::pair<long, long>>, 2> spans;
  for (std::size_t at = 0; (at = trace.find("\"cat\"", at + 1)) != std::string::npos;) {
    const auto number = [&](const std::string& key) {
      return std::stol(trace.substr(trace.find(key, at) + key.size() + 2, 20));
    };
    const std::string kind = trace.substr(at + 8, 4);
    if (number("pid") == 0 && kind != "copy") {
      spans.at(kind == "comm" ? 1 : 0).emplace_back(number("ts"), number("ts") + number("dur"));
    }
  }
  REQUIRE(!(spans[0].empty() || spans[1].empty()));
  return std::ranges::any_of(spans[0], [&](auto one) {
    return std::ranges::any_of(
        spans[1], [&](auto other) { return one.first < other.second && other.first < one.second; });
  });
}

void wait_until_done(backend& device) {
  while (!device.is_done()) {
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace

TEST_CASE("every collective gives the plain result to the bit, and allocates nothing") {
  const team_shape shape = GENERATE(values<team_shape>({{2, 1}, {3, 1}, {2, 2}, {1, 2}}));
  const rank_group group = GENERATE(rank_group::team, rank_group::replica);
  const mode chosen = GENERATE(mode::warm_up, mode::launches, mode::graph);
  CAPTURE(shape.tensor_ranks, shape.replicas, group, chosen);
  emulator::reset();
  team_rig team(shape);
  std::array<collective_tensors, 4> tensors;
  team.load(chosen, [&](backend& device, int rank) {
    const int count = part * place_in(group, shape, rank).size;
    const collective_tensors own = tensors.at(rank) = {
        tensor_of(device, terms_of(rank, 2)), tensor_of(device, terms_of(rank, 2051)),
        tensor_of(device, terms_of(rank, count)),
        tensor_of(device, labels_of(rank, count), number_type::bf16),
        tensor_of(device, numbers(count))};
    const tensor_view labels = tensor_of(device, labels_of(rank, count));
    return [=, &link = *device.team()](step_extent) {
      link.all_reduce(own.few, {group, 0});
      link.all_reduce(own.many, {group, 1});
      link.reduce_scatter(own.scattered, {group, 0});
      link.all_gather(own.gathered, {group, 1});
      link.all_to_all(own.swapped, labels, {group, 0});
      link.await(0);
      link.await(1);
    };
  });
  const std::uint64_t allocations = emulator::read_counters().allocations;
  team.step();
  for (int rank = 0; rank < shape.size(); ++rank) {
    check_collectives(team[rank], tensors.at(rank), rank, place_in(group, shape, rank));
  }
  CHECK(emulator::read_counters().allocations == allocations);
  CHECK((emulator::read_counters().graph_launches > 0) == (chosen == mode::graph));
  CHECK(emulator::last_complaint().empty());
}

TEST_CASE("a sum is right with both of its stream waits, and wrong without either") {
  using emulator::dropped_waits;
  const auto dropped =
      GENERATE(dropped_waits::none, dropped_waits::before_nccl, dropped_waits::after_nccl);
  const mode chosen = GENERATE(mode::launches, mode::graph);
  summing sums{.micro_batches = GENERATE(1, 2)};
  CAPTURE(dropped, chosen, sums.micro_batches);
  emulator::reset({.drop_waits = dropped});
  team_rig team({2, 1});
  team.load(chosen, std::ref(sums));
  team.step();
  const numbers expected = sum_in_order(0, 2, summing::count);
  CHECK((team[0].read(sums.results[0]) == expected && team[1].read(sums.results[1]) == expected) ==
        (dropped == dropped_waits::none));
}

TEST_CASE("communication overlaps compute with two micro-batches, and not with one") {
  const mode chosen = GENERATE(mode::launches, mode::graph);
  summing sums{.micro_batches = GENERATE(1, 2)};
  const test::scratch_folder folder;
  emulator::reset({.trace = folder.path() / "trace"});
  {
    team_rig team({2, 1});
    team.load(chosen, std::ref(sums));
    team.step();
  }
  emulator::reset();
  CHECK(shows_overlap(read_text_file(folder.path() / "trace")) == (sums.micro_batches == 2));
}

TEST_CASE("a rank's failure ends all ranks' steps while only the first is watched") {
  const bool is_in_kernel = GENERATE(true, false);
  const mode chosen = GENERATE(mode::launches, mode::graph);
  const test::scratch_folder folder;
  emulator::settings settings{.fail_device = 3};
  (is_in_kernel ? settings.fail_when : settings.nccl_error_when) = folder.path() / "fail";
  emulator::reset(settings);
  summing sums;
  summing other_sums;
  team_rig others({2, 1});
  team_rig team({2, 1}, 10min, 2);
  others.load(chosen, std::ref(other_sums));
  team.load(chosen, std::ref(sums));
  team.step();
  folder.write("fail", "");
  team.submit(0);
  error_of([&] { team.submit(1); });
  wait_until_done(team[0]);
  team.check_all_fail({"rank 3: ", is_in_kernel ? "cudaErrorLaunchFailure" : "NCCL failed"});
  others.step();
  CHECK(others[0].read(other_sums.results[0]) == sum_in_order(0, 2, summing::count));
}

TEST_CASE("a collective that hangs, or a rank that stays away, ends the step after the patience") {
  const bool stays_away = GENERATE(true, false);
  const mode chosen = GENERATE(mode::launches, mode::graph);
  const test::scratch_folder folder;
  emulator::reset({.hang_when = folder.path() / "hang"});
  summing sums;
  team_rig team({2, 1}, 100ms);
  team.load(chosen, std::ref(sums));
  const time_point start = steady_clock::now();
  if (!stays_away) {
    folder.write("hang", "");
    error_of([&] { team.submit(1); });
  }
  error_of([&] { team.submit(0); });
  wait_until_done(team[0]);
  CHECK(steady_clock::now() - start >= 100ms);
  team.check_all_fail({stays_away ? "rank 1: it did not join" : "rank ", "within 0.1 s",
                       "--distributed-timeout-seconds"});
}

TEST_CASE("the first cause of an abort stays, and waiting for a first step is none") {
  emulator::reset();
  team_rig team({2, 1}, 1ms);
  std::this_thread::sleep_for(60ms);
  team[1].team()->abort("the first cause");
  team[0].team()->abort("the second cause");
  team.check_all_fail({"rank 1: the first cause"});
}

TEST_CASE("a team closes while one rank waits for a step that the other never submits") {
  emulator::reset();
  summing sums;
  team_rig team({2, 1});
  team.load(GENERATE(mode::launches, mode::graph), std::ref(sums));
  const int rank = GENERATE(0, 1);
  team.submit(rank);
  for (int poll = 0; poll < 10; ++poll) {
    CHECK(!team[rank].is_done());
  }
}

TEST_CASE("one GPU needs no NCCL, and a team names what it lacks") {
  emulator::reset({.nccl = false});
  CHECK(gpu::open_cuda_team(3, {}).at(0)->team() == nullptr);
  CHECK_THAT(error_of([] { team_rig({2, 1}); }), mentions("several GPUs need NCCL"));
  CHECK_THAT(error_of([] { team_rig({2, 1}, 1s, 3); }), mentions("only 4 are visible"));
  emulator::reset({.nccl_version = 22005});
  CHECK_THAT(error_of([] { team_rig({2, 1}); }), mentions("the one that was found is 2.20"));
}

#endif
