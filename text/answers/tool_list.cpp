#include "text/answers/tool_list.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"
#include "base/excerpt.hpp"

namespace troupe {
namespace {

/// References can form circles, so only so many schemas are looked at for one parameter.
constexpr int max_schema_visits = 32;

/// Null if there is none.
const json& member(const json& object, const char* key) {
  static const json absent;
  return object.contains(key) ? object[key] : absent;
}

const std::string& checked_name(const json& tool, std::size_t index) {
  const auto require = [&](bool holds, std::string_view part, std::string_view complaint) {
    if (!holds) {
      const std::string path = fmt::format("tools[{}]{}", index, part);
      throw error(fmt::format("'{}' {}", path, complaint), path);
    }
  };
  require(tool.is_object(), "", "must be an object");
  require(member(tool, "type").is_null() || member(tool, "type") == "function", ".type",
          "must be \"function\"; other tools are not supported");
  const json& function = member(tool, "function");
  require(function.is_object(), ".function", "must be an object");
  const auto* name = member(function, "name").get_ptr<const std::string*>();
  require(name != nullptr && !name->empty() && name->size() <= max_tool_name_bytes &&
              name->find_first_not_of(tool_name_alphabet) == std::string::npos,
          ".function.name",
          fmt::format("must be 1 to {} ASCII letters, digits, '_', '-', '.', ':' or '/'",
                      max_tool_name_bytes));
  const json& description = member(function, "description");
  require(description.is_null() || description.is_string(), ".function.description",
          "must be a string");
  const json& strict = member(function, "strict");
  require(strict.is_null() || strict.is_boolean(), ".function.strict", "must be true or false");
  const json& parameters = member(function, "parameters");
  const json& type = member(parameters, "type");
  require((parameters.is_null() || parameters.is_object()) && (type.is_null() || type == "object"),
          ".function.parameters", "must be the JSON schema of an object");
  return *name;
}

void add_type(const json& type, value_kinds& kinds) {
  kinds.null |= type == "null";
  kinds.boolean |= type == "boolean";
  kinds.number |= type == "number" || type == "integer";
  kinds.structure |= type == "object" || type == "array";
  kinds.string |= type == "string";
}

/// Finds what the schemas of one tool's parameters allow.
class kind_finder {
public:
  explicit kind_finder(const json& root) {
    for (const char* place : {"$defs", "definitions"}) {
      if (const json& definitions = member(root, place); definitions.is_object()) {
        for (const auto& [name, schema] : definitions.get_ref<const json::object_t&>()) {
          definitions_[fmt::format("#/{}/{}", place, name)] = &schema;
        }
      }
    }
  }

  value_kinds find(const json& schema) {
    value_kinds kinds;
    visits_left_ = max_schema_visits;
    visit(schema, kinds);
    return kinds;
  }

private:
  void visit(const json& schema, value_kinds& kinds) {
    --visits_left_;
    // A value that is no array iterates as itself.
    each_of(member(schema, "type"), [&](const json& type) { add_type(type, kinds); });
    for (const char* key : {"enum", "const"}) {
      each_of(member(schema, key), [&](const json& value) { add_type(value.type_name(), kinds); });
    }
    for (const char* key : {"enum", "const", "pattern", "format", "maxLength"}) {
      kinds.is_trimmed |= schema.contains(key);
    }
    for (const char* key : {"anyOf", "oneOf", "allOf"}) {
      each_of(member(schema, key), [&](const json& part) {
        if (visits_left_ > 0) {
          visit(part, kinds);
        }
      });
    }
    if (const auto* name = member(schema, "$ref").get_ptr<const std::string*>();
        name != nullptr && visits_left_ > 0 && definitions_.contains(*name)) {
      visit(*definitions_[*name], kinds);
    }
  }

  template <class Action>
  static void each_of(const json& values, Action act) {
    int left = max_schema_visits;
    for (auto value = values.begin(); value != values.end() && left-- > 0; ++value) {
      act(*value);
    }
  }

  std::map<std::string, const json*> definitions_;
  int visits_left_ = 0;
};

}  // namespace

json checked_tools(const tool_use& use) {
  json tools = use.tools_json.empty() ? json::array() : parse_json(use.tools_json, "'tools'");
  if (!tools.is_array() || tools.size() > max_tools) {
    throw error(fmt::format("'tools' must be an array of at most {} tools", max_tools), "tools");
  }
  std::set<std::string_view> names;
  for (const json& tool : tools) {
    if (const std::string& name = checked_name(tool, names.size()); !names.insert(name).second) {
      throw error(fmt::format("'tools' has two tools named '{}'", name), "tools");
    }
  }
  if (use.choice == tool_choice::required && tools.empty()) {
    throw error("'tool_choice' requires a call, but there are no 'tools'", "tool_choice");
  }
  if (use.choice == tool_choice::named && !names.contains(use.name)) {
    throw error(
        fmt::format("'tool_choice' names '{}', which is not among the 'tools'", excerpt(use.name)),
        "tool_choice");
  }
  return tools;
}

std::vector<offered_tool> offered_tools(const json& tools, const call_format& format) {
  std::vector<offered_tool> offered;
  for (const json& tool : tools) {
    offered.push_back({.name = tool["function"]["name"].get<std::string>()});
    const json& schema = member(tool["function"], "parameters");
    const json& properties = member(schema, "properties");
    if (format.xml != nullptr && properties.is_object()) {
      kind_finder finder(schema);
      for (const auto& [name, property] : properties.get_ref<const json::object_t&>()) {
        offered.back().parameters[name] = finder.find(property);
      }
    }
  }
  return offered;
}

}  // namespace troupe
