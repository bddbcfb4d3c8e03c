#include "cli/request_side.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.hpp"
#include "cli/image_loader.hpp"
#include "cli/read_spec.hpp"
#include "text/grammar/grammar_cache.hpp"

namespace troupe {
namespace {

served_model describe(const serve_options& options, const model_files& files,
                      const model_spec& spec) {
  const generation_config generation = files.read_generation();
  served_model model{.names = options.served_names,
                     .source = options.model.name,
                     .embedding_rows = spec.embedding_rows,
                     .hidden_size = spec.hidden_size,
                     .eos_token_ids = generation.eos_token_ids,
                     .defaults = generation.defaults,
                     .tokenizer = std::make_shared<tokenizer>(files.read_tokenizer())};
  if (spec.pooling) {
    model.pooling = spec.pooling->rules;
  }
  model.vocabulary = std::min(spec.embedding_rows, model.tokenizer->size());
  model.grammars = std::make_shared<grammar_cache>(*model.tokenizer, model.vocabulary);
  if (const auto eos = model.tokenizer->find(generation.eos_token)) {
    model.eos_token_ids.push_back(*eos);
  }
  if (auto found = files.read_chat_template(options.chat_template)) {
    model.chat_template = std::make_shared<chat_template>(*std::move(found));
  }
  for (const std::string& setting : generation.unsupported) {
    log_warning(
        fmt::format("the generation setting {} is not supported, and is not applied", setting));
  }
  return model;
}

}  // namespace

std::size_t request_side::hear_of_files(const std::filesystem::path& place,
                                        number_type weight_type) {
  files_ = open_model_files(place);
  spec_ = read_spec(options_, *files_);
  adapter_plan adapters = plan_adapters(options_.adapters, spec_);
  adapters_ = std::move(adapters.setup);
  adapters_.is_held_in_f32 = options_.capacity.dtype == number_type::f32;
  // The tokenizer loads while the weights wait on memory and the disk.
  describing_ =
      std::async(std::launch::async, [this] { return describe(options_, *files_, spec_); }).share();
  const auto await_tokenizer = [this] { return describing_.get().tokenizer; };
  images_ = load_image_reader(options_, *files_, {spec_, weight_type, await_tokenizer});
  // An export carries only this, so it also has to tell the variants apart.
  files_fingerprint_ = [of_files = files_->fingerprint_later(), variant = spec_.variant] {
    return of_files() + variant;
  };
  return adapters.size_bytes;
}

void request_side::hear_that_it_fits() {
  if (options_.tiers.outlives_process() || !options_.prefill.url.empty()) {
    hashing_ = std::async(std::launch::async, files_fingerprint_);
  }
}

std::shared_ptr<page_table> request_side::make_page_table(int /*replica*/, int groups, int blocks) {
  return std::make_shared<page_table>(groups, blocks);
}

loaded_model request_side::join(loaded_devices devices) {
  auto& [room, kv, arithmetic, draft_place] = devices.facts;
  served_model description = describing_.get();
  description.images = std::move(images_);
  description.max_model_len = room.max_model_len;
  description.kv = kv;
  description.rotates_positions = !spec_.ropes.empty();
  description.arithmetic = std::move(arithmetic);
  description.files_fingerprint = files_fingerprint_;
  std::string fingerprint = hashing_.valid() ? description.kv_fingerprint() : "";
  return {std::move(description), std::move(devices.model), room.limits, std::move(fingerprint),
          std::move(adapters_)};
}

}  // namespace troupe
