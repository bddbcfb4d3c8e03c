#include "cpu/cpu_backend.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include <algorithm>

#include "base/error.hpp"
#include "cpu/host_backend.hpp"
#include "cpu/plain_backend.hpp"
#include "cpu/shared_memory_team.hpp"
#include "cpu/tuned_backend.hpp"

namespace troupe {
namespace {

#if defined(__x86_64__)
/// Not every compiler's `__builtin_cpu_supports` knows it.
bool has_avx_vnni() {
  unsigned features = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
         (features & bit_AVXVNNI) != 0;
}
#endif

/// VNNI changes no bits, and so makes no set of its own.
std::vector<kernel_set> supported_kernels() {
  std::vector<kernel_set> sets;
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("f16c")) {
    return sets;
  }
  sets.push_back(avx2_kernels());
  if (has_avx_vnni()) {
    sets.back().integer_product = avx2_vnni_product();
  }
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl")) {
    return sets;
  }
  sets.push_back(avx512_kernels());
  if (__builtin_cpu_supports("avx512bf16")) {
    sets.push_back(avx512_bf16_kernels());
  }
  if (__builtin_cpu_supports("avx512vnni")) {
    for (kernel_set& set : std::span(sets).subspan(1)) {
      set.integer_product = avx512_vnni_product();
    }
  }
#elif defined(__aarch64__)
  sets.push_back(neon_kernels());
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) {
    sets.push_back(neon_kernels());
    sets.back().name = "neon_dot";
    sets.back().integer_product = neon_dot_product();
  }
#endif
  return sets;
}

}  // namespace

std::vector<std::string> supported_instruction_sets() {
  std::vector<std::string> names = {"plain"};
  for (const kernel_set& set : supported_kernels()) {
    names.emplace_back(set.name);
  }
  return names;
}

std::unique_ptr<backend> make_cpu_backend(const cpu_options& options) {
  const auto names = supported_instruction_sets();
  const auto chosen = options.instruction_set.empty()
                          ? names.end() - 1
                          : std::ranges::find(names, options.instruction_set);
  if (chosen == names.end()) {
    throw error(
        fmt::format("this processor cannot run the instruction set '{}'; set "
                    "TROUPE_CPU_ISA to one of {}, or unset it",
                    options.instruction_set, fmt::join(names, ", ")));
  }
  // Each set extends the one before it, so the last that remains is the best that is allowed.
  auto sets = supported_kernels();
  sets.resize(chosen - names.begin());
  std::erase_if(sets, [&](const kernel_set& set) {
    return options.f32_products && set.bf16_product.format == panel_format::bf16_pairs;
  });
  if (options.f32_products && !sets.empty()) {
    sets.back().integer_product = {};
  }
  auto device = sets.empty() ? make_plain_backend(options.threads)
                             : make_tuned_backend(sets.back(), options.threads);
  // A model's 16-bit weights lose nothing as they are stored, but an f32 adapter would.
  if (options.f32_products) {
    static_cast<host_backend&>(*device).hold_adapters_in_f32();
  }
  return device;
}

std::vector<std::unique_ptr<backend>> make_cpu_team(const cpu_options& options,
                                                    const team_options& team,
                                                    std::span<const core_group> cores,
                                                    int first_rank) {
  std::vector<std::unique_ptr<backend>> ranks;
  std::vector<thread_pool*> pools;
  const auto host_at = [&](int rank) { return static_cast<host_backend*>(ranks[rank].get()); };
  for (int rank = 0; rank < team.shape.size(); ++rank) {
    ranks.push_back(make_cpu_backend(options));
    pools.push_back(&host_at(rank)->pool());
    pools.back()->confine(cores.empty() ? core_group{} : cores[rank]);
  }
  if (ranks.size() > 1) {
    auto ends = connect_in_memory(pools, team, first_rank);
    for (int rank = 0; rank < team.shape.size(); ++rank) {
      host_at(rank)->join(std::move(ends[rank]));
    }
  }
  return ranks;
}

}  // namespace troupe
