#pragma once

#include <memory>
#include <optional>

#include "cli/gpu_loader.hpp"
#include "cli/parallel_options.hpp"

namespace troupe {

enum class device_kind { automatic, cpu, cuda };

struct device_options {
  device_kind kind = device_kind::automatic;
  std::optional<int> threads;
};

/// The device that the flags choose on this machine.
class chosen_device {
public:
  /// Throws `error` if the one that was asked for is missing.
  explicit chosen_device(const device_options& options);

  /// A backend for each rank, of which GPUs must have enough. Throws `error` if a GPU is there but
  /// cannot be used. With `f32_products`, the CPU does not round activations to 16 bits.
  std::vector<std::unique_ptr<backend>> open(const parallel_options& parallel,
                                             bool f32_products) const;

  /// One more backend, in no team, on the GPU or the cores of that `rank`.
  std::unique_ptr<backend> open_beside(int rank, const parallel_options& parallel,
                                       bool f32_products) const;

  /// Any number of ranks can share a CPU's cores.
  int most_ranks() const { return gpu_.module != nullptr ? gpu_.module->count() : max_ranks; }

  /// Logs why `--device auto` took the CPU, if it did.
  void explain() const;

private:
  std::vector<std::unique_ptr<backend>> open_team(int first_rank, const team_options& team,
                                                  int all_ranks, bool f32_products) const;

  std::optional<int> threads_;
  gpu_search gpu_;
};

}  // namespace troupe
