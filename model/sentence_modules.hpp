#pragma once

// The files with which sentence-transformers describes what follows a model's layers.

#include <filesystem>
#include <string>
#include <vector>

#include "model/pooling_spec.hpp"

namespace troupe {

constexpr const char* module_list_name = "modules.json";
constexpr const char* sentence_settings_name = "config_sentence_transformers.json";
constexpr const char* input_settings_name = "sentence_bert_config.json";

/// The files that the folder's modules cannot do without. Empty if it lists none.
std::vector<std::string> module_file_names(const std::filesystem::path& folder);

/// Lays what the files say over `into`. Throws `error` for a module or a setting that Troupe lacks.
void read_sentence_modules(const std::filesystem::path& folder, pooling_spec& into);

}  // namespace troupe
