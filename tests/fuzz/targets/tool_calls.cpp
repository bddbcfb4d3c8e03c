// An input chooses a format of calls, one of reasoning and the plan's flags with a byte each. The
// rest is an answer, in which the text between two `~` is that of special tokens.

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/assert.hpp"
#include "base/keyed_random.hpp"
#include "tests/fuzz/harness/target.hpp"
#include "text/answers/answer_parser.hpp"
#include "text/answers/tool_list.hpp"
#include "text/utf8.hpp"

namespace troupe::fuzz {
namespace {

constexpr const char* tools_json = R"([
  {"function": {"name": "add", "parameters": {"properties": {
    "a": {"type": "integer"}, "text": {"type": "string"}, "rows": {"type": "array"},
    "size": {"enum": ["1", "2"]}, "note": {"type": ["string", "null", "object", "boolean"]}}}}},
  {"function": {"name": "now"}}])";

answer_plan take_plan(std::string_view& input) {
  static const json tools = checked_tools({tools_json});
  const call_format& calls = all_call_formats()[take_choice(input, all_call_formats().size())];
  const reasoning_format& reasoning =
      all_reasoning_formats()[take_choice(input, all_reasoning_formats().size())];
  const std::size_t flags = take_choice(input, 8);
  return {.reasoning_open = std::string(reasoning.open),
          .reasoning_closes = {std::string(reasoning.close)},
          .framing = {reasoning.framing.begin(), reasoning.framing.end()},
          .begins_in_reasoning = (flags & 2) != 0,
          .continues_message = (flags & 4) != 0,
          .call_format = std::string(calls.name),
          .tools = offered_tools(tools, calls),
          .is_enforced = (flags & 1) != 0};
}

void collect(const answer_parts& parts, answer_parts& whole) {
  TROUPE_ASSERT(is_valid_utf8(parts.reasoning) && is_valid_utf8(parts.content));
  whole.add(parts.reasoning, parts.content, {});
  for (const tool_call_piece& piece : parts.calls) {
    TROUPE_ASSERT(is_valid_utf8(piece.arguments));
    TROUPE_ASSERT(piece.index == std::ssize(whole.calls) - (piece.id.empty() ? 1 : 0));
    whole.add("", "", {piece});
  }
}

/// All parts of the answer in one text, when it comes in pieces of 1 to `max_piece_bytes`.
std::string parse(const std::shared_ptr<const answer_plan>& plan, std::string_view text,
                  std::size_t max_piece_bytes) {
  answer_parser parser(plan, 0);
  answer_parts whole;
  for (bool is_hidden = false; !text.empty();) {
    std::size_t size =
        std::min({text.find('~'), text.size(), 1 + mix_bits(text.size()) % max_piece_bytes});
    while (size < text.size() && is_continuation_byte(text[size])) {
      ++size;
    }
    answer_parts parts;
    parser.push(text.substr(0, size), is_hidden, parts);
    collect(parts, whole);
    is_hidden = is_hidden != (size == 0);
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  answer_parts rest;
  parser.finish(rest);
  collect(rest, whole);

  std::string result = whole.reasoning + '~' + whole.content;
  for (const tool_call_piece& call : whole.calls) {
    TROUPE_ASSERT(call.name == "add" || call.name == "now");
    TROUPE_ASSERT(parse_object(call.arguments) ||
                  (plan->is_enforced && !parser.has_only_whole_calls()));
    result += fmt::format("~{} {} {}", call.id, call.name, call.arguments);
  }
  return result;
}

void run_tool_calls(std::string_view input) {
  const auto plan = std::make_shared<const answer_plan>(take_plan(input));
  const std::string text = to_valid_utf8(input);  // As the detokenizer gives it.
  const std::string at_once = parse(plan, text, SIZE_MAX);
  TROUPE_ASSERT(parse(plan, text, 1) == at_once);
  TROUPE_ASSERT(parse(plan, text, 11) == at_once);
}

std::string sample_arguments(const xml_spelling* xml) {
  if (xml == nullptr) {
    return R"({"a": 1, "text": "é}\"<", "rows": [1.5, {"b": null}]})";
  }
  std::string text;
  for (const auto& [key, value] : {std::pair("a", "1"),
                                   {"text", "é <b>"},
                                   {"size", " 2"},
                                   {"note", "None"},
                                   {"rows", R"([{'b': True}, "\x21"])"}}) {
    text +=
        fmt::format("{}{}{}>\n{}\n{}\n", xml->parameter_open, key,
                    xml->marks_strings ? R"(" string="false")" : "", value, xml->parameter_close);
  }
  return text;
}

std::string sample_calls(const call_format& format) {
  return fmt::format("~{0}~{1}add{2}{3}{4}{5}now{2}{6}{4}{7}", format.markers[0],
                     format.before_first_name(), format.after_name, sample_arguments(format.xml),
                     format.after_arguments, format.before_next_name(),
                     format.xml != nullptr ? "" : "{}", format.list_close);
}

std::vector<std::string> tool_calls_seeds() {
  std::vector<std::string> inputs;
  for (std::size_t index = 0; index < all_call_formats().size(); ++index) {
    const std::string calls = sample_calls(all_call_formats()[index]);
    const auto& reasoning = all_reasoning_formats()[index % all_reasoning_formats().size()];
    inputs.push_back(choices({index, index, 1}) + calls);
    inputs.push_back(choices({index, index, 0}) + fmt::format("{}Hm, é.~{}~{} So:\n{}",
                                                              reasoning.open, reasoning.close,
                                                              reasoning.framing[0], calls));
  }
  return inputs;
}

constexpr auto tool_calls_words = std::to_array<std::string_view>({"~",
                                                                   "~é~",
                                                                   "🦩",
                                                                   "\n",
                                                                   "'",
                                                                   "\\",
                                                                   R"(\ud83e)",
                                                                   R"(\N{)",
                                                                   "False",
                                                                   "1e999",
                                                                   R"( string="true")",
                                                                   R"("arguments": "{\"a\": 1}",)",
                                                                   R"("parameters": null,)",
                                                                   "<tool_call>",
                                                                   "<|python_tag|>",
                                                                   " to=functions.",
                                                                   "<|channel|>final<|message|>",
                                                                   "<|call|>",
                                                                   "</response>",
                                                                   "[CALL_ID]"});

}  // namespace

const target tool_calls{"tool_calls", run_tool_calls, tool_calls_seeds, tool_calls_words};

}  // namespace troupe::fuzz
