#include "text/grammar/json_schema.hpp"

#include <fmt/core.h>
#include <xgrammar/xgrammar.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "base/json.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

constexpr std::array unsupported_keywords = {
    "not",          "if",       "dependentRequired", "dependentSchemas",
    "dependencies", "contains", "$dynamicRef",       "$recursiveRef"};

/// Of these XGrammar reads only the first that it finds, and nothing beside it.
constexpr std::array sole_keywords = {"$ref", "const", "enum", "anyOf", "oneOf", "allOf"};

struct typed_keyword {
  const char* name;
  const char* type;
};

constexpr auto typed_keywords = std::to_array<typed_keyword>({
    {"properties", "object"},
    {"required", "object"},
    {"additionalProperties", "object"},
    {"unevaluatedProperties", "object"},
    {"patternProperties", "object"},
    {"propertyNames", "object"},
    {"minProperties", "object"},
    {"maxProperties", "object"},
    {"items", "array"},
    {"prefixItems", "array"},
    {"unevaluatedItems", "array"},
    {"minItems", "array"},
    {"maxItems", "array"},
    {"pattern", "string"},
    {"minLength", "string"},
    {"maxLength", "string"},
    {"minimum", "number"},
    {"maximum", "number"},
    {"exclusiveMinimum", "number"},
    {"exclusiveMaximum", "number"},
    {"multipleOf", "number"},
});

/// XGrammar takes two schemas for the same if they differ only under these keys, even where those
/// are the names of properties.
constexpr std::array annotations = {"title",     "default",    "description",
                                    "examples",  "deprecated", "readOnly",
                                    "writeOnly", "$comment",   "$schema"};

/// As a pattern in printable ASCII spells them.
constexpr auto escaped_characters = std::to_array<std::string_view>(
    {"\"", "\\\"", "\\\\", "\\n", "\\r", "\\t", "\\f", "\\v", "\\x0", "\\x1", "\\x22", "\\x5c",
     "\\x5C", "\\u000", "\\u001", "\\u{9}", "\\u{a}", "\\u{d}"});

[[noreturn]] void refuse(const std::string& place, std::string_view complaint) {
  throw error(fmt::format("at {}, {}", in_quotes(place), complaint));
}

bool has_member(const json& list, const json& value) {
  return list.is_array() && std::find(list.begin(), list.end(), value) != list.end();
}

/// `types` is the value of a `type` keyword.
bool admits_type(const json& types, const json& type) {
  return types == type || has_member(types, type) ||
         (type == "integer" && admits_type(types, "number"));
}

const char* type_of(const json& value) {
  const bool is_whole = value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
  return is_whole ? "integer" : value.type_name();
}

/// Only in a pattern of printable ASCII does XGrammar keep a class from matching raw quotes.
std::string in_printable_ascii(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const utf8_character next = first_character(pattern);
    const auto code = static_cast<std::uint32_t>(next.code);
    result += code >= ' ' && code <= '~' ? std::string(1, pattern.front())
                                         : fmt::format("\\u{{{:x}}}", code);
    pattern.remove_prefix(next.size_bytes);
  }
  return result;
}

/// Outside classes, which mostly name them only to exclude them.
bool spells_escaped_character(std::string_view pattern) {
  bool is_in_class = false;
  for (std::size_t at = 0; at < pattern.size(); at += pattern[at] == '\\' ? 2 : 1) {
    const std::string_view rest = pattern.substr(at);
    const auto begins = [&](std::string_view spelling) { return rest.starts_with(spelling); };
    is_in_class = pattern[at] == '[' || (is_in_class && pattern[at] != ']');
    if (!is_in_class && std::ranges::any_of(escaped_characters, begins)) {
      return true;
    }
  }
  return false;
}

/// XGrammar's automaton leaves out what JSON escapes. If no match remains, it falls back on rules
/// that write those characters raw.
void check_pattern(const std::string& pattern, const std::string& place) {
  const json alone{{"type", "string"}, {"pattern", pattern}};
  if (spells_escaped_character(pattern) &&
      xgrammar::Grammar::FromJSONSchema(alone.dump()).ToString().find("json_string=true") ==
          std::string::npos) {
    refuse(place,
           "a 'pattern' that needs a quote, a backslash or a control character is not supported");
  }
}

