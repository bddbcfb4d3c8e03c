#include "model/hub/locate.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "model/adapter_files.hpp"
#include "model/checkpoint.hpp"
#include "model/hub/download.hpp"
#include "model/hub/names.hpp"
#include "model/safetensors.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

fs::path checked_folder(const fs::path& folder) {
  refuse_other_weight_formats(folder);
  for (const char* name : {"config.json", "tokenizer.json"}) {
    if (!is_file(folder / name)) {
      throw error(error_kind::not_found,
                  fmt::format("{} has no {}; give a folder with config.json, tokenizer.json and "
                              "safetensors weights, or a Hugging Face id",
                              folder.string(), name));
    }
    refuse_lfs_pointer(folder / name);
  }
  return folder;
}

/// A mistyped path may be private, so it must not reach the hub.
void check_hub_reference(const model_reference& model, const std::error_code& why_no_folder) {
  const fs::path suffix = fs::path(model.name).extension();
  if (!is_model_id(model.name) || suffix == ".gguf" || suffix == ".safetensors" ||
      suffix == ".bin" || suffix == ".json") {
    throw error(error_kind::not_found,
                fmt::format("cannot open {}: {}; give a folder, or a Hugging Face id as ORG/NAME",
                            in_quotes(model.name), why_no_folder.message()));
  }
  if (!stays_in_folder(model.revision)) {
    throw error(fmt::format("{} is no revision; give --revision a branch, a tag or a commit",
                            in_quotes(model.revision)));
  }
}

bool has_adapter(const fs::path& folder) {
  return is_file(folder / adapter_config_name) && is_file(folder / adapter_weights_name);
}

fs::path locate_on_hub(const model_reference& model, bool (*is_complete)(const fs::path&),
                       const std::function<fs::path(model_download&)>& complete) {
  const model_cache cache(hub_cache_folder(process_environment), model.name);
  const auto commit = cache.commit_of(model.revision);
  if (commit && is_complete(cache.snapshot(*commit))) {
    return cache.snapshot(*commit);
  }
  if (is_hub_offline(process_environment)) {
    throw error(error_kind::unavailable,
                fmt::format("{} (revision {}) is not fully cached in {}, and offline mode is on; "
                            "unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE to download it",
                            model.name, model.revision, cache.root().string()));
  }
  try {
    model_download download(read_hub_settings(process_environment), model, cache);
    return complete(download);
  } catch (const fs::filesystem_error& failure) {
    throw error(error_kind::unavailable,
                fmt::format("cannot write {}: {}; set HF_HUB_CACHE to a writable folder with room",
                            failure.path1().string(), failure.code().message()));
  }
}

}  // namespace

fs::path locate_model(const model_reference& model, const support_check& check_support) {
  std::error_code failure;
  const fs::file_status status = fs::status(model.name, failure);
  if (fs::is_directory(status)) {
    return checked_folder(model.name);
  }
  if (fs::exists(status)) {
    throw error(fmt::format(
        "{} is a file; give a folder with config.json, tokenizer.json and safetensors weights{}",
        model.name, model.name.ends_with(".gguf") ? " (GGUF is not supported)" : ""));
  }
  check_hub_reference(model, failure);
  return locate_on_hub(model, is_complete_snapshot,
                       [&](model_download& download) { return download.run(check_support); });
}

fs::path locate_adapter(const std::string& name) {
  std::error_code failure;
  if (fs::exists(fs::status(name, failure))) {
    return name;
  }
  check_hub_reference({name}, failure);
  return locate_on_hub({.name = name, .config_name = adapter_config_name}, has_adapter,
                       &model_download::run_for_adapter);
}

}  // namespace troupe
