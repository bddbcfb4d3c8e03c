#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace troupe {

struct model_reference {
  std::string name;  ///< A Hugging Face id or a folder, either with any ":QUANT", or a file.
  std::string revision = "main";
  /// The file that no such repository is without. If there is none, the hub lists the files.
  std::string config_name = "config.json";
  bool needs_tokenizer = true;    ///< A draft head has none.
  bool is_asked_to_pool = false;  ///< A decoder then needs its modules, as an encoder always does.
};

/// Is given a model's folder, and throws if the model cannot be served.
using support_check = std::function<void(const std::filesystem::path& folder)>;

/// Returns a folder with config.json, tokenizer.json, the weights, and whichever files of settings
/// and chat templates the model has; or else a GGUF file. A model that is cached needs no network.
///
/// When it must download a folder, it calls `check_support` once all but the weights are there, so
/// that an unsupported model costs no gigabytes. A missing tokenizer.json is reported after that
/// call.
std::filesystem::path locate_model(const model_reference& model,
                                   const support_check& check_support);

/// The folder of an adapter, which `name` is or has as its Hugging Face id.
std::filesystem::path locate_adapter(const std::string& name);

}  // namespace troupe
