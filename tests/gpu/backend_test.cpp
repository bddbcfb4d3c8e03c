#include "gpu/cuda_backend.hpp"
#include "selftest/checks.hpp"
#include "selftest/random_matrix.hpp"
#include "selftest/rig.hpp"
#include "tests/emulator/emulator.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;

namespace {

void require_pass(std::string_view name, const emulator::settings& settings, int device = 0) {
  emulator::reset(settings);
  const auto result = selftest::run_check(
      name, [&] { return gpu::open_cuda_backend(device); }, selftest::coverage::quick);
  INFO(name << ": " << selftest::describe(result));
  CHECK(result.passed());
  CHECK(emulator::last_complaint().empty());
}

}  // namespace

TEST_CASE("every kernel agrees with its twin, and with itself in other batches") {
  require_pass(GENERATE(from_range(selftest::check_names())), {});
}

TEST_CASE("products keep their bits whether or not cuBLASLt does") {
  const auto blas = GENERATE(emulator::blas_order::same, emulator::blas_order::split);
  require_pass("linear_invariance", {.seed = 2, .blas = blas});
  CHECK(emulator::read_counters().blas_products > 0);
}

TEST_CASE("steps run on a device other than the first, through graphs") {
  require_pass("steps", {.seed = 3}, 2);
  CHECK(emulator::read_counters().graph_launches > 0);
}

TEST_CASE("steps that check drafts replay graphs") {
  require_pass("drafts", {.seed = 7});
  // Five steps only decode, in each of three plays after the warm-up.
  CHECK(emulator::read_counters().graph_launches == 2 * 5 * 3);
}

TEST_CASE("experts run in graphs, whatever the order of the threads that sort their rows") {
  require_pass("experts_invariance", {.seed = 4});
  require_pass("rounds", {.seed = 5}, 1);
  CHECK(emulator::read_counters().graph_launches == 2 * 6);
}

TEST_CASE("a step's layers are on the device before its masks, and readouts pin memory once") {
  emulator::reset();
  selftest::rig device([] { return gpu::open_cuda_backend(0); },
                       selftest::cacheless_limits(1, 1, 1, 2));
  const tensor_view logits = device.input({1, 2, {0, 0}});
  const tensor_view update = device.input({1, 2, {1, 0}});
  const tensor_view normed = device.output(1, 2);
  const norm_params norm{.epsilon = 1, .weight = update.row(0)};
  const forward_pass forward = [&](step_extent extent) {
    if (extent.has_layers()) {
      device->normalize(normed, logits, update, norm);
    }
    if (extent.has_choice()) {
      device->sample(logits, 0);
      device->read_out(logits, {});
    }
  };
  device->end_warm_up(forward);
  const std::uint64_t allocations = emulator::read_counters().allocations;
  const std::uint32_t second_token = 0b10;
  for (const int steps : {1, 2, 3}) {
    const sampling_params params{.temperature = 0, .readouts = {.logits = steps > 1}};
    batch step = selftest::single_run(1);
    step.outputs.push_back({.params = &params});
    step.has_late_masks = true;
    device->submit(step, forward);
    CHECK(device->read(logits).at(0) == static_cast<float>(steps));
    step.outputs[0].mask = {&second_token, 1};
    device->choose(step, forward);
    const sampled_token choice = device->collect().at(0);
    CHECK(choice.token == 1);
    CHECK(choice.logits.size() == (steps > 1 ? 2 : 0));
    CHECK(emulator::read_counters().allocations == allocations + (steps > 1 ? 1 : 0));
  }
  CHECK(emulator::read_counters().graph_launches == 3 + 1);
}

TEST_CASE("adapters run in graphs that were recorded before they were loaded") {
  require_pass("adapted_invariance", {.seed = 6, .blas = emulator::blas_order::split}, 1);
  CHECK(emulator::read_counters().graph_launches > 0);
}

TEST_CASE("an adapter takes memory only while it is loaded, and none if it does not fit") {
  emulator::reset({.memory = 1 << 24});
  step_limits limits = selftest::cacheless_limits(1, 1, 1);
  limits.adapters = {2, 64};
  limits.widest_adapted_matrix = 8;
  selftest::rig device([] { return gpu::open_cuda_backend(0); }, limits);
  const auto matrix = device->load_matrix(selftest::random_matrix({8, 8}, number_type::bf16));
  const std::vector<float> weights(64 * 8);
  const matrix_update update{matrix.get(),
                             {{0, adapted_matrix::qkv, 0, 8, 8, 64, 1, weights, weights}}};
  const auto free_bytes = [&] { return device->memory().free_bytes; };
  device->allocate(1, static_cast<int>(free_bytes() - 3000), number_type::int8);

  device->load_adapter(0, {&update, 1});
  CHECK(free_bytes() == 3000 - 2048);
  CHECK_THAT(test::error_of([&] { device->load_adapter(1, {&update, 1}); }),
             test::mentions("too little GPU memory: the adapter needs"));
  device->unload_adapter(0);
  CHECK(free_bytes() == 3000);
  device->load_adapter(1, {&update, 1});
}

TEST_CASE("the arithmetic tells architectures and the emulator apart, and not sizes of memory") {
  const auto arithmetic = [](const emulator::settings& settings) {
    emulator::reset(settings);
    return gpu::open_cuda_backend(0)->arithmetic();
  };
  CHECK_THAT(arithmetic({}), test::mentions("emulated"));
  CHECK(arithmetic({.capability = 80}) != arithmetic({.capability = 90}));
  CHECK(arithmetic({.memory = 1 << 27}) == arithmetic({}));
}
