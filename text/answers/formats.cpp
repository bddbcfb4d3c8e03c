#include "text/answers/formats.hpp"

#include <algorithm>

#include "base/assert.hpp"
#include "text/chat_template.hpp"

namespace troupe {
namespace {

constexpr std::string_view name_member = R"({"name": ")";
constexpr std::string_view arguments_member = R"(", "arguments": )";
constexpr std::size_t mistral_id_bytes = 9;

constexpr xml_spelling qwen_xml{"qwen_xml", "<parameter=", "</parameter>", "</function>"};
constexpr xml_spelling dsml{"deepseek_xml", "<｜DSML｜parameter name=\"", "</｜DSML｜parameter>",
                            "</｜DSML｜invoke>", true};
constexpr xml_spelling spaced_dsml{"deepseek_v4_1_xml", "<｜DSML｜ parameter name=\"",
                                   "</｜DSML｜ parameter>", "</｜DSML｜ invoke>", true};

// In both tables the first that fits wins, so one with more signs stands before its relative.

constexpr auto call_formats = std::to_array<call_format>({
    {.name = "harmony",
     .signs = {"<|channel|>", "<|message|>"},
     .markers = {"<|channel|>commentary to=functions.", "<|channel|>analysis to=functions.",
                 " to=functions."},
     .after_name = " <|constrain|>json<|message|>",
     .header_end = "<|message|>",
     .takes_several = false},
    {.name = "deepseek_v3",
     .signs = {"<｜tool▁calls▁begin｜>", "```json"},
     .markers = {"<｜tool▁calls▁begin｜>"},
     .before_name = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
     .after_name = "\n```json\n",
     .header_end = "```json",
     .after_arguments = "\n```<｜tool▁call▁end｜>",
     .separator = "\n",
     .list_close = "<｜tool▁calls▁end｜>"},
    {.name = "deepseek_v3.1",
     .signs = {"<｜tool▁calls▁begin｜>"},
     .markers = {"<｜tool▁calls▁begin｜>"},
     .before_name = "<｜tool▁call▁begin｜>",
     .after_name = "<｜tool▁sep｜>",
     .after_arguments = "<｜tool▁call▁end｜>",
     .list_close = "<｜tool▁calls▁end｜>"},
    {.name = "deepseek_v4.1",
     .signs = {"<｜DSML｜ calls>"},
     .markers = {"<｜DSML｜ calls>"},
     .before_name = "\n<｜DSML｜ invoke name=\"",
     .after_name = "\">\n",
     .header_end = ">",
     .xml = &spaced_dsml,
     .after_arguments = "\n</｜DSML｜ invoke>",
     .list_close = "\n</｜DSML｜ calls>"},
    {.name = "deepseek_v4",
     .signs = {"｜DSML｜", "tool_calls>"},
     .markers = {"<｜DSML｜tool_calls>"},
     .before_name = "\n<｜DSML｜invoke name=\"",
     .after_name = "\">\n",
     .header_end = ">",
     .xml = &dsml,
     .after_arguments = "\n</｜DSML｜invoke>",
     .list_close = "\n</｜DSML｜tool_calls>"},
    {.name = "deepseek_v3.2",
     .signs = {"｜DSML｜", "function_calls>"},
     .markers = {"<｜DSML｜function_calls>"},
     .before_name = "\n<｜DSML｜invoke name=\"",
     .after_name = "\">\n",
     .header_end = ">",
     .xml = &dsml,
     .after_arguments = "\n</｜DSML｜invoke>",
     .list_close = "\n</｜DSML｜function_calls>"},
    {.name = "mistral_args",
     .signs = {"[TOOL_CALLS]", "[ARGS]"},
     .markers = {"[TOOL_CALLS]"},
     .after_name = "[ARGS]",
     .id_bytes = mistral_id_bytes},
    {.name = "mistral_list",
     .signs = {"[TOOL_CALLS]"},
     .markers = {"[TOOL_CALLS]"},
     .list_open = "[",
     .before_name = name_member,
     .after_name = arguments_member,
     .after_arguments = "}",
     .separator = ", ",
     .list_close = "]",
     .id_bytes = mistral_id_bytes},
    {.name = "granite",
     .signs = {"<|tool_call|>", "<|start_of_role|>"},
     .markers = {"<|tool_call|>", "<tool_call>"},
     .may_lack_marker = true,
     .list_open = "[",
     .before_name = name_member,
     .after_name = arguments_member,
     .after_arguments = "}",
     .separator = ", ",
     .list_close = "]"},
    {.name = "qwen_xml",
     .signs = {"<tool_call>", "<function=", "<parameter="},
     .markers = {"<tool_call>"},
     .before_name = "\n<function=",
     .after_name = ">\n",
     .header_end = ">",
     .xml = &qwen_xml,
     .after_arguments = "\n</function>\n</tool_call>",
     .separator = "\n"},
    {.name = "hermes",
     .signs = {"<tool_call>"},
     .markers = {"<tool_call>"},
     .before_name = "\n{\"name\": \"",
     .after_name = arguments_member,
     .after_arguments = "}\n</tool_call>",
     .separator = "\n"},
    {.name = "llama3",
     .signs = {"<|start_header_id|>", R"("parameters")"},
     .markers = {"", "<|python_tag|>"},
     .may_lack_marker = true,
     .before_name = name_member,
     .after_name = R"(", "parameters": )",
     .after_arguments = "}",
     .takes_several = false},
});

