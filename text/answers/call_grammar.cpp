#include "text/answers/call_grammar.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "text/grammar/json_schema.hpp"

namespace troupe {
namespace {

bool is_strict(const json& tool) {
  const json& function = tool["function"];
  return function.contains("strict") && function["strict"] == true;
}

// XGrammar's structural tags.

json node(const char* type, const char* key, json value) {
  json made;
  made["type"] = type;
  made[key] = std::move(value);
  return made;
}

json literal(std::string_view text) {
  return node("const_string", "value", text);
}

template <class... Elements>
json sequence(Elements... elements) {
  json list = json::array();
  (list.push_back(std::move(elements)), ...);
  return node("sequence", "elements", std::move(list));
}

json following(json schema) {
  return node("json_schema", "json_schema", std::move(schema));
}

json language_of(const output_constraint& constraint) {
  switch (constraint.kind) {
    case constraint_kind::json_schema:
      return following(parse_json(constraint.source, constraint.param));
    case constraint_kind::regex:
      return node("regex", "pattern", constraint.source);
    case constraint_kind::grammar:
      if (constraint.source.find("::=") == std::string::npos) {
        throw error("beside tools, a grammar must be in EBNF, not Lark", constraint.param);
      }
      return node("grammar", "grammar", constraint.source);
    default:
      return parse_json(enforceable_structural_tag(constraint.source), constraint.param)["format"];
  }
}

json schema_of(const json& tool, bool is_held_to_it) {
  json schema = is_held_to_it ? tool["function"].value("parameters", json()) : json();
  if (schema.is_null()) {
    schema["additionalProperties"] = !is_held_to_it;
  }
  schema["type"] = "object";
  return schema;
}

class grammar_writer {
public:
  grammar_writer(const call_demands& demands, bool holds_all_to_schemas) : format_(demands.format) {
    const bool is_named = demands.use.choice == tool_choice::named;
    takes_several_ = demands.use.allows_several && format_.takes_several && !is_named;
    for (const json& tool : demands.tools) {
      const auto& name = tool["function"]["name"].get_ref<const std::string&>();
      if (!is_named || name == demands.use.name) {
        json call = node("tag", "begin", name + std::string(format_.after_name));
        call["content"] = following(schema_of(tool, holds_all_to_schemas || is_strict(tool)));
        call["content"]["style"] = format_.xml != nullptr ? format_.xml->grammar_style : "json";
        call["end"] = format_.after_arguments;
        calls_.push_back(std::move(call));
      }
    }
  }

  json only_calls() const { return sequence(literal(format_.markers[0]), after_marker()); }

  /// Any text, until a call begins. The answer ends with its calls.
  json text_then_calls() const {
    json rules = json::array();
    for (const std::string_view marker : format_.markers) {
      if (!marker.empty()) {
        rules.push_back(json::array({marker, after_marker()}));
      }
    }
    // Without a marker, only a tool's name tells a call from other JSON. Just one such call is
    // taken, or the grammar would grow with the square of the tools.
    for (const json& call : format_.may_lack_marker ? calls_ : json::array()) {
      const std::string end = call["end"].get<std::string>().append(format_.list_close);
      rules.push_back(json::array({format_.before_first_name() + call["begin"].get<std::string>(),
                                   sequence(call["content"], literal(end))}));
    }
    json made = node("dispatch", "rules", std::move(rules));
    made["loop"] = false;
    return made;
  }

private:
  json after_marker() const {
    json calls = node("tags_with_separator", "tags", calls_);
    calls["separator"] = format_.before_next_name();
    calls["at_least_one"] = true;
    calls["stop_after_first"] = !takes_several_;
    return sequence(literal(format_.before_first_name()), std::move(calls),
                    literal(format_.list_close));
  }

  const call_format& format_;
  bool takes_several_ = false;
  json calls_ = json::array();
};

}  // namespace

bool needs_grammar(const call_demands& demands) {
  return demands.use.choice != tool_choice::automatic || demands.content ||
         (!demands.use.allows_several && demands.format.takes_several) ||
         std::ranges::any_of(demands.tools, is_strict);
}

output_constraint call_grammar(const call_demands& demands, bool holds_all_to_schemas) {
  const grammar_writer writer(demands, holds_all_to_schemas);
  json format;
  if (demands.use.choice != tool_choice::automatic) {
    format = writer.only_calls();
  } else if (demands.content) {
    json content = sequence(literal(demands.before_content), language_of(*demands.content));
    format = node("or", "elements", json::array({writer.only_calls(), std::move(content)}));
  } else {
    format = writer.text_then_calls();
  }
  return {constraint_kind::structural_tag,
          node("structural_tag", "format", std::move(format)).dump(), "tools"};
}

}  // namespace troupe
