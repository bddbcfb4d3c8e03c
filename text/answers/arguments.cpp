#include "text/answers/arguments.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "text/jinja/json_reader.hpp"
#include "text/jinja/json_writer.hpp"
#include "text/jinja/literals.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

bool is_allowed(const json& value, const value_kinds& allowed) {
  if (!allowed.string) {
    return true;
  }
  return (value.is_null() && allowed.null) || (value.is_boolean() && allowed.boolean) ||
         (value.is_number() && allowed.number) || (value.is_structured() && allowed.structure);
}

/// Templates print earlier values as Python does, and models follow them.
std::string_view without_python_words(std::string_view text) {
  if (text == "True") {
    return "true";
  }
  if (text == "False") {
    return "false";
  }
  return text == "None" ? "null" : text;
}

/// A list or a dict as Python prints it. Whether the result is JSON remains to be checked.
std::string without_python_spelling(std::string_view text) {
  std::string result;
  try {
    while (!text.empty()) {
      std::size_t size = std::max<std::size_t>(text.find_first_of("'\"[]{},: \t\r\n"), 1);
      if (text.front() == '\'' || text.front() == '"') {
        const jinja::literal quoted = jinja::read_string_literal(text);
        result += jinja::to_json(quoted.meaning);
        size = quoted.size_bytes;
      } else {
        result += without_python_words(text.substr(0, size));
      }
      text.remove_prefix(std::min(size, text.size()));
    }
  } catch (const error&) {
    return "";
  }
  return result;
}

}  // namespace

std::string_view without_white_space_around(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(white_space) + 1);
  return text.substr(std::min(text.size(), text.find_first_not_of(white_space)));
}

object_scanner::status object_scanner::push(char byte) {
  if (depth_ == 0 && byte != '{') {
    return is_white_space(byte) ? status::before : status::broken;
  }
  if (in_string_) {
    in_string_ = is_escaped_ || byte != '"';
    is_escaped_ = !is_escaped_ && byte == '\\';
    return status::inside;
  }
  in_string_ = byte == '"';
  depth_ += byte == '{' || byte == '[' ? 1 : 0;
  depth_ -= byte == '}' || byte == ']' ? 1 : 0;
  // A tag shows that the model has gone on without closing the object.
  if (byte == '<' || depth_ > max_arguments_depth) {
    return status::broken;
  }
  return depth_ == 0 ? status::complete : status::inside;
}

std::optional<json> parse_object(std::string_view text) {
  object_scanner scanner;
  for (const char byte : text) {
    if (scanner.push(byte) == object_scanner::status::broken) {
      return std::nullopt;
    }
  }
  try {
    return parse_json(text, "a call");
  } catch (const error&) {
    return std::nullopt;
  }
}

std::string xml_value_as_json(std::string_view text, const value_kinds& allowed) {
  const std::string_view trimmed = without_white_space_around(text);
  std::string literal(without_python_words(trimmed));
  if (allowed.structure && trimmed.find_first_of("[{") == 0 && !json::accept(literal)) {
    literal = without_python_spelling(trimmed);
  }
  if (json::accept(literal)) {
    const auto wrapped = parse_object(R"({"":)" + literal + "}");
    if (wrapped && is_allowed(wrapped->front(), allowed)) {
      return literal;
    }
  }
  // The tags stand on lines of their own.
  text.remove_prefix(text.starts_with('\n') ? 1 : 0);
  text.remove_suffix(text.ends_with('\n') ? 1 : 0);
  return json(to_valid_utf8(allowed.is_trimmed ? trimmed : text)).dump();
}

std::string spaced_json(const json& value) {
  return jinja::to_json(jinja::value_from_json(value.dump(), "a tool or a call"));
}

}  // namespace troupe
