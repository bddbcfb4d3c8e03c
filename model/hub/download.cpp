#include "model/hub/download.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/excerpt.hpp"
#include "base/file.hpp"
#include "base/format_bytes.hpp"
#include "base/log.hpp"
#include "model/adapter_files.hpp"
#include "model/checkpoint.hpp"
#include "model/config.hpp"
#include "model/encoder_families.hpp"
#include "model/gguf/file_names.hpp"
#include "model/hub/content_hash.hpp"
#include "model/hub/file_lock.hpp"
#include "model/hub/names.hpp"
#include "model/hub/progress.hpp"
#include "model/pooling.hpp"
#include "model/quantized/checkpoint_quantization.hpp"
#include "model/sentence_modules.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

constexpr std::array optional_files = {"generation_config.json",
                                       "tokenizer_config.json",
                                       "special_tokens_map.json",
                                       "chat_template.jinja",
                                       "chat_template.json",
                                       "preprocessor_config.json",
                                       "processor_config.json",
                                       "additional_chat_templates/default.jinja",
                                       "additional_chat_templates/tool_use.jinja",
                                       gptq_settings_name,
                                       awq_settings_name};

std::uint64_t size_or_zero(const fs::path& path) {
  std::error_code failure;
  const std::uint64_t size_bytes = fs::file_size(path, failure);
  return failure ? 0 : size_bytes;
}

bool needs_modules(const fs::path& snapshot, bool is_asked_to_pool) {
  return is_asked_to_pool ||
         is_encoder_family(config::read(snapshot / "config.json").text("model_type", ""));
}

}  // namespace

bool is_complete_snapshot(const fs::path& folder, bool needs_tokenizer) {
  const auto has = [&](const std::string& name) { return is_file(folder / name); };
  const std::vector<std::string> weights = weight_file_names(folder);
  return has("config.json") && (has("tokenizer.json") || !needs_tokenizer) && !weights.empty() &&
         std::ranges::all_of(weights, has);
}

bool knows_its_modules(const model_cache& cache, const std::string& commit, bool is_asked_to_pool) {
  const fs::path folder = cache.snapshot(commit);
  if (!needs_modules(folder, is_asked_to_pool)) {
    return true;
  }
  if (is_file(folder / module_list_name)) {
    return std::ranges::all_of(module_file_names(folder),
                               [&](const std::string& name) { return is_file(folder / name); });
  }
  if (cache.is_known_absent(commit, module_list_name)) {
    return true;
  }
  return is_classifier(config::read(folder / "config.json"));
}

model_download::model_download(const hub_settings& settings, const model_reference& model,
                               model_cache cache)
    : model_(model),
      cache_(std::move(cache)),
      hub_(settings, model),
      snapshot_(cache_.snapshot(hub_.commit())) {}

fs::path model_download::run(const support_check& check_support) {
  // The optional files come first: whichever required file the cache lacked, the snapshot then
  // looks complete only once they are all there.
  for (const char* name : optional_files) {
    fetch_text_file(name);
  }
  constexpr std::string_view way_out = "choose a copy of the model that has one";
  if (!fetch_text_file("config.json")) {
    throw lacks("config.json", way_out);
  }
  fetch_sentence_modules();
  const bool has_tokenizer = fetch_text_file("tokenizer.json");
  // If the family is unsupported, a copy with a tokenizer would not help.
  check_support(snapshot_);
  if (!has_tokenizer && model_.needs_tokenizer) {
    throw lacks("tokenizer.json", way_out);
  }
  fetch_weights(missing_weights());
  cache_.record_commit(model_.revision, hub_.commit());
  return snapshot_;
}

fs::path model_download::run_for_adapter() {
  constexpr std::string_view way_out = "choose an adapter that PEFT has saved in safetensors";
  if (!fetch_text_file(adapter_config_name)) {
    throw lacks(adapter_config_name, way_out);
  }
  const auto weights = look_up(adapter_weights_name);
  if (!weights) {
    throw lacks(adapter_weights_name, way_out);
  }
  fetch_weights({*weights});
  cache_.record_commit(model_.revision, hub_.commit());
  return snapshot_;
}

