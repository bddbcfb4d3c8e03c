#include "text/answers/answer_parser.hpp"

#include <nlohmann/json.hpp>
#include <random>

#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"
#include "text/answers/tool_list.hpp"
#include "text/chat_template.hpp"
#include "text/utf8.hpp"

namespace troupe::test {
namespace {

constexpr std::string_view tools_json = R"([
  {"function": {"name": "add", "parameters": {"$defs": {"size": {"enum": ["1", "2"]}},
    "properties": {"a": {"type": "integer"}, "text": {"type": "string"}, "ok": {"type": "boolean"},
                   "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
                   "size": {"$ref": "#/$defs/size"}, "rows": {"type": "array"}}}}},
  {"function": {"name": "now"}}])";

/// What the formats of a template with this text call for.
answer_plan plan_for(const std::string& signs) {
  const scratch_folder folder;
  const chat_template source = chat_template::load(folder.path(), "{# " + signs + " #}").value();
  const call_format& format = call_format_of(source);
  answer_plan plan{.call_format = std::string(format.name),
                   .tools = offered_tools(checked_tools({std::string(tools_json)}), format)};
  if (const reasoning_format* reasoning = find_reasoning_format(source)) {
    plan.reasoning_open = reasoning->open;
    plan.reasoning_closes.emplace_back(reasoning->close);
    plan.framing.assign(reasoning->framing.begin(), reasoning->framing.end());
  }
  return plan;
}

/// Gives "reasoning|content|name(arguments)…". Text between two `~` is a special token's.
std::string parse(const answer_plan& plan, std::string_view text, std::mt19937* cuts = nullptr) {
  answer_parser parser(std::make_shared<answer_plan>(plan), 0);
  answer_parts whole;
  const auto collect = [&](const answer_parts& parts) {
    REQUIRE((is_valid_utf8(parts.content) && is_valid_utf8(parts.reasoning)));
    whole.add(parts.reasoning, parts.content, parts.calls);
  };
  for (bool is_hidden = false; !text.empty();) {
    if (text.front() == '~') {
      is_hidden = !is_hidden;
      text.remove_prefix(1);
      continue;
    }
    std::size_t size = std::min({text.find('~'), text.size(), cuts ? 1 + (*cuts)() % 7 : SIZE_MAX});
    while (size < text.size() && is_continuation_byte(text[size])) {
      ++size;
    }
    answer_parts parts;
    parser.push(text.substr(0, size), is_hidden, parts);
    collect(parts);
    text.remove_prefix(size);
  }
  answer_parts parts;
  parser.finish(parts);
  collect(parts);
  std::string result = whole.reasoning + "|" + whole.content + "|";
  for (const tool_call_piece& call : whole.calls) {
    result += call.name + "(" + call.arguments + ")";
  }
  return result;
}

struct sample {
  std::string signs;
  std::string text;
  std::string parts;
};

constexpr const char* hermes = "<tool_call> <think>";
constexpr const char* xml = "<tool_call><function=<parameter=";
constexpr const char* llama = R"(<|start_header_id|> "parameters")";
constexpr const char* granite = "<|tool_call|> <|start_of_role|>";
constexpr const char* harmony = "<|channel|><|message|>";
constexpr const char* deepseek = "<｜tool▁calls▁begin｜>";
constexpr const char* both_calls = R"(||add({"a": 1})now({}))";

