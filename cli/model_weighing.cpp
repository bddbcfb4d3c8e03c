#include "cli/model_weighing.hpp"

#include "cli/model_files.hpp"
#include "cli/rank_plans.hpp"
#include "cli/read_spec.hpp"
#include "cli/weight_choice.hpp"
#include "model/quantized/weight_formats.hpp"

namespace troupe {

model_weight weigh_model(const serve_options& options) {
  const auto files = open_model_files(locate_model(options.model, [&](const auto& small_files) {
    check_layout(options, check_support(options, small_files));
  }));
  const model_spec spec = read_spec(options, *files);
  check_layout(options, spec);
  const auto weigh = [&](bool is_accelerator) {
    model_spec rounded = spec;
    const weight_sources weights = quantize_share(choose_weights(
        {options.quantization, options.capacity.dtype}, *files, rounded, is_accelerator));
    return static_cast<std::int64_t>(weights.size_bytes()) / options.parallel.layout().team.size();
  };
  return {weigh(false), weigh(true)};
}

memory_divisions divide_memory(std::span<const model_weight> weights, int index) {
  const auto divide = [&](std::int64_t model_weight::* bytes) {
    memory_division division{.parts = static_cast<int>(weights.size()),
                             .own_weight_bytes = weights[index].*bytes};
    for (int other = 0; other < division.parts; ++other) {
      division.all_weight_bytes += weights[other].*bytes;
      division.later_weight_bytes += other > index ? weights[other].*bytes : 0;
    }
    return division;
  };
  return {divide(&model_weight::host_bytes), divide(&model_weight::accelerator_bytes)};
}

}  // namespace troupe