bool model_download::has_only_gguf() const {
  const std::vector<std::string>& names = hub_.file_names();
  return std::ranges::none_of(names,
                              [](const std::string& name) {
                                return name == single_weights_name || name == shard_index_name;
                              }) &&
         !gguf_models_among(names).empty();
}

fs::path model_download::run_for_gguf(std::string_view quant) {
  const std::string first = choose_gguf(gguf_models_among(hub_.file_names()), quant, model_.name);
  std::vector<remote_file> files;
  for (const std::string& name : gguf_part_names(first)) {
    if (is_file(snapshot_ / name)) {
      continue;
    }
    auto file = look_up(name);
    if (!file) {
      throw lacks(in_quotes(name), "choose another file or --revision");
    }
    files.push_back(std::move(*file));
  }
  fetch_weights(files);
  // By these marks, a later start without a QUANT knows that there is nothing better to fetch.
  if (has_only_gguf()) {
    cache_.record_absent(hub_.commit(), single_weights_name);
    cache_.record_absent(hub_.commit(), shard_index_name);
  }
  cache_.record_commit(model_.revision, hub_.commit());
  return snapshot_ / first;
}

std::optional<remote_file> model_download::look_up(const std::string& name) {
  if (cache_.is_known_absent(hub_.commit(), name)) {
    return std::nullopt;
  }
  file_lookup found = hub_.look_up(name);
  if (found.is_surely_absent) {
    cache_.record_absent(hub_.commit(), name);
  }
  return std::move(found.file);
}

/// False if the model has no such file.
bool model_download::fetch_text_file(const std::string& name) {
  if (is_file(snapshot_ / name)) {
    return true;
  }
  const auto file = look_up(name);
  if (!file) {
    return false;
  }
  if (file->size_bytes > max_text_file_bytes) {
    throw error(fmt::format("{} of {} is over the limit of {} MiB for a text file", name,
                            model_.name, max_text_file_bytes >> 20));
  }
  fetch(*file, [](std::uint64_t, std::uint64_t) {});
  return true;
}

void model_download::fetch_sentence_modules() {
  // The cache notes that there are none, which lets a later start pool without the hub.
  const bool has_modules = is_file(snapshot_ / module_list_name) || look_up(module_list_name);
  if (!has_modules || !needs_modules(snapshot_, model_.is_asked_to_pool)) {
    return;
  }
  fetch_text_file(sentence_settings_name);
  fetch_text_file(input_settings_name);
  fetch_text_file(module_list_name);
  for (const std::string& name : module_file_names(snapshot_)) {
    if (is_file(snapshot_ / name)) {
      continue;
    }
    const auto file = look_up(name);
    if (!file) {
      throw lacks(in_quotes(name) + ", which one of its modules needs",
                  "choose another --revision");
    }
    if (name.ends_with(".json")) {
      fetch_text_file(name);
    } else {
      fetch_weights({*file});
    }
  }
}

std::vector<remote_file> model_download::missing_weights() {
  if (weight_file_names(snapshot_).empty()) {
    if (const auto single = look_up(single_weights_name)) {
      return {*single};
    }
    if (!fetch_text_file(shard_index_name)) {
      const bool is_pytorch =
          look_up("pytorch_model.bin") || look_up("pytorch_model.bin.index.json");
      throw lacks(is_pytorch ? "safetensors weights, only pytorch_model.bin" : single_weights_name,
                  "choose a copy or a --revision of the model with safetensors");
    }
  }
  std::vector<remote_file> files;
  for (const std::string& name : weight_file_names(snapshot_)) {
    if (is_file(snapshot_ / name)) {
      continue;
    }
    auto file = look_up(name);
    if (!file) {
      throw lacks(in_quotes(name) + ", which its index names", "choose another --revision");
    }
    files.push_back(std::move(*file));
  }
  return files;
}

