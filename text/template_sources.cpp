#include "text/template_sources.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "text/jinja/json_reader.hpp"
#include "text/text_file.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;
using jinja::dict;
using jinja::value;

bool is_present(const fs::path& path) {
  std::error_code unreachable;
  return fs::exists(path, unreachable);
}

template_sources sources_in_jinja_files(const fs::path& folder) {
  template_sources sources;
  for (const auto& [name, file] :
       {std::pair("default", folder / "chat_template.jinja"),
        std::pair("default", folder / "additional_chat_templates/default.jinja"),
        std::pair("tool_use", folder / "additional_chat_templates/tool_use.jinja")}) {
    if (is_present(file)) {
      sources[name] = {read_utf8_file(file), file.string()};
    }
  }
  return sources;
}

template_sources sources_in_settings(const dict& settings, const fs::path& file) {
  const value entry = settings.get("chat_template");
  if (entry.is_string()) {
    return {{"default", {entry.as_string(), file.string()}}};
  }
  template_sources sources;
  if (!entry.is_given()) {
    return sources;
  }
  try {
    for (const value& named : entry.as_items()) {
      sources[named.as_dict().get("name").as_string()] = {
          named.as_dict().get("template").as_string(), file.string()};
    }
  } catch (const error&) {
    throw error(
        fmt::format("chat_template in {} must be a string, or a list of objects that have "
                    "a name and a template; --chat-template gives another",
                    file.string()));
  }
  return sources;
}

void require_default(const template_sources& sources, const std::string& origin) {
  if (!sources.empty() && !sources.contains("default")) {
    throw error(fmt::format(
        "{} has no chat template named 'default'; give one with --chat-template", origin));
  }
}

}  // namespace

dict read_settings(const fs::path& file) {
  return is_present(file) ? jinja::value_from_json_file(file).as_dict() : dict();
}

template_sources sources_in_override(const std::string& flag) {
  if (is_present(flag)) {
    const std::string text = read_utf8_file(flag);
    if (text.empty()) {
      log_warning(
          fmt::format("--chat-template names {}, which is empty, so every chat will fail", flag));
    }
    return {{"default", {text, flag}}};
  }
  if (flag.find_first_of("{}\n") == std::string::npos) {
    throw error(
        fmt::format("--chat-template names the file {}, which does not exist; give a "
                    "file's path or a template's text",
                    printable(flag)));
  }
  return {{"default", {flag, "--chat-template"}}};
}

template_sources sources_in_texts(const template_texts& texts) {
  template_sources sources;
  for (const auto& [name, text] : texts.templates) {
    sources[name] = {to_valid_utf8(text), texts.origin};
  }
  require_default(sources, texts.origin);
  return sources;
}

template_sources sources_in_folder(const fs::path& folder, const dict& config) {
  template_sources sources = sources_in_jinja_files(folder);
  if (sources.empty()) {
    sources = sources_in_settings(config, folder / "tokenizer_config.json");
  }
  if (sources.empty()) {
    // Only the processors of transformers read this file, so it yields to the tokenizer's own.
    const fs::path file = folder / "chat_template.json";
    sources = sources_in_settings(read_settings(file), file);
  }
  require_default(sources, folder.string());
  return sources;
}

}  // namespace troupe
