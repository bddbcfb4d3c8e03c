#include "selftest/checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "selftest/operation_checks.hpp"

namespace troupe::selftest {
namespace {

struct named_check {
  std::string_view name;
  void (*run)(examination& exam);
};

constexpr auto checks = std::to_array<named_check>({
    {"load_matrix", check_load_matrix},
    {"embed", check_embed},
    {"rotations", check_rotations},
    {"normalize", check_normalize},
    {"normalize_invariance", check_normalize_invariance},
    {"linear", check_linear},
    {"linear_invariance", check_linear_invariance},
    {"activations", check_activations},
    {"soft_cap", check_soft_cap},
    {"adapted_linear", check_adapted_linear},
    {"adapted_invariance", check_adapted_invariance},
    {"quantized_embed", check_quantized_embed},
    {"quantized_linear", check_quantized_linear},
    {"quantized_invariance", check_quantized_invariance},
    {"quantized_adapters", check_quantized_adapters},
    {"quantized_experts", check_quantized_experts},
    {"store_heads", check_store_heads},
    {"attend", check_attend},
    {"caps_and_sinks", check_caps_and_sinks},
    {"spans", check_spans},
    {"latent_attention", check_latent_attention},
    {"linear_by_head", check_linear_by_head},
    {"attend_invariance", check_attend_invariance},
    {"micro_batches", check_micro_batches},
    {"window", check_window},
    {"blocks", check_blocks},
    {"layer_groups", check_layer_groups},
    {"route", check_route},
    {"mix_experts", check_mix_experts},
    {"experts_invariance", check_experts_invariance},
    {"select_outputs", check_select_outputs},
    {"pool_outputs", check_pool_outputs},
    {"join_columns", check_join_columns},
    {"sample", check_sample},
    {"sample_penalties", check_sample_penalties},
    {"sample_invariance", check_sample_invariance},
    {"score", check_score},
    {"read_out", check_read_out},
    {"steps", check_steps},
    {"drafts", check_drafts},
    {"rounds", check_rounds},
});

}  // namespace

std::vector<std::string_view> check_names() {
  std::vector<std::string_view> names(checks.size());
  std::ranges::transform(checks, names.begin(), &named_check::name);
  return names;
}

check_result run_check(std::string_view name, const backend_factory& open, coverage extent) {
  const auto* check = std::ranges::find(checks, name, &named_check::name);
  if (check == checks.end()) {
    throw error(fmt::format("there is no check named '{}'", name));
  }
  examination exam(open, extent);
  try {
    check->run(exam);
  } catch (const error& failure) {
    exam.expect(false, failure.what());
  }
  return exam.result();
}

std::string describe(const check_result& result) {
  const std::string gap = fmt::format("error {:.1e}, bound {:.1e}", result.error, result.bound);
  if (!result.passed()) {
    return fmt::format("FAILED  {}{}", result.bound > 0 ? gap + "; " : "", result.worst_case);
  }
  return fmt::format("ok      {} comparisons, {}", result.comparisons,
                     result.error == 0 ? "all equal" : "at worst " + gap);
}

}  // namespace troupe::selftest
