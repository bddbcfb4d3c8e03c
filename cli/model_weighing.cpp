#include "cli/model_weighing.hpp"

#include "cli/model_files.hpp"
#include "cli/model_options.hpp"
#include "cli/request_side.hpp"
#include "cli/weight_choice.hpp"
#include "model/quantized/weight_formats.hpp"

namespace troupe {

std::int64_t weigh_model(const serve_options& options, bool is_accelerator) {
  const auto files = open_model_files(
      locate_model(options.model, std::bind_front(check_support, std::cref(options))));
  model_spec spec = read_spec(options, *files);
  const weight_sources weights = quantize_share(
      choose_weights({options.quantization, options.capacity.dtype}, *files, spec, is_accelerator));
  return static_cast<std::int64_t>(weights.size_bytes()) / options.parallel.layout().team.size();
}

memory_division divide_memory(const serve_options& options, bool is_accelerator) {
  if (!options.whole) {
    return {};
  }
  memory_division division{.parts = options.capacity.models};
  for (int index = 0; index < division.parts; ++index) {
    const std::int64_t bytes = weigh_model(options_of_model(*options.whole, index), is_accelerator);
    division.own_weight_bytes += index == options.model_index ? bytes : 0;
    division.later_weight_bytes += index > options.model_index ? bytes : 0;
    division.all_weight_bytes += bytes;
  }
  return division;
}

}  // namespace troupe
