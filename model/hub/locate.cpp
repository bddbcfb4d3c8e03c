#include "model/hub/locate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "model/adapter_files.hpp"
#include "model/checkpoint.hpp"
#include "model/gguf/file_names.hpp"
#include "model/gguf/header.hpp"
#include "model/hub/download.hpp"
#include "model/hub/names.hpp"
#include "model/safetensors.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

fs::path checked_folder(const fs::path& folder, bool needs_tokenizer) {
  if (weight_file_names(folder).empty()) {
    if (const auto models = gguf_models_in(folder); !models.empty()) {
      return folder / choose_gguf(models, "", folder.string());
    }
  }
  refuse_other_weight_formats(folder);
  std::vector<const char*> needed = {"config.json"};
  if (needs_tokenizer) {
    needed.push_back("tokenizer.json");
  }
  for (const char* name : needed) {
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
    throw error(
        error_kind::not_found,
        fmt::format(
            "cannot open {}: {}; give a folder, a GGUF file, or a Hugging Face id as ORG/NAME",
            in_quotes(model.name), why_no_folder.message()));
  }
  if (!stays_in_folder(model.revision)) {
    throw error(fmt::format("{} is no revision; give --revision a branch, a tag or a commit",
                            in_quotes(model.revision)));
  }
}

/// Finds in a commit's snapshot all that a start needs, if it is there.
using cache_search =
    std::function<std::optional<fs::path>(const model_cache&, const std::string& commit)>;

std::optional<fs::path> cached_adapter(const model_cache& cache, const std::string& commit) {
  const fs::path folder = cache.snapshot(commit);
  const bool is_complete =
      is_file(folder / adapter_config_name) && is_file(folder / adapter_weights_name);
  return is_complete ? std::optional(folder) : std::nullopt;
}

std::optional<fs::path> cached_gguf(std::string_view quant, const model_cache& cache,
                                    const std::string& commit) {
  const fs::path folder = cache.snapshot(commit);
  // The hub lists files at any depth.
  const auto first = find_gguf(gguf_models_in(folder, std::numeric_limits<int>::max()), quant);
  const auto has = [&](const std::string& name) { return is_file(folder / name); };
  const bool is_complete = first && std::ranges::all_of(gguf_part_names(*first), has);
  return is_complete ? std::optional(folder / *first) : std::nullopt;
}

std::optional<fs::path> cached_model(const model_reference& model, const model_cache& cache,
                                     const std::string& commit) {
  if (is_complete_snapshot(cache.snapshot(commit), model.needs_tokenizer) &&
      knows_its_modules(cache, commit, model.is_asked_to_pool)) {
    return cache.snapshot(commit);
  }
  const bool has_only_gguf = cache.is_known_absent(commit, single_weights_name) &&
                             cache.is_known_absent(commit, shard_index_name);
  return has_only_gguf ? cached_gguf("", cache, commit) : std::nullopt;
}

/// Empty if the repository has safetensors or no GGUF, or the hub will not say.
std::optional<model_download> gguf_only_download(model_reference model,
                                                 const hub_settings& settings,
                                                 const model_cache& cache) {
  model.config_name.clear();
  try {
    model_download download(settings, model, cache);
    return download.has_only_gguf() ? std::optional(std::move(download)) : std::nullopt;
  } catch (const error&) {
    return std::nullopt;
  }
}

/// Repositories of GGUF files have no config.json, or one of no use, so they fail the usual way.
fs::path download_model(const model_reference& model, const support_check& check_support,
                        const hub_settings& settings, const model_cache& cache) {
  try {
    return model_download(settings, model, cache).run(check_support);
  } catch (const error& failure) {
    auto other = failure.info().kind == error_kind::unavailable
                     ? std::nullopt
                     : gguf_only_download(model, settings, cache);
    if (!other) {
      throw;
    }
    return other->run_for_gguf("");
  }
}

fs::path locate_on_hub(
    const model_reference& model, const cache_search& find_cached,
    const std::function<fs::path(const hub_settings&, const model_cache&)>& download) {
  const model_cache cache(hub_cache_folder(process_environment), model.name);
  const auto commit = cache.commit_of(model.revision);
  if (const auto found = commit ? find_cached(cache, *commit) : std::nullopt) {
    return *found;
  }
  if (is_hub_offline(process_environment)) {
    throw error(error_kind::unavailable,
                fmt::format("{} (revision {}) is not fully cached in {}, and offline mode is on; "
                            "unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE to download it",
                            model.name, model.revision, cache.root().string()));
  }
  try {
    return download(read_hub_settings(process_environment), cache);
  } catch (const fs::filesystem_error& failure) {
    throw error(error_kind::unavailable,
                fmt::format("cannot write {}: {}; set HF_HUB_CACHE to a writable folder with room",
                            failure.path1().string(), failure.code().message()));
  }
}

fs::path locate_gguf(const model_reference& place, const std::string& quant) {
  std::error_code failure;
  if (fs::is_directory(place.name, failure)) {
    return fs::path(place.name) / choose_gguf(gguf_models_in(place.name), quant, place.name);
  }
  check_hub_reference(place, failure ? failure : std::make_error_code(std::errc::not_a_directory));
  return locate_on_hub(place, std::bind_front(cached_gguf, quant),
                       [&](const hub_settings& settings, const model_cache& cache) {
                         return model_download(settings, place, cache).run_for_gguf(quant);
                       });
}

}  // namespace

fs::path locate_model(const model_reference& model, const support_check& check_support) {
  std::error_code failure;
  const fs::file_status status = fs::status(model.name, failure);
  if (fs::is_directory(status)) {
    return checked_folder(model.name, model.needs_tokenizer);
  }
  if (fs::exists(status)) {
    if (model.name.ends_with(".gguf") || has_gguf_magic(model.name)) {
      return model.name;
    }
    throw error(
        fmt::format("{} is a file, and not GGUF; give a folder with config.json, tokenizer.json "
                    "and safetensors weights, and a file of flags with --config",
                    model.name));
  }
  if (const auto colon = model.name.rfind(':'); colon < model.name.size() - 1) {
    return locate_gguf(
        {.name = model.name.substr(0, colon), .revision = model.revision, .config_name = ""},
        model.name.substr(colon + 1));
  }
  check_hub_reference(model, failure);
  return locate_on_hub(model, std::bind_front(cached_model, model),
                       std::bind_front(download_model, model, check_support));
}

fs::path locate_adapter(const std::string& name) {
  std::error_code failure;
  if (fs::exists(fs::status(name, failure))) {
    return name;
  }
  check_hub_reference({name}, failure);
  const model_reference adapter{.name = name, .config_name = adapter_config_name};
  return locate_on_hub(adapter, cached_adapter,
                       [&](const hub_settings& settings, const model_cache& cache) {
                         return model_download(settings, adapter, cache).run_for_adapter();
                       });
}

}  // namespace troupe