constexpr auto reasoning_formats = std::to_array<reasoning_format>({
    {.signs = {"<|channel|>", "<|message|>"},
     .open = "<|channel|>analysis<|message|>",
     .close = "<|end|>",
     .after_close = "<|start|>assistant",
     .before_content = "<|channel|>final<|message|>",
     .framing = {"<|start|>assistant", "<|channel|>final<|message|>",
                 "<|channel|>final <|constrain|>json<|message|>",
                 "<|channel|>commentary<|message|>", "<|end|>", "<|call|>", "<|return|>"}},
    {.signs = {"<think>", "<response>"},
     .open = "<think>",
     .close = "</think>",
     .framing = {"<response>", "</response>"}},
    {.signs = {"<think>"}, .open = "<think>", .close = "</think>"},
    {.signs = {"</think>"}, .open = "<think>", .close = "</think>"},
    {.signs = {"[THINK]"}, .open = "[THINK]", .close = "[/THINK]"},
});

template <class Table>
const Table::value_type* first_that_fits(const Table& formats, const chat_template& source) {
  const auto found = std::ranges::find_if(formats, [&](const auto& format) {
    return std::ranges::all_of(format.signs, [&](auto sign) { return source.contains(sign); });
  });
  return found != formats.end() ? &*found : nullptr;
}

}  // namespace

std::string call_format::before_first_name() const {
  return std::string(list_open).append(before_name);
}

std::string call_format::before_next_name() const {
  return std::string(separator).append(list_close.empty() ? markers[0] : "").append(before_name);
}

std::span<const call_format> all_call_formats() {
  return call_formats;
}

std::span<const reasoning_format> all_reasoning_formats() {
  return reasoning_formats;
}

const call_format* find_call_format(const chat_template& source) {
  return first_that_fits(call_formats, source);
}

const reasoning_format* find_reasoning_format(const chat_template& source) {
  return first_that_fits(reasoning_formats, source);
}

const call_format& call_format_of(const chat_template& source) {
  const call_format* own = find_call_format(source);
  return own != nullptr ? *own : call_format_named("hermes");
}

const call_format& call_format_named(std::string_view name) {
  const auto found = std::ranges::find(call_formats, name, &call_format::name);
  TROUPE_ASSERT(found != call_formats.end());
  return *found;
}

}  // namespace troupe
