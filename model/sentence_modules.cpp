#include "model/sentence_modules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/excerpt.hpp"
#include "base/file.hpp"
#include "model/checkpoint.hpp"
#include "model/config.hpp"
#include "model/hub/names.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_modules = 16;

struct listed_module {
  std::string kind;  ///< The class's name; with its package, unless that is the library.
  std::string folder;
};

std::vector<listed_module> read_module_list(const fs::path& folder) {
  const fs::path file = folder / module_list_name;
  if (!is_file(file)) {
    return {};
  }
  const json list = parse_json(read_text_file(file), file.string());
  const auto is_module = [](const json& entry) {
    return entry.is_object() && entry.value("type", json()).is_string() &&
           entry.value("path", json()).is_string();
  };
  if (!list.is_array() || list.size() > max_modules ||
      !std::all_of(list.begin(), list.end(), is_module)) {
    throw error(fmt::format("{} must list up to {} modules, each with a type and a path",
                            file.string(), max_modules));
  }
  std::vector<listed_module> modules;
  for (const json& entry : list) {
    const std::string type = entry["type"];
    const std::string path = entry["path"];
    if (!path.empty() && !stays_in_folder(path)) {
      throw error(fmt::format("{} has the path {}, which leaves the model's folder", file.string(),
                              in_quotes(path)));
    }
    const bool is_stock = type.starts_with("sentence_transformers.");
    modules.push_back({is_stock ? type.substr(type.rfind('.') + 1) : type, path});
  }
  return modules;
}

struct pooling_mode {
  std::string_view name;
  std::string_view older_key;
  pooling_kind kind;
};

constexpr auto pooling_modes = std::to_array<pooling_mode>({
    {"cls", "pooling_mode_cls_token", pooling_kind::first},
    {"mean", "pooling_mode_mean_tokens", pooling_kind::mean},
    {"max", "pooling_mode_max_tokens", pooling_kind::max},
    {"lasttoken", "pooling_mode_lasttoken", pooling_kind::last},
});

pooling_kind read_pooling_mode(const config& pooling) {
  std::vector<std::string> chosen = pooling.texts("pooling_mode");
  if (chosen.empty()) {
    std::ranges::copy_if(pooling.keys(), std::back_inserter(chosen), [&](const std::string& key) {
      return key.starts_with("pooling_mode_") && pooling.flag(key, false);
    });
  }
  if (chosen.size() != 1) {
    throw pooling.fault("pooling_mode",
                        fmt::format("has {} modes, but only one is supported", chosen.size()));
  }
  for (const auto& [name, older_key, kind] : pooling_modes) {
    if (chosen.front() == name || chosen.front() == older_key) {
      return kind;
    }
  }
  throw pooling.fault(in_quotes(chosen.front()),
                      "is not supported; only cls, mean, max and lasttoken are");
}

void read_pooling(const config& pooling, pooling_rules& into) {
  into.kind = read_pooling_mode(pooling);
  into.normalizes = false;
  if (!pooling.flag("include_prompt", true) && into.kind != pooling_kind::last) {
    throw pooling.fault("include_prompt", "is false, which is not supported");
  }
}

head_layer read_dense(const config& dense, const std::string& folder) {
  if (dense.flag("use_residual", false)) {
    throw dense.fault("use_residual", "is not supported");
  }
  for (const char* key : {"module_input_name", "module_output_name"}) {
    if (dense.text(key, "sentence_embedding") != "sentence_embedding") {
      throw dense.fault(key, "is supported only as sentence_embedding");
    }
  }
  const std::string function = dense.text("activation_function", "torch.nn.Tanh");
  if (!function.ends_with(".Tanh") && !function.ends_with(".Identity")) {
    throw dense.fault(
        "activation_function",
        fmt::format("is {}, but only Tanh and Identity are supported", in_quotes(function)));
  }
  return {"linear", dense.size("out_features"), dense.flag("bias", true),
          function.ends_with(".Tanh") ? activation::tanh : activation::none, folder};
}

void read_input_settings(const fs::path& folder, pooling_spec& into) {
  const config input = config::read_if_present(folder / input_settings_name);
  if (input.has("max_seq_length")) {
    into.trained_length = input.size("max_seq_length");
  }
  into.rules.lowers_case = input.flag("do_lower_case", false);

  const config settings = config::read_if_present(folder / sentence_settings_name);
  const config prompts = settings.section("prompts");
  for (const std::string& name : prompts.keys()) {
    into.rules.prompts[name] = prompts.text(name, "");
  }
  if (settings.has("default_prompt_name")) {
    into.rules.default_prompt = prompts.text(settings.text("default_prompt_name"));
  }
  if (settings.has("truncate_dim")) {
    into.rules.dimensions = settings.size("truncate_dim");
  }
}

}  // namespace

std::vector<std::string> module_file_names(const fs::path& folder) {
  std::vector<std::string> names;
  for (const auto& [kind, place] : read_module_list(folder)) {
    if (kind == "Pooling" || kind == "Dense") {
      names.push_back(fs::path(place) / "config.json");
    }
    if (kind == "Dense") {
      names.push_back(fs::path(place) / single_weights_name);
    }
  }
  return names;
}

void read_sentence_modules(const fs::path& folder, pooling_spec& into) {
  std::string previous;
  for (const auto& [kind, place] : read_module_list(folder)) {
    const bool is_pooled = previous == "Pooling" || previous == "Dense";
    if (kind == "Transformer" && previous.empty() && place.empty()) {
      read_input_settings(folder, into);
    } else if (kind == "Pooling" && previous == "Transformer" && !into.rules.scores_pairs) {
      read_pooling(config::read(folder / place / "config.json"), into.rules);
      into.origin = fs::path(place) / "config.json";
    } else if (kind == "Dense" && is_pooled && !place.empty()) {
      into.head.push_back(read_dense(config::read(folder / place / "config.json"), place));
    } else if (kind == "Normalize" && is_pooled) {
      into.rules.normalizes = true;
    } else {
      throw error(fmt::format(
          "{} has the module {} in {}, which is not supported there; the modules may be a "
          "Transformer in the model's own folder, a Pooling, any Dense and a Normalize, in that "
          "order",
          (folder / module_list_name).string(), in_quotes(kind), in_quotes(place)));
    }
    previous = kind;
  }
}

}  // namespace troupe