/// XGrammar writes a bounded number with at most six decimals, and else no number at all.
void check_range(const json& schema, const std::string& place) {
  constexpr double exact_steps = 1e15;
  const auto steps = [&](const char* name, double otherwise) {
    if (!schema.contains(name) || !schema[name].is_number()) {
      return otherwise;
    }
    const double bound = std::clamp(schema[name].get<double>() * 1e6, -exact_steps, exact_steps);
    const double rounding = std::abs(bound) * 1e-15;
    return std::abs(bound - std::round(bound)) <= rounding ? std::round(bound) : bound;
  };
  const double least = std::max(std::ceil(steps("minimum", -exact_steps)),
                                std::floor(steps("exclusiveMinimum", -exact_steps)) + 1);
  const double greatest = std::min(std::floor(steps("maximum", exact_steps)),
                                   std::ceil(steps("exclusiveMaximum", exact_steps)) - 1);
  if (least > greatest && least < exact_steps && greatest > -exact_steps) {
    refuse(place, "no number of at most six decimals lies between the minimum and the maximum");
  }
}

/// Copies may hold schemas that are copied in their turn, so a few levels would fill any memory.
class copy_budget {
public:
  json copy_of(const json& original, const std::string& place) {
    constexpr std::size_t max_copied_bytes = std::size_t{1} << 20;
    copied_bytes_ += original.dump().size();
    if (copied_bytes_ > max_copied_bytes) {
      refuse(place, fmt::format("the schema grows by more than the limit of {} MiB, as "
                                "'additionalProperties' is repeated for each 'required' name, or "
                                "'type' for each alternative; put the repeated schema in '$defs'",
                                max_copied_bytes >> 20));
    }
    return original;
  }

private:
  std::size_t copied_bytes_ = 0;
};

class schema_rewriter {
public:
  schema_rewriter(json& root, copy_budget& copies, bool is_written_as_json = true)
      : root_(root), copies_(copies), is_written_as_json_(is_written_as_json) {}

  void run() {
    while (!open_references_.empty()) {
      const std::string reference = std::move(open_references_.back());
      open_references_.pop_back();
      rewrite(resolve(reference, reference), reference);
    }
  }

private:
  void rewrite(json& schema, const std::string& place) {
    if (!schema.is_object()) {
      return;
    }
    refuse_malformed(schema, place);
    refuse_unsupported(schema, place);
    keep_distinct(schema);
    const auto sole = std::ranges::find_if(sole_keywords,
                                           [&](const char* name) { return schema.contains(name); });
    if (sole != sole_keywords.end()) {
      rewrite_sole(schema, *sole, place);
    } else {
      rewrite_typed(schema, place);
    }
    rewrite_parts(schema, place);
  }

  /// XGrammar names the other faults well enough.
  static void refuse_malformed(const json& schema, const std::string& place) {
    const auto require = [&](const char* name, std::string_view type) {
      if (schema.contains(name) && schema[name].type_name() != type) {
        refuse(place, fmt::format("'{}' must be a JSON {}", name, type));
      }
    };
    require("properties", "object");
    require("required", "array");
    require("format", "string");
    require("pattern", "string");
    if (const json most = schema.value("maxLength", json(0)); most.is_number() && most < 0) {
      refuse(place, "'maxLength' must not be negative");
    }
    for (const char* name : {"anyOf", "oneOf"}) {
      if (schema.contains(name) && schema[name].empty()) {
        refuse(place, fmt::format("'{}' must hold at least one schema", name));
      }
    }
  }

  static void refuse_unsupported(const json& schema, const std::string& place) {
    for (const char* name : unsupported_keywords) {
      if (schema.contains(name)) {
        refuse(place, fmt::format("'{}' is not supported", name));
      }
    }
    if (schema.contains("uniqueItems") && schema["uniqueItems"] != false) {
      refuse(place, "'uniqueItems' is not supported");
    }
    if (schema.contains("allOf") && schema["allOf"].size() != 1) {
      refuse(place, "'allOf' is supported with only one schema");
    }
  }

