#include "cli/devices.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/log.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/host_limits.hpp"

namespace troupe {

chosen_device::chosen_device(const device_options& options)
    : threads_(options.threads),
      gpu_(options.kind == device_kind::cpu ? gpu_search{} : find_gpu()) {
  if (options.kind == device_kind::cuda && gpu_.module == nullptr) {
    throw error(
        fmt::format("--device is cuda, but {}; --device cpu runs without a GPU", gpu_.absence));
  }
}

std::vector<std::unique_ptr<backend>> chosen_device::open(const parallel_options& parallel,
                                                          bool f32_products) const {
  const team_options team{parallel.layout().team, std::chrono::seconds(parallel.patience_seconds)};
  std::vector<std::unique_ptr<backend>> ranks;
  for (int first = 0; first < parallel.ranks(); first += team.shape.size()) {
    std::ranges::move(open_team(first, team, parallel.ranks(), f32_products),
                      std::back_inserter(ranks));
  }
  return ranks;
}

std::unique_ptr<backend> chosen_device::open_beside(int rank, const parallel_options& parallel,
                                                    bool f32_products) const {
  return std::move(open_team(rank, {}, parallel.ranks(), f32_products).front());
}

std::vector<std::unique_ptr<backend>> chosen_device::open_team(int first_rank,
                                                               const team_options& team,
                                                               int all_ranks,
                                                               bool f32_products) const {
  if (gpu_.module != nullptr) {
    return gpu_.module->open(first_rank, team);
  }
  const char* instruction_set = std::getenv("TROUPE_CPU_ISA");
  const cpu_options cpu{.threads = std::max(1, threads_.value_or(usable_cores()) / all_ranks),
                        .instruction_set = instruction_set != nullptr ? instruction_set : "",
                        .f32_products = f32_products};
  const std::vector<core_group> cores = divide_cores(allowed_cores(), all_ranks);
  return make_cpu_team(cpu, team, std::span(cores).subspan(first_rank), first_rank);
}

void chosen_device::explain() const {
  if (!gpu_.absence.empty()) {
    log_info(fmt::format("using the CPU, because {}", gpu_.absence));
  }
}

}  // namespace troupe
