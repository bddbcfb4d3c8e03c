#include "text/chat_template.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/log.hpp"
#include "text/jinja/json_reader.hpp"
#include "text/jinja/program.hpp"
#include "text/template_sources.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;
using jinja::dict;
using jinja::value;

jinja::program compile(const template_source& source) {
  try {
    return jinja::program(source.text);
  } catch (const error& cause) {
    throw error(
        fmt::format("the chat template in {} does not parse: {}; fix it or give another "
                    "with --chat-template",
                    source.origin, cause.what()));
  }
}

dict special_tokens_of(const fs::path& folder, dict config) {
  // A config that lists the added tokens is newer than the separate map, and replaces it.
  if (!config.get("added_tokens_decoder").is_defined()) {
    config.update(read_settings(folder / "special_tokens_map.json"));
  }
  dict candidates;
  for (const auto& [name, token] : config) {
    if (name.as_string().ends_with("_token")) {
      candidates.set(name, token);
    }
  }
  if (const value extra = config.get("extra_special_tokens"); extra.is_dict()) {
    candidates.update(extra.as_dict());
  }
  dict tokens;
  for (const auto& [name, token] : candidates) {
    if (const value text = token.is_dict() ? token.as_dict().get("content") : token;
        text.is_string()) {
      tokens.set(name, text);
    }
  }
  return tokens;
}

/// Like transformers, drops null fields and offers reasoning under the names that templates read.
value normalized_message(const dict& message) {
  value reasoning;
  for (const auto* name : {"reasoning", "thinking", "reasoning_content"}) {
    reasoning = message.get(name).is_given() ? message.get(name) : reasoning;
  }
  dict fields;
  if (reasoning.is_defined()) {
    fields.set("thinking", reasoning);
  }
  for (const auto& [name, field] : message) {
    if (!field.is_none()) {
      fields.set(name, field);
    }
  }
  if (reasoning.is_defined()) {
    fields.set("reasoning_content", reasoning);
  }
  return value::of(std::move(fields));
}

value read_messages(std::string_view messages_json) {
  const value parsed = jinja::value_from_json(messages_json, "the conversation");
  if (!parsed.is_sequence() || !parsed.is_true() ||
      !std::ranges::all_of(parsed.as_items(), &value::is_dict)) {
    throw error("messages must be a list of one or more objects");
  }
  jinja::value_list messages = parsed.as_items();
  for (value& message : messages) {
    message = normalized_message(message.as_dict());
  }
  return value::list(std::move(messages));
}

dict read_variables(std::string_view variables_json) {
  const value parsed = jinja::value_from_json(variables_json, "the set of template variables");
  if (!parsed.is_dict()) {
    throw error("the chat template's variables must be an object");
  }
  return parsed.as_dict();
}

}  // namespace

struct chat_template::contents {
  explicit contents(const template_sources& sources) : usual(compile(sources.at("default"))) {
    if (sources.contains("tool_use")) {
      for_tools = compile(sources.at("tool_use"));
      source = sources.at("tool_use").text;
    }
    source += sources.at("default").text;
  }

  jinja::program usual;
  std::optional<jinja::program> for_tools;
  dict special_tokens;
  std::string source;  ///< Of both.
  mutable std::once_flag has_abilities;
  mutable template_abilities abilities;
};

std::optional<chat_template> chat_template::load(const fs::path& folder,
                                                 const std::string& source_override) {
  const dict config = read_settings(folder / "tokenizer_config.json");
  const template_sources sources = source_override.empty() ? sources_in_folder(folder, config)
                                                           : sources_in_override(source_override);
  if (sources.empty()) {
    return std::nullopt;
  }
  auto loaded = std::make_shared<contents>(sources);
  loaded->special_tokens = special_tokens_of(folder, config);
  return chat_template(std::move(loaded));
}

std::optional<chat_template> chat_template::from_texts(const template_texts& texts,
                                                       const std::string& source_override) {
  const template_sources sources =
      source_override.empty() ? sources_in_texts(texts) : sources_in_override(source_override);
  if (sources.empty()) {
    return std::nullopt;
  }
  auto loaded = std::make_shared<contents>(sources);
  for (const auto& [name, text] : texts.special_tokens) {
    loaded->special_tokens.set(name, value::string(to_valid_utf8(text)));
  }
  return chat_template(std::move(loaded));
}

std::string chat_template::render(std::string_view messages_json, std::string_view variables_json,
                                  bool add_generation_prompt) const {
  try {
    dict variables = contents_->special_tokens;
    variables.set("tools", value::none());
    variables.set("documents", value::none());
    variables.update(read_variables(variables_json));
    variables.set("messages", read_messages(messages_json));
    variables.set("add_generation_prompt", value::boolean(add_generation_prompt));
    if (contents_->for_tools && variables.get("tools").is_given()) {
      return contents_->for_tools->render(variables);
    }
    return contents_->usual.render(variables);
  } catch (const error& cause) {
    throw error(cause.what(), "messages");
  }
}

bool chat_template::mentions_role(std::string_view role) const {
  return contents_->usual.has_string_literal(role) ||
         (contents_->for_tools && contents_->for_tools->has_string_literal(role));
}

bool chat_template::contains(std::string_view text) const {
  return contents_->source.find(text) != std::string::npos;
}

const template_abilities& chat_template::abilities() const {
  std::call_once(contents_->has_abilities, [&] { contents_->abilities = try_abilities(*this); });
  return contents_->abilities;
}

}  // namespace troupe
