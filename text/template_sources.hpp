#pragma once

// Where the texts of a model's chat templates are. Each function throws `error`.

#include <filesystem>
#include <map>
#include <string>

#include "text/chat_template.hpp"
#include "text/jinja/dict.hpp"

namespace troupe {

struct template_source {
  std::string text;
  std::string origin;  ///< A file or a flag, for errors.
};

/// By name, such as "default" or "tool_use".
using template_sources = std::map<std::string, template_source>;

/// Empty if there is no such file.
jinja::dict read_settings(const std::filesystem::path& file);

/// `flag` is the value of --chat-template.
template_sources sources_in_override(const std::string& flag);
template_sources sources_in_texts(const template_texts& texts);
/// `config` is the folder's tokenizer_config.json.
template_sources sources_in_folder(const std::filesystem::path& folder, const jinja::dict& config);

}  // namespace troupe