/// As the published templates write them, which is also how the grammar has them.
std::vector<sample> usual_samples() {
  return {
      {hermes,
       "<think>\nSo é.\n</think>\n\nWait.\n<tool_call>\n"
       R"({"name": "add", "arguments": {"text": "}\"</tool_call>"}})"
       "\n</tool_call>\n<tool_call>\n{\"name\": \"now\", \"arguments\": {}}\n</tool_call>",
       R"(So é.|Wait.|add({"text": "}\"</tool_call>"})now({}))"},
      {xml,
       "<tool_call>\n<function=add>\n<parameter=a>\n1\n</parameter>\n</function>\n</tool_call>\n"
       "<tool_call>\n<function=now>\n</function>\n</tool_call>",
       both_calls},
      {llama, R"({"name": "add", "parameters": {"a": 1}})", R"(||add({"a": 1}))"},
      {llama, R"(~<|python_tag|>~{"name": "now", "parameters": {}})", "||now({})"},
      {granite,
       R"(~<|tool_call|>~[{"name": "add", "arguments": {"a": 1}}, {"name": "now", "arguments": {}}])",
       both_calls},
      {"[TOOL_CALLS]",
       R"(~[TOOL_CALLS]~[{"name": "add", "arguments": {"a": 1}}, {"name": "now", "arguments": {}}])",
       both_calls},
      {"[TOOL_CALLS][ARGS][THINK]",
       R"(~[THINK]~Hm~[/THINK][TOOL_CALLS]~add~[ARGS]~{"a": 1}~[TOOL_CALLS]~now~[ARGS]~{})",
       std::string("Hm") + both_calls},
      {std::string(deepseek) + "```json",
       std::string(deepseek) +
           "<｜tool▁call▁begin｜>function<｜tool▁sep｜>add\n```json\n{\"a\": 1}\n```"
           "<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>now\n```json\n{}\n```"
           "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
       both_calls},
      {deepseek,
       std::string(deepseek) +
           "<｜tool▁call▁begin｜>add<｜tool▁sep｜>{\"a\": 1}<｜tool▁call▁end｜>"
           "<｜tool▁call▁begin｜>now<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
       both_calls},
      {"｜DSML｜ function_calls>",
       "<~｜DSML｜~function_calls>\n<~｜DSML｜~invoke name=\"add\">\n"
       "<~｜DSML｜~parameter name=\"a\" string=\"false\">1</~｜DSML｜~parameter>\n"
       "<~｜DSML｜~parameter name=\"note\" string=\"true\">null\n</~｜DSML｜~parameter>\n"
       "</~｜DSML｜~invoke>\n</~｜DSML｜~function_calls>",
       R"(||add({"a": 1, "note": "null\n"}))"},
      {"<｜DSML｜ calls>",
       "<｜DSML｜ calls>\n<｜DSML｜ invoke name=\"add\">\n"
       "<｜DSML｜ parameter name=\"a\" string=\"false\">1</｜DSML｜ parameter>\n</｜DSML｜ "
       "invoke>\n"
       "<｜DSML｜ invoke name=\"now\">\n\n</｜DSML｜ invoke>\n</｜DSML｜ calls>",
       both_calls},
      {harmony,
       "~<|channel|>~analysis~<|message|>~Hm~<|end|><|start|>~assistant~<|channel|>~commentary "
       "to=functions.now ~<|constrain|>~json~<|message|>~{}",
       "Hm||now({})"},
      {harmony,
       "~<|channel|>~analysis~<|message|>~Hm~<|end|><|start|>~assistant~<|channel|>~final"
       "~<|message|>~Yes.",
       "Hm|Yes.|"},
      {"<think><response>", "<think>Hm</think><response>Yes.</response>", "Hm|Yes.|"},
      {hermes, " Say <think> or <tool ~<|pad|>~\n", "| Say <think> or <tool \n|"},
      {hermes, "<think>Not <tool_call> yet</thi", "Not <tool_call> yet</thi||"},
      {llama, R"({"name": "Bob", "parameters": {}})", R"(|{"name": "Bob", "parameters": {}}|)"},
      {granite, "[1] says so", "|[1] says so|"},
  };
}