  void keep_distinct(json& schema) {
    const auto is_property = [&](const char* name) { return schema["properties"].contains(name); };
    const auto is_structured = [](const json& value) { return value.is_structured(); };
    if ((schema.contains("properties") && std::ranges::any_of(annotations, is_property)) ||
        (schema.contains("const") && is_structured(schema["const"])) ||
        (schema.contains("enum") &&
         std::any_of(schema["enum"].begin(), schema["enum"].end(), is_structured))) {
      schema["x-distinct"] = ++distinct_schemas_;
    }
  }

  void rewrite_sole(json& schema, const std::string& keyword, const std::string& place) {
    if (keyword == "const" && schema.contains("enum") &&
        has_member(schema["enum"], schema["const"])) {
      schema.erase("enum");
    }
    const auto refuse_beside = [&](const char* name) {
      if (name != keyword && schema.contains(name)) {
        refuse(place, fmt::format("'{}' is not supported beside '{}'", name, keyword));
      }
    };
    std::ranges::for_each(sole_keywords, refuse_beside);
    std::ranges::for_each(typed_keywords, refuse_beside, &typed_keyword::name);
    if (schema.contains("type")) {
      apply_type(schema, keyword, place);
    }
    if (keyword == "$ref") {
      resolve(schema[keyword], place);
      if (const auto reference = schema[keyword].get<std::string>();
          references_.insert(reference).second) {
        open_references_.push_back(reference);
      }
    } else if (keyword == "oneOf" && schema.contains("discriminator")) {
      // It promises that no two overlap, which XGrammar cannot see through references.
      json options = std::move(schema[keyword]);
      schema.erase(keyword);
      schema["anyOf"] = std::move(options);
    }
  }

  void apply_type(json& schema, const std::string& keyword, const std::string& place) {
    const json types = schema["type"];
    const auto is_foreign = [&](const json& value) { return !admits_type(types, type_of(value)); };
    json& value = schema[keyword];
    if (keyword == "const") {
      if (is_foreign(value)) {
        refuse(place, "'const' is not of the 'type'");
      }
    } else if (keyword == "$ref") {
      narrow(schema, types, keyword, place);
    } else if (value.is_array() && keyword == "enum") {
      std::erase_if(value.get_ref<json::array_t&>(), is_foreign);
    } else if (value.is_array()) {
      for (json& option : value) {
        narrow(option, types, keyword, place);
      }
    }
  }

  void narrow(json& option, const json& types, const std::string& keyword,
              const std::string& place) {
    const bool is_reference = option.contains("$ref");
    json& target = is_reference ? resolve(option["$ref"], place) : option;
    if (!is_reference && option.is_object() && !option.contains("type")) {
      option["type"] = copies_.copy_of(types, place);
    } else if (!target.contains("type") || !admits_type(types, target["type"])) {
      refuse(place, fmt::format("'type' beside '{}' has to be that of its schemas", keyword));
    }
  }

  void rewrite_typed(json& schema, const std::string& place) const {
    for (const auto& [name, type] : typed_keywords) {
      if (!schema.contains("type") && schema.contains(name)) {
        schema["type"] = type;
      }
    }
    if (!schema.contains("type")) {
      return;
    }
    if (schema.contains("pattern")) {
      schema["pattern"] = in_printable_ascii(schema["pattern"].get<std::string>());
      if (is_written_as_json_) {
        check_pattern(schema["pattern"], place);
      }
      // XGrammar would follow the format alone, which only annotates.
      schema.erase("format");
    }
    if (admits_type(schema["type"], "number")) {
      check_range(schema, place);
    }
    if (admits_type(schema["type"], "object")) {
      rewrite_object(schema, place);
    }
    // It allows only the items that a schema describes, which here would be too few.
    const bool lacks_items = !schema.contains("prefixItems") ||
                             schema.value("minItems", json(0)) > json(schema["prefixItems"].size());
    if (admits_type(schema["type"], "array") && lacks_items && !schema.contains("items") &&
        !schema.contains("unevaluatedItems")) {
      schema["items"] = true;
    }
  }

