// Each wasteful access stands beside the good one, with the counts worked out from the addresses.

#include "tests/emulator/tests/rig.hpp"

using namespace troupe;
using namespace troupe::test;
namespace ptx = gpu::ptx;

namespace {

constexpr int memory_bytes = 16 << 10;

template <class Body>
emulator::memory_traffic traffic_of(unsigned threads, const Body& body, bool counts = true) {
  const cudaStream_t stream = start_emulator({.traffic = counts});
  const char* const global = on_device<char>(memory_bytes);
  must(launch({1, threads, memory_bytes}, stream, [=] { body(global); }));
  must(cudaStreamSynchronize(stream));
  return emulator::read_counters().traffic;
}

void copy_in_order(const char* global) {
  ptx::copy_async(shared<char>() + 16 * threadIdx.x, global + 16 * threadIdx.x, true);
}

}  // namespace

TEST_CASE("rows that lie in the same banks cost ldmatrix and cp.async more wavefronts") {
  const auto [pitch, ways] =
      GENERATE(table<unsigned, unsigned>({{16, 1}, {144, 1}, {32, 2}, {64, 4}, {128, 8}}));
  const auto traffic = traffic_of(64, [pitch = pitch](const char* global) {
    char* const row = shared<char>() + pitch * threadIdx.x;
    std::uint32_t pairs[4];
    ptx::copy_async(row, global + 16 * threadIdx.x, true);
    ptx::load_matrices(pairs, row);
    ptx::load_matrices_transposed(pairs, row);
  });
  CHECK(traffic.least_copy_wavefronts == 2 * 4);
  CHECK(traffic.copy_wavefronts == 2 * 4 * ways);
  CHECK(traffic.least_matrix_wavefronts == 2 * 2 * 4);
  CHECK(traffic.matrix_wavefronts == 2 * 2 * 4 * ways);
}

TEST_CASE("lanes that read the same row do not conflict") {
  const auto traffic = traffic_of(32, [](const char*) {
    std::uint32_t pairs[4];
    ptx::load_matrices(pairs, shared<char>());
  });
  CHECK(traffic.matrix_wavefronts == 4);
}

TEST_CASE("a scattered or shifted copy touches more sectors for the same bytes") {
  const auto [stride, shift, sectors] =
      GENERATE(table<unsigned, unsigned, unsigned>({{16, 0, 16}, {16, 16, 17}, {256, 0, 32}}));
  const auto traffic = traffic_of(32, [stride = stride, shift = shift](const char* global) {
    ptx::copy_async(shared<char>() + 16 * threadIdx.x, global + stride * threadIdx.x + shift, true);
  });
  CHECK(traffic.copied_bytes == 512);
  CHECK(traffic.copy_sectors == sectors);
}

TEST_CASE("a lane that takes both halves of a sector in two copies touches it twice") {
  const auto traffic = traffic_of(32, [](const char* global) {
    for (const unsigned half : {0, 16}) {
      const unsigned at = 32 * threadIdx.x + half;
      ptx::copy_async(shared<char>() + at, global + at, true);
    }
  });
  CHECK(traffic.copied_bytes == 1024);
  CHECK(traffic.copy_sectors == 64);
}

TEST_CASE("zeros take wavefronts and no sector") {
  const auto traffic = traffic_of(32, [](const char* global) {
    ptx::copy_async(shared<char>() + 16 * threadIdx.x, global + 16 * threadIdx.x, threadIdx.x < 2);
  });
  CHECK(traffic.copy_wavefronts == 4);
  CHECK(traffic.copied_bytes == 32);
  CHECK(traffic.copy_sectors == 1);
}

TEST_CASE("lanes that sit a copy out are still with their warp in the next") {
  const auto branching = traffic_of(32, [](const char* global) {
    if (threadIdx.x == 0) {
      ptx::copy_async(shared<char>() + 1024, global + 1024, true);
    }
    copy_in_order(global);
  });
  const auto predicated = traffic_of(32, [](const char* global) {
    for (const unsigned first : {1024, 0}) {
      const unsigned at = first + 16 * threadIdx.x;
      ptx::copy_async_if(first == 0 || threadIdx.x == 0, shared<char>() + at, global + at);
    }
  });
  for (const auto& traffic : {branching, predicated}) {
    CHECK(traffic.copy_wavefronts == 1 + 4);
    CHECK(traffic.copy_sectors == 1 + 16);
  }
}

TEST_CASE("traffic is counted only on demand") {
  const bool counts = GENERATE(true, false);
  CHECK(traffic_of(32, &copy_in_order, counts).copied_bytes == (counts ? 512 : 0));
}

TEST_CASE("the kernels of a graph are counted at each of its launches") {
  const cudaStream_t stream = start_emulator();
  const auto enqueue = [&] { must(launch({}, stream, [] {})); };
  const cudaGraphExec_t graph = capture(stream, enqueue);
  enqueue();
  must(cudaGraphLaunch(graph, stream));
  must(cudaGraphLaunch(graph, stream));
  must(cudaStreamSynchronize(stream));
  CHECK(emulator::read_counters().graph_kernels == 2);
}
