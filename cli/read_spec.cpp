#include "cli/read_spec.hpp"

#include "cli/pooling_flags.hpp"
#include "cli/weight_choice.hpp"
#include "model/families.hpp"

namespace troupe {

model_spec read_spec(const serve_options& options, const model_files& files) {
  const config settings = files.read_config();
  model_spec spec = read_model_spec(settings, options.capacity.max_model_len);
  choose_pooling(spec, settings, files.folder(), options.pooling);
  check_flags_for_pooling(options, spec);
  return spec;
}

model_spec check_support(const serve_options& options, const std::filesystem::path& place) {
  const auto files = open_model_files(place);
  model_spec spec = read_spec(options, *files);
  choose_quantization(options.quantization, *files);
  // The download reports a missing one, with the repository's name.
  if (files->has_tokenizer()) {
    files->read_tokenizer();
  }
  return spec;
}

}  // namespace troupe
