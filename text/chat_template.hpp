#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "text/template_abilities.hpp"

namespace troupe {

/// What a model's file holds of chat templates.
struct template_texts {
  std::string origin;                                 ///< For errors.
  std::map<std::string, std::string> templates;       ///< By name, such as "default" or "tool_use".
  std::map<std::string, std::string> special_tokens;  ///< By variable, such as "bos_token".
};

/// Turns a conversation into a prompt, as `apply_chat_template` of transformers does.
/// It is immutable, so any number of threads can render at once.
class chat_template {
public:
  /// Reads the template and the special tokens of the model in `folder`; empty if it has no
  /// template. `source_override`, unless empty, takes the template's place: it is a file's path or
  /// the template's text. Throws `error` with the file and line if the template does not parse.
  static std::optional<chat_template> load(const std::filesystem::path& folder,
                                           const std::string& source_override);
  static std::optional<chat_template> from_texts(const template_texts& texts,
                                                 const std::string& source_override);

  /// `messages_json` is a JSON array, and `variables_json` a JSON object of further variables,
  /// such as `tools`. Every failure throws `error` with the param "messages".
  std::string render(std::string_view messages_json, std::string_view variables_json,
                     bool add_generation_prompt) const;

  /// Whether the template names `role` as a string literal.
  bool mentions_role(std::string_view role) const;

  /// Whether `text` stands anywhere in the template's source.
  bool contains(std::string_view text) const;

  /// They are found when they are first asked for.
  const template_abilities& abilities() const;

private:
  struct contents;

  explicit chat_template(std::shared_ptr<const contents> loaded) : contents_(std::move(loaded)) {}

  std::shared_ptr<const contents> contents_;
};

}  // namespace troupe
