// Measures what no kernel can pass on this machine, and prints it as JSON: the bytes a second that
// can be read from memory, and the operations a second of each kind of multiply-add.
//
//   ceilings THREADS

#include <immintrin.h>
#include <sys/mman.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

#ifdef __AVX512F__
using widest = __m512i;
#else
using widest = __m256i;
#endif

// Far more than any cache holds.
constexpr size_t memory_bytes = size_t{512} << 20;
// A latency of six cycles on two ports needs as many sums, and AVX2's registers hold no more.
constexpr int sum_count = 12;
constexpr int pass_count = 5'000'000;
// Other programs can only slow a trial, so the fastest counts.
constexpr int trial_count = 4;

/// Makes the compiler compute `value`, and forget what it is.
template <class Vector>
void hide(Vector& value) {
  asm volatile("" : "+v"(value));
}

/// The time of the fastest trial in which all threads call `work` with their numbers.
template <class Work>
double fastest_s(int threads, Work work) {
  using clock = std::chrono::steady_clock;
  std::vector<clock::time_point> marks;
  marks.reserve(trial_count + 1);
  std::barrier line(threads, [&]() noexcept { marks.push_back(clock::now()); });
  std::vector<std::jthread> team(threads);
  for (int number = 0; number < threads; ++number) {
    team[number] = std::jthread([&, number] {
      line.arrive_and_wait();
      for (int trial = 0; trial < trial_count; ++trial) {
        work(number);
        line.arrive_and_wait();
      }
    });
  }
  team.clear();
  auto fastest = clock::duration::max();
  for (int trial = 0; trial < trial_count; ++trial) {
    fastest = std::min(fastest, marks[trial + 1] - marks[trial]);
  }
  return std::chrono::duration<double>(fastest).count();
}

template <int Rows>
double reading_rate(int threads, std::span<const widest> memory) {
  const size_t length = memory.size() / threads / Rows;
  const double seconds = fastest_s(threads, [&](int number) {
    const widest* first = &memory[length * Rows * number];
    for (size_t column = 0; column < length; ++column) {
#pragma GCC unroll 8
      for (int row = 0; row < Rows; ++row) {
        widest value = first[row * length + column];
        hide(value);
      }
    }
  });
  return static_cast<double>(length * Rows * threads * sizeof(widest)) / seconds;
}

/// Prefetchers differ in how many rows they follow best.
double memory_rate(int threads) {
  void* pages =
      mmap(nullptr, memory_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    std::perror("ceilings");
    std::exit(1);
  }
  madvise(pages, memory_bytes, MADV_HUGEPAGE);
  const std::span memory(static_cast<widest*>(pages), memory_bytes / sizeof(widest));
  // Pages that were never written would all be one cached page of zeros.
  std::fill(memory.begin(), memory.end(), widest{1});
  return std::max({reading_rate<1>(threads, memory), reading_rate<2>(threads, memory),
                   reading_rate<4>(threads, memory), reading_rate<8>(threads, memory)});
}

/// `step` adds the products of a vector's numbers, of `number_bytes` each, to a sum.
template <class Vector, class Step>
double product_rate(int threads, int number_bytes, Step step) {
  const double seconds = fastest_s(threads, [&](int) {
    Vector sums[sum_count] = {};
    Vector factor = {};
    for (int pass = 0; pass < pass_count; ++pass) {
#pragma GCC unroll sum_count
      for (Vector& sum : sums) {
        hide(factor);
        sum = step(sum, factor);
        hide(sum);
      }
    }
  });
  const double operations = 2.0 * sizeof(Vector) / number_bytes;
  return operations * sum_count * pass_count * threads / seconds;
}

/// For each type of number, the rate of the best instruction.
std::map<std::string, double> product_rates(int threads) {
  std::map<std::string, double> rates;
  const auto offer = [&]<class Vector>(const char* type, int number_bytes, Vector, auto step) {
    rates[type] = std::max(rates[type], product_rate<Vector>(threads, number_bytes, step));
  };
  offer("f32", 4, __m256{}, [](auto sum, auto x) { return _mm256_fmadd_ps(x, x, sum); });
  offer("int8", 1, __m256i{}, [](auto sum, auto x) {
    const auto pairs = _mm256_maddubs_epi16(x, x);
    return _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  });
  // A block's products with 4-bit weights fit in 16 bits, which saves the widening.
  offer("int4", 1, __m256i{},
        [](auto sum, auto x) { return _mm256_add_epi16(sum, _mm256_maddubs_epi16(x, x)); });
#ifdef __AVXVNNI__
  offer("int8", 1, __m256i{}, [](auto sum, auto x) { return _mm256_dpbusd_avx_epi32(sum, x, x); });
#endif
#ifdef __AVX512F__
  offer("f32", 4, __m512{}, [](auto sum, auto x) { return _mm512_fmadd_ps(x, x, sum); });
#endif
#ifdef __AVX512BW__
  offer("int8", 1, __m512i{}, [](auto sum, auto x) {
    const auto pairs = _mm512_maddubs_epi16(x, x);
    return _mm512_add_epi32(sum, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
  });
  offer("int4", 1, __m512i{},
        [](auto sum, auto x) { return _mm512_add_epi16(sum, _mm512_maddubs_epi16(x, x)); });
#endif
#ifdef __AVX512VNNI__
  offer("int8", 1, __m512i{}, [](auto sum, auto x) { return _mm512_dpbusd_epi32(sum, x, x); });
#endif
#ifdef __AVX512BF16__
  offer("bf16", 2, __m512{}, [](auto sum, auto x) {
    const auto pairs = reinterpret_cast<__m512bh>(x);
    return _mm512_dpbf16_ps(sum, pairs, pairs);
  });
#endif
  return rates;
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc == 2 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 0;
  if (threads < 1) {
    std::fputs("usage: ceilings THREADS\n", stderr);
    return 2;
  }
  std::printf(R"({"memory": %.0f)", memory_rate(threads));
  for (const auto& [type, rate] : product_rates(threads)) {
    std::printf(R"(, "%s": %.0f)", type.c_str(), rate);
  }
  std::puts("}");
}
