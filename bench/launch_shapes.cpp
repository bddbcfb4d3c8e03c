// Prints how the hot kernels are launched, for machine_code.py: their compiled code does not tell
// their threads and shared memory. The emulator is never waited for, so no kernel runs.

#include <fmt/core.h>

#include <cstdint>
#include <string>

#include "gpu/kernels/adapters.hpp"
#include "gpu/kernels/attention.hpp"
#include "selftest/random_quantized.hpp"
#include "tests/emulator/emulator.hpp"

using namespace troupe;
using namespace troupe::gpu;

namespace {

constexpr int width = 4096;

/// A kernel is named by its distance from a function that the symbol table has too.
void print_launches_as(const std::string& label) {
  emulator::watch_launches([label](const void* kernel, unsigned threads, std::size_t shared_bytes) {
    const auto distance = reinterpret_cast<std::intptr_t>(kernel) -
                          reinterpret_cast<std::intptr_t>(&cudaGetDeviceCount);
    fmt::print("{}\t{}\t{}\t{}\n", distance, threads, shared_bytes, label);
  });
}

product_job product_of(int rows, number_type type, const strip_layout& layout = {}) {
  return {{nullptr, rows, width},
          {nullptr, rows, width, type},
          {{nullptr, width, width, type}, layout}};
}

void launch_products(number_type type) {
  for (const int rows : {1, 16, 32, 64, 512}) {
    print_launches_as(fmt::format("batch {}", rows));
    enqueue_tiled(nullptr, product_of(rows, type));
    enqueue_tiled(nullptr, grouped_job{product_of(rows, type), {nullptr, 1, tile_rows_for(rows)}});
    for (const char* name : {"Q4_K", "Q8_0"}) {
      print_launches_as(fmt::format("batch {}, {}", rows, name));
      enqueue_tiled(nullptr,
                    product_of(rows, type, {selftest::quantization_named(name).format, width}));
    }
  }
  // Queries, keys and values each have a rank of their own.
  print_launches_as("rank 64");
  enqueue(nullptr, adapter_job{.table = {.most_ranks = 3 * 64},
                               .product = product_of(1, type),
                               .sums = {nullptr, 1, width}});
}

void launch_attention(number_type type) {
  for (const int size : {64, 128, 256, latent_head_size}) {
    print_launches_as(fmt::format("head {}, {} bits", size, 8 * size_of(type)));
    const kv_shape shape{1, 1, size, kv_granularity, type, size == latent_head_size ? 512 : 0};
    enqueue_tiled(nullptr, attention_job{.kv = {.shape = shape}, .room = {.blocks = 16}});
  }
}

}  // namespace

int main() {
  emulator::reset();
  for (const number_type type : {number_type::f16, number_type::bf16}) {
    launch_products(type);
    launch_attention(type);
  }
  launch_attention(number_type::fp8);
}