std::vector<sample> loose_samples() {
  return {
      {hermes, R"(<tool_call>{"arguments":{"a":1},"name":"add"}<tool_call>{"name":"now"})",
       both_calls},
      {hermes, R"(<tool_call>{"name": "add", "arguments": "{\"a\": 1}"}</tool_call> Done.)",
       R"(|Done.|add({"a": 1}))"},
      {hermes, R"(<tool_call>{"name": "add"</tool_call><tool_call>{"name": "now"})",
       R"(|<tool_call>{"name": "add"</tool_call>|now({}))"},
      {granite, R"( [{"name": "add", "arguments": {"a": 1}},{"name": "now", "id": "7"} ])",
       both_calls},
      {granite, R"(~<|tool_call|>~[{"name": "other"}])", R"(|[{"name": "other"}]|)"},
      {"[TOOL_CALLS][ARGS]", "~[TOOL_CALLS]~now~[CALL_ID]~123456789~[ARGS]~{}", "||now({})"},
      {harmony, " to=functions.now~<|channel|>~commentary json~<|message|>~{}", "||now({})"},
      {xml,
       "<tool_call><function=add><parameter=text>\n 7\n\n</parameter><parameter=ok>True</parameter>"
       "<parameter=note>null</parameter><parameter=size> 2 </parameter><parameter=a>x</parameter>"
       "<parameter=more>[1]</parameter></function>",
       R"(||add({"text": " 7\n", "ok": true, "note": null, "size": "2", "a": "x", "more": [1]}))"},
      {xml,
       R"(<tool_call><function=add><parameter=rows>[{'é"': True}, "it's None\x21", None, -1.5])"
       "</parameter><parameter=text>['a']</parameter></function>",
       R"(||add({"rows": [{"é\"": true}, "it's None!", null, -1.5], "text": "['a']"}))"},
      {xml, "<tool_call><function=add><parameter=rows>['open]</parameter></function>",
       R"(||add({"rows": "['open]"}))"},
  };
}

}  // namespace

TEST_CASE("each format's answers come apart, whether or not a grammar vouches for them") {
  for (const auto& [signs, text, parts] : usual_samples()) {
    answer_plan plan = plan_for(signs);
    CHECK(parse(plan, text) == parts);
    plan.is_enforced = true;
    CHECK(parse(plan, text) == parts);
  }
}

TEST_CASE("calls that a model spells in its own way are read too") {
  for (const auto& [signs, text, parts] : loose_samples()) {
    CHECK(parse(plan_for(signs), text) == parts);
  }
}

TEST_CASE("a call that does not parse, or names no offered tool, is text") {
  const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
  for (const std::string& call : std::vector<std::string>{
           R"({"name": "other", "arguments": {}})", R"({"name": "add", "arguments": {"a": 01}})",
           R"({"name": "add", "arguments": [1]})", R"({"name": 5})", R"({"name": "add", "argu)",
           "add(a=1)", R"({"name": "add", "arguments": {"a": )" + deep + "}}"}) {
    const std::string text = "So:\n<tool_call>\n" + call + "\n</tool_call>";
    CHECK((parse(plan_for(hermes), text) == "|" + text + "|"));
  }
}

TEST_CASE("a call under a grammar goes out before it is whole") {
  answer_plan plan = plan_for(hermes);
  plan.is_enforced = true;
  CHECK(parse(plan, "<tool_call>\n{\"name\": \"add\", \"arguments\": {\"a") == R"(||add({"a))");
  // This one could have slipped past the grammar, so it is no call.
  plan = plan_for(llama);
  plan.is_enforced = true;
  CHECK(parse(plan, R"({"name":"now", "parameters": {}})") ==
        R"(|{"name":"now", "parameters": {}}|)");
}

TEST_CASE("reasoning that the prompt has opened ends at its marker") {
  answer_plan plan = plan_for("</think>");
  plan.begins_in_reasoning = true;
  CHECK(parse(plan, "\nHm.\n~</think>~\n\nYes.") == "Hm.|Yes.|");
  plan.continues_message = true;
  CHECK(parse(plan, " so.</think>Yes.") == " so.|Yes.|");
}

TEST_CASE("the parse of an answer, sound or spliced, does not depend on how it is cut") {
  for (const auto& samples : {usual_samples(), loose_samples()}) {
    for (const sample& one : samples) {
      answer_plan plan = plan_for(one.signs);
      for (unsigned seed = 0; seed < 12; ++seed) {
        std::mt19937 random(seed);
        const std::string text =
            seed < 2 ? one.text
                     : to_valid_utf8(one.text.substr(0, random() % one.text.size()) +
                                     one.text.substr(random() % one.text.size()));
        plan.is_enforced = seed % 2 == 1;
        INFO("seed " << seed << ": " << text);
        CHECK(parse(plan, text, &random) == parse(plan, text));
      }
    }
  }
}

}  // namespace troupe::test
