#include "cli/model_weighing.hpp"

#include "cli/model_files.hpp"
#include "cli/model_options.hpp"
#include "cli/weight_choice.hpp"
#include "model/families.hpp"
#include "model/quantized/weight_formats.hpp"

namespace troupe {
namespace {

model_spec spec_in(const model_files& files, const serve_options& options) {
  const config settings = files.read_config();
  model_spec spec = read_model_spec(settings, options.capacity.max_model_len);
  choose_pooling(spec, settings, files.folder(), options.pooling);
  return spec;
}

}  // namespace

std::int64_t weigh_model(const serve_options& options, bool is_accelerator) {
  const auto check_support = [&](const std::filesystem::path& place) {
    const auto small_files = open_model_files(place);
    spec_in(*small_files, options);
    choose_quantization(options.quantization, *small_files);
    if (small_files->has_tokenizer()) {
      small_files->read_tokenizer();
    }
  };
  const auto files = open_model_files(locate_model(options.model, check_support));
  model_spec spec = spec_in(*files, options);
  const weight_sources weights = quantize_share(
      choose_weights({options.quantization, options.capacity.dtype}, *files, spec, is_accelerator));
  return static_cast<std::int64_t>(weights.size_bytes()) / options.parallel.layout().team.size();
}

memory_division divide_memory(const serve_options& options, bool is_accelerator) {
  if (!options.whole || options.capacity.kv_cache_memory_bytes) {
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