void model_download::fetch_weights(const std::vector<remote_file>& files) {
  if (files.empty()) {
    return;
  }
  check_free_space(files);
  std::uint64_t total_bytes = 0;
  for (const remote_file& file : files) {
    total_bytes += file.size_bytes;
  }
  log_info(fmt::format("downloading {} ({}) to {}", model_.name,
                       format_bytes(static_cast<std::int64_t>(total_bytes)),
                       cache_.root().string()));
  progress_meter meter(total_bytes);
  std::uint64_t finished_bytes = 0;
  for (const remote_file& file : files) {
    fetch(file, [&](std::uint64_t done_bytes, std::uint64_t new_bytes) {
      meter.update(finished_bytes + done_bytes, new_bytes);
    });
    finished_bytes += file.size_bytes;
  }
}

void model_download::check_free_space(const std::vector<remote_file>& files) const {
  std::uint64_t needed_bytes = 0;
  for (const remote_file& file : files) {
    const std::uint64_t present_bytes = std::max(size_or_zero(cache_.partial_blob(file.hash)),
                                                 size_or_zero(cache_.blob(file.hash)));
    needed_bytes += file.size_bytes - std::min(present_bytes, file.size_bytes);
  }
  fs::create_directories(snapshot_);  // No file comes before a GGUF file.
  std::error_code failure;
  const fs::space_info space = fs::space(snapshot_, failure);
  // Some network file systems report no capacity at all.
  if (!failure && space.capacity > 0 && space.available < needed_bytes) {
    throw error(error_kind::unavailable,
                fmt::format("{} needs {} more on disk, and {} has {} free; make room, or set "
                            "HF_HUB_CACHE to a folder on a larger disk",
                            model_.name, format_bytes(static_cast<std::int64_t>(needed_bytes)),
                            cache_.root().string(),
                            format_bytes(static_cast<std::int64_t>(space.available))));
  }
}

void model_download::fetch(const remote_file& file, const progress_report& report) {
  const file_lock lock(cache_.lock(file.hash));
  if (is_file(snapshot_ / file.name)) {
    return;  // Another process has fetched it meanwhile.
  }
  // The blob may be another commit's too, or a damaged one whose link the user has deleted.
  const fs::path blob = cache_.blob(file.hash);
  bool is_sound = is_file(blob) && has_content_hash(blob, file.hash);
  if (!is_sound && size_or_zero(cache_.partial_blob(file.hash)) > 0) {
    is_sound = fetch_blob(file, report);  // If this fails, the old bytes may be to blame.
  }
  if (!is_sound && !fetch_blob(file, report)) {
    throw error(error_kind::unavailable,
                fmt::format("{} of {} arrived corrupt from {}: its checksum is wrong; try again, "
                            "or check HF_ENDPOINT and the proxy variables",
                            file.name, model_.name, hub_.origin()));
  }
  cache_.link(file.hash, hub_.commit(), file.name);
}

/// Completes the partial blob and gives it its name, or deletes it if its hash is wrong.
bool model_download::fetch_blob(const remote_file& file, const progress_report& report) {
  const fs::path path = cache_.partial_blob(file.hash);
  output_file partial(path);
  if (partial.size_bytes() > file.size_bytes) {
    partial.clear();
  }
  hub_.fetch_rest(file, partial,
                  [&](std::uint64_t new_bytes) { report(partial.size_bytes(), new_bytes); });
  if (!has_content_hash(path, file.hash)) {
    fs::remove(path);
    return false;
  }
  partial.move_to(cache_.blob(file.hash));
  return true;
}

error model_download::lacks(std::string_view what, std::string_view way_out) const {
  return error(error_kind::not_found, fmt::format("{} has no {}; {}", model_.name, what, way_out));
}

}  // namespace troupe
