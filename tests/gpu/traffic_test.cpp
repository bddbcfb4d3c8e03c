// What the hot kernels ask of memory, at the widths of real models.

#include "base/arithmetic.hpp"
#include "gpu/cuda_backend.hpp"
#include "selftest/attention_rig.hpp"
#include "selftest/random_matrix.hpp"
#include "selftest/random_quantized.hpp"
#include "tests/emulator/emulator.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::selftest;

namespace {

/// Every tiling makes several rounds of it, and quantized sums have two stretches.
constexpr int inputs = 1024;
constexpr int outputs = 128;

std::unique_ptr<backend> open_counting_gpu() {
  emulator::reset({.traffic = true});
  return gpu::open_cuda_backend(0);
}

emulator::memory_traffic traffic_of(const matrix_source& source, int rows) {
  rig device(open_counting_gpu, cacheless_limits(rows, 1, rows));
  const auto matrix = device->load_matrix(source);
  const tensor_view in = device.input({rows, inputs}, source.type);
  const tensor_view out = device.output(rows, outputs);
  // cuBLASLt is tried only in the warm-up, so our kernel then takes all sizes.
  device->end_warm_up([](step_extent) {});
  device.run(single_run(rows),
             [&](step_extent) { device->linear(out, in, *matrix, activation::none); });
  device.read_output(out);
  return emulator::read_counters().traffic;
}

emulator::memory_traffic traffic_of(const attention_case& shape) {
  attention_rig(open_counting_gpu, shape).attend_all();
  return emulator::read_counters().traffic;
}

/// `idle_bytes` may be in the sectors that are touched, for each byte that is copied.
void check_waste(const emulator::memory_traffic& traffic, std::size_t needed_bytes,
                 double idle_bytes) {
  CHECK(traffic.copied_bytes >= needed_bytes);
  CHECK(32 * traffic.copy_sectors - traffic.copied_bytes <= idle_bytes * traffic.copied_bytes);
  CHECK(traffic.matrix_wavefronts == traffic.least_matrix_wavefronts);
  CHECK(traffic.copy_wavefronts == traffic.least_copy_wavefronts);
}

/// A group's zero points are half a sector. An odd number of them also shifts every other strip.
double idle_bytes_of(const quantization& format) {
  if (format.offsets != offset_kind::zero_points) {
    return 0;
  }
  return divide_up(inputs, format.group) % 2 == 0 ? 0.02 : 0.08;
}

}  // namespace

TEST_CASE("16-bit products keep their sectors full and their banks apart") {
  const int rows = GENERATE(1, 16, 32, 64, 257);
  INFO(rows << " rows");
  const matrix_source source = random_matrix({outputs, inputs}, number_type::bf16);
  const auto traffic = traffic_of(source, rows);
  CHECK(traffic.least_matrix_wavefronts > 0);
  check_waste(traffic, source.size_bytes(), 0);
}

TEST_CASE("quantized products keep their sectors full and their banks apart") {
  const named_quantization each = GENERATE(from_range(checked_quantizations));
  const int rows = GENERATE(1, 32, 64);
  INFO(each.name << ", " << rows << " rows");
  const matrix_source source{.parts = {random_quantized(each.format, outputs, inputs, 1)},
                             .type = number_type::f16};
  check_waste(traffic_of(source, rows), source.size_bytes(), idle_bytes_of(each.format));
}

TEST_CASE("attention keeps its sectors full and its banks apart") {
  const auto type = GENERATE(number_type::f16, number_type::fp8);
  const auto [head_size, latent_size] =
      GENERATE(Catch::Generators::table<int, int>({{64, 0}, {128, 0}, {256, 0}, {576, 512}}));
  // A prompt, and a token that is decoded over two stretches.
  const attention_case shape{.sequences = {{0, 32}, {527, 1}},
                             .group = 4,
                             .head_size = head_size,
                             .type = type,
                             .latent_size = latent_size};
  INFO(shape.name());
  const auto traffic = traffic_of(shape);
  CHECK(traffic.least_matrix_wavefronts > 0);
  // The last scales that a block needs may end in the middle of a sector.
  check_waste(traffic, kv_shape{1, 1, head_size, 32 + 528, type, latent_size}.block_bytes(),
              is_scaled(type) ? 0.001 : 0);
}
