#include "text/template_abilities.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "text/chat_template.hpp"

namespace troupe {
namespace {

constexpr std::string_view question = R"({"role": "user", "content": "a"})";
constexpr std::string_view question_in_parts =
    R"({"role": "user", "content": [{"type": "text", "text": "probed"}]})";
constexpr std::string_view system_prompt = R"({"role": "system", "content": "probed"})";
constexpr std::string_view result_after_text = R"({"role": "assistant", "content": "a"},
  {"role": "tool", "tool_call_id": "123456789", "name": "f", "content": "probed"})";
constexpr std::string_view bare_tool =
    R"({"tools": [{"type": "function", "function": {"name": "probed"}}]})";

std::string full_tool(std::string_view name) {
  return fmt::format(R"({{"tools": [{{"type": "function", "function": {{
    "name": "{}", "description": "a", "parameters": {{"type": "object", "required": ["a"],
    "properties": {{"a": {{"type": "string", "description": "a"}}}}}}}}}}]}})",
                     name);
}

/// Each sample has the word "probed" in just the part that is asked about.
bool prints(const chat_template& source, std::string_view messages, std::string_view variables) {
  try {
    return source.render(fmt::format("[{}]", messages), variables, true).find("probed") !=
           std::string::npos;
  } catch (const error&) {
    return false;
  }
}

/// Whether it prints a call in a message that also has `members`.
bool prints_call(const chat_template& source, std::string_view members) {
  const std::string messages = fmt::format(
      R"({}, {{"role": "assistant", {}, "tool_calls": [{{"id": "123456789", "type": "function",
          "function": {{"name": "f", "arguments": {{"a": "probed"}}}}}}]}},
         {{"role": "tool", "tool_call_id": "123456789", "name": "f", "content": "a"}})",
      question, members);
  return prints(source, messages, full_tool("f"));
}

}  // namespace

template_abilities try_abilities(const chat_template& source) {
  return {
      .writes_system = prints(source, fmt::format("{}, {}", system_prompt, question), "{}"),
      .writes_tools = prints(source, question, full_tool("probed")),
      .writes_bare_tools = prints(source, question, bare_tool),
      .writes_calls = prints_call(source, R"("content": "")"),
      .writes_calls_after_reasoning =
          prints_call(source, R"("content": "a", "reasoning_content": "a")"),
      .writes_results = prints(source, fmt::format("{}, {}", question, result_after_text), "{}"),
      .needs_parts = !prints(source, R"({"role": "user", "content": "probed"})", "{}") &&
                     prints(source, question_in_parts, "{}")};
}

}  // namespace troupe
