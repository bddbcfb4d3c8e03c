#include "engine/tool_prompt.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/keyed_random.hpp"
#include "engine/message_parts.hpp"
#include "text/answers/arguments.hpp"
#include "text/answers/formats.hpp"

namespace troupe {
namespace {

bool has_text(const json& object, const char* key) {
  return object.contains(key) && object[key].is_string();
}

bool has_calls(const json& message) {
  return message.contains("tool_calls") && message["tool_calls"].is_array() &&
         !message["tool_calls"].empty() &&
         std::ranges::all_of(message["tool_calls"], [](const json& call) {
           return call.contains("function") && has_text(call["function"], "name");
         });
}

bool is_result(const json& message) {
  return message["role"] == "tool";
}

json content_of(const json& message) {
  const json content = message.value("content", json());
  return content.is_null() ? json("") : content;
}

std::string arguments_as_text(const call_format& format, const json& arguments) {
  if (format.xml == nullptr || !arguments.is_object()) {
    return spaced_json(arguments);
  }
  std::string text;
  for (const auto& [key, value] : arguments.get_ref<const json::object_t&>()) {
    const std::string shown = value.is_string() ? value.get<std::string>() : spaced_json(value);
    const std::string rest = format.xml->marks_strings
                                 ? fmt::format(R"(" string="{}">{})", value.is_string(), shown)
                                 : fmt::format(">\n{}\n", shown);
    text += fmt::format("{}{}{}{}{}", text.empty() ? "" : "\n", format.xml->parameter_open, key,
                        rest, format.xml->parameter_close);
  }
  return text;
}

std::string calls_as_text(const call_format& format, const json& calls) {
  std::string text(format.markers[0]);
  std::string lead = format.before_first_name();
  for (const json& call : calls) {
    const json& function = call["function"];
    text += fmt::format("{}{}{}{}{}", lead, function["name"].get<std::string>(), format.after_name,
                        arguments_as_text(format, function.value("arguments", json::object())),
                        format.after_arguments);
    lead = format.before_next_name();
  }
  return text.append(format.list_close);
}

void describe_tools(const chat_template& source, const json& tools, json& messages) {
  std::string text = "You can call these tools:\n<tools>\n";
  for (const json& tool : tools) {
    text += spaced_json(tool) + "\n";
  }
  const json sample = parse_json(
      R"([{"function": {"name": "TOOL_NAME", "arguments": {"PARAMETER": "VALUE"}}}])", "a sample");
  text += "</tools>\n\nTo call one, answer in this form, and wait for its result:\n" +
          calls_as_text(call_format_of(source), sample);

  json& first = messages.front();
  if (first["role"] == "system" || first["role"] == "developer") {
    first["content"] = joined(content_of(first), "\n\n", text);
  } else if (source.abilities().writes_system) {
    messages.insert(messages.begin(), json{{"role", "system"}, {"content", text}});
  } else {
    first["content"] = joined(text, "\n\n", content_of(first));
  }
}

/// Some templates fail on a tool without these.
void complete_tools(json& tools) {
  for (json& tool : tools) {
    if (tool.contains("function") && tool["function"].is_object()) {
      json& function = tool["function"];
      if (function["description"].is_null()) {
        function["description"] = "";
      }
      if (function["parameters"].is_null()) {
        function["parameters"] = {{"type", "object"}, {"properties", json::object()}};
      }
    }
  }
}

/// Results in a row share a message, since many templates want the roles to alternate.
void give_results_to_user(json& messages) {
  json merged = json::array();
  bool follows_result = false;
  for (json& message : messages) {
    const bool is_one = is_result(message);
    if (!is_one) {
      merged.push_back(std::move(message));
    } else {
      if (!follows_result) {
        merged.push_back({{"role", "user"}, {"content", ""}});
      }
      json result =
          joined(joined("<tool_response>\n", "", content_of(message)), "", "\n</tool_response>");
      json& results = merged.back()["content"];
      results = joined(std::move(results), "\n", std::move(result));
    }
    follows_result = is_one;
  }
  messages = std::move(merged);
}

/// Equal ids stay equal.
void resize_id(json& holder, const char* key, std::size_t size_bytes) {
  const std::string id = has_text(holder, key) ? holder[key].get<std::string>() : "";
  if (id.size() != size_bytes) {
    std::uint64_t hash = 0;
    for (const char byte : id) {
      hash = mix_bits(hash + static_cast<unsigned char>(byte));
    }
    holder[key] = fmt::format("{:016x}", hash).substr(0, size_bytes);
  }
}

void fit_history(const chat_template& source, json& messages) {
  const call_format& format = call_format_of(source);
  const bool writes_calls = source.abilities().writes_calls;
  const bool refuses_both = !source.abilities().writes_calls_after_reasoning;
  for (json& message : messages) {
    if (is_result(message) && format.id_bytes > 0) {
      resize_id(message, "tool_call_id", format.id_bytes);
    }
    if (!has_calls(message)) {
      continue;
    }
    if (!writes_calls) {
      message["content"] =
          joined(content_of(message), "\n", calls_as_text(format, message["tool_calls"]));
      message.erase("tool_calls");
      continue;
    }
    // NOLINTNEXTLINE(readability-container-size-empty): no JSON string is `empty`.
    if (refuses_both && content_of(message) != "") {
      message.erase("reasoning");
      message.erase("reasoning_content");
    }
    for (json& call : message["tool_calls"]) {
      if (format.id_bytes > 0) {
        resize_id(call, "id", format.id_bytes);
      }
    }
  }
  // Many templates write any role, though their models have never seen that of a tool.
  const bool knows_results = source.abilities().writes_results &&
                             (find_call_format(source) != nullptr || source.mentions_role("tool"));
  if (!writes_calls && !knows_results) {
    give_results_to_user(messages);
  }
}

}  // namespace

void fit_tools_to_template(const chat_template& source, json& messages, json& variables) {
  if (std::ranges::any_of(messages, has_calls) || std::ranges::any_of(messages, is_result)) {
    fit_history(source, messages);
  }
  const auto tools = variables.find("tools");
  if (tools == variables.end() || !tools->is_array() || tools->empty() || messages.empty()) {
    return;
  }
  if (!source.abilities().writes_tools) {
    describe_tools(source, *tools, messages);
    variables.erase(tools);  // They may be what it fails on.
  } else if (!source.abilities().writes_bare_tools) {
    complete_tools(*tools);
  }
}

void check_call_arguments(json& messages) {
  for (json& message : messages) {
    if (!has_calls(message)) {
      continue;
    }
    for (json& call : message["tool_calls"]) {
      json& arguments = call["function"]["arguments"];
      // PHP's clients write an empty object so.
      if (arguments.is_array() && arguments.empty()) {
        arguments = json::object();
      }
      if (!arguments.is_object()) {
        throw error("an earlier call's 'arguments' must be a JSON object", "messages");
      }
    }
  }
}

}  // namespace troupe
