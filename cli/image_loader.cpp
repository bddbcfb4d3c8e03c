#include "cli/image_loader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/format_bytes.hpp"
#include "base/log.hpp"
#include "model/vision/tower_reader.hpp"
#include "model/vision/vision_families.hpp"

namespace troupe {
namespace {

config processor_overrides(const image_options& options) {
  constexpr const char* flag = "--mm-processor-kwargs";
  json overrides = parse_json(options.processor_json, flag);
  if (!overrides.is_object()) {
    throw error(fmt::format("{} must be a JSON object", flag));
  }
  return {std::make_shared<json>(std::move(overrides)), fmt::format("{}: ", flag)};
}

std::string spelling_of_image_token(const config& model, const tokenizer& words, token_id token) {
  const std::string text =
      token >= 0 && token < words.size() ? words.decode({&token, 1}, false) : "";
  if (words.encode(text + text, {.add_special_tokens = false}) != std::vector{token, token}) {
    throw model.fault("image_token_id", "is not one of the tokenizer's added tokens");
  }
  return text;
}

/// Any one prompt has to fit, or it would be told to try again for ever.
std::size_t room_for_features(const serve_options& options, const model_spec& spec) {
  const std::size_t tokens = options.capacity.max_model_len.value_or(spec.max_positions);
  return std::max(std::size_t{2} << 30, tokens * spec.hidden_size * sizeof(float));
}

}  // namespace

std::shared_ptr<image_reader> load_image_reader(const serve_options& options,
                                                const model_files& files, const text_side& text) {
  const config model = files.read_config();
  const auto folder = files.folder();
  if (!folder || !has_vision(model) || options.images.most_images == 0 || text.spec.pooling) {
    return nullptr;
  }
  const auto tensors = files.open_tensors();
  const vision_spec spec =
      read_vision_spec(model, {*folder, processor_overrides(options.images)}, *tensors);
  if (spec.connector.back().outputs != text.spec.hidden_size) {
    throw model.fault("vision_config", "makes features of another width than the text model's");
  }
  const bool is_exact = options.capacity.dtype == number_type::f32;
  const chosen_device choice(options.device);
  std::unique_ptr<backend> device = std::move(choice.open({}, is_exact).front());
  const auto host_type = is_exact ? std::nullopt : options.capacity.dtype;
  const vision_sources sources =
      find_vision_weights(*tensors, spec, device->is_accelerator() ? text.weight_type : host_type);
  auto reader = make_tower_reader(std::move(device), spec, sources,
                                  {.settings = {spec.image_token, options.images.most_images,
                                                text.spec.ropes.front().axes.has_grid()},
                                   .image_token_text = spelling_of_image_token(
                                       model, *text.await_tokenizer(), spec.image_token),
                                   .allowed_domains = options.images.allowed_domains,
                                   .cache_bytes = options.images.cache_bytes,
                                   .held_bytes = room_for_features(options, text.spec)});
  log_info(fmt::format("loaded {} of weights for images", format_bytes(sources.size_bytes())));
  return reader;
}

}  // namespace troupe