  void rewrite_object(json& schema, const std::string& place) const {
    if (!schema.contains("properties") && !schema.contains("additionalProperties") &&
        !schema.contains("unevaluatedProperties")) {
      schema["additionalProperties"] = true;
    }
    // XGrammar requires only what is among the properties.
    const json others =
        schema.value("additionalProperties", schema.value("unevaluatedProperties", json(true)));
    for (const json& name : schema.value("required", json::array())) {
      if (!name.is_string()) {
        refuse(place, "'required' must hold only strings");
      }
      if (const auto key = name.get<std::string>(); !schema["properties"].contains(key)) {
        if (others == false) {
          refuse(place, fmt::format("{} is required, but is no property", in_quotes(key)));
        }
        schema["properties"][key] = copies_.copy_of(others, place);
      }
    }
    const bool has_names = schema.contains("properties") && !schema["properties"].empty();
    const bool has_patterns = schema.contains("patternProperties");
    if (has_names ? has_patterns || schema.contains("propertyNames")
                  : has_patterns && schema.contains("propertyNames")) {
      refuse(place,
             "only one of 'properties' (or 'required'), 'patternProperties' and 'propertyNames' "
             "is supported at a time");
    }
  }

  void rewrite_parts(json& schema, const std::string& place) {
    for (const char* name : {"items", "unevaluatedItems", "additionalProperties",
                             "unevaluatedProperties", "propertyNames"}) {
      if (schema.contains(name)) {
        rewrite(schema[name], fmt::format("{}/{}", place, name));
      }
    }
    for (const char* name :
         {"properties", "patternProperties", "prefixItems", "anyOf", "oneOf", "allOf"}) {
      if (schema.contains(name) && schema[name].is_structured()) {
        for (const auto& part : schema[name].items()) {
          rewrite(part.value(), fmt::format("{}/{}/{}", place, name, excerpt(part.key())));
        }
      }
    }
  }

  json& resolve(const json& reference, const std::string& place) {
    const std::string text = reference.is_string() ? reference.get<std::string>() : "";
    if (text != "#" && !text.starts_with("#/")) {
      refuse(place, "'$ref' must be '#' or begin with '#/'");
    }
    json* target = &root_;
    for (std::size_t slash = 1; slash < text.size();) {
      const std::size_t next = std::min(text.find('/', slash + 1), text.size());
      const std::string key = text.substr(slash + 1, next - slash - 1);
      if (!target->contains(key)) {
        refuse(place, fmt::format("'$ref' names {}, which does not exist", in_quotes(text)));
      }
      target = &(*target)[key];
      slash = next;
    }
    return *target;
  }

  json& root_;
  copy_budget& copies_;
  bool is_written_as_json_;  ///< Arguments in XML need no escapes.
  std::set<std::string> references_{"#"};
  std::vector<std::string> open_references_{"#"};
  int distinct_schemas_ = 0;
};

void rewrite_format(json& format, copy_budget& copies) {
  if (format.contains("json_schema")) {
    const bool is_json = format.value("style", json("json")) == "json";
    schema_rewriter(format["json_schema"], copies, is_json).run();
    if (format["max_whitespace_cnt"].is_null()) {
      format["max_whitespace_cnt"] = max_json_whitespace;
    }
  } else if (format.is_structured()) {
    for (json& part : format) {
      rewrite_format(part, copies);
    }
  }
}

json format_of_structures(const json& older) {
  json tags = json::array();
  for (const json& structure : older.at("structures")) {
    if (!older.contains("triggers") || !structure.contains("begin") ||
        !structure.contains("schema") || !structure.contains("end")) {
      throw error("'structures' need 'triggers', and each a 'begin', a 'schema' and an 'end'");
    }
    json& tag = tags.emplace_back();
    tag["type"] = "tag";
    tag["begin"] = structure.at("begin");
    tag["content"]["type"] = "json_schema";
    tag["content"]["json_schema"] = structure.at("schema");
    tag["end"] = structure.at("end");
  }
  json format;
  format["type"] = "triggered_tags";
  format["triggers"] = older.value("triggers", json::array());
  format["tags"] = std::move(tags);
  return format;
}

}  // namespace

std::string enforceable_schema(std::string_view source) {
  json schema = parse_json(source, "the schema");
  copy_budget copies;
  schema_rewriter(schema, copies).run();
  return schema.dump();
}

std::string enforceable_structural_tag(std::string_view source) {
  json tag = parse_json(source, "the structural tag");
  if (tag.contains("structures")) {
    json format = format_of_structures(tag);
    tag = json::object();
    tag["format"] = std::move(format);
  }
  copy_budget copies;
  rewrite_format(tag, copies);
  return tag.dump();
}

}  // namespace troupe
