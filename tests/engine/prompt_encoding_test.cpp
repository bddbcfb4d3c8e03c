#include "engine/prompt_encoding.hpp"

#include <nlohmann/json.hpp>

#include "engine/tool_prompt.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/letter_model.hpp"

namespace troupe::test {

TEST_CASE("special tokens can be made plain in every string of a message") {
  using tokens = std::vector<token_id>;
  const scratch_folder folder;
  const auto conversation = chat_template::load(
      folder.path(), "{{ messages[0].name }}{{ messages[0].tool_calls[0].arguments.text }}<a>");
  served_model model = letter_model(16);
  model.chat_template = std::make_shared<chat_template>(conversation.value());
  const chat_prompt chat{R"([{"role": "assistant", "name": "b<a>",
                              "tool_calls": [{"arguments": {"count": 1, "text": "c<a>"}}]}])"};
  CHECK(encode_prompt(model, chat, {}) == tokens{2, 0, 3, 0, 0});
  // The vocabulary has no angle brackets, so only the letter between them remains.
  CHECK(encode_prompt(model, chat, {.split_special_tokens = true}) == tokens{2, 1, 3, 1, 0});
}

TEST_CASE("a template that refuses tools and their results gets both as text") {
  const scratch_folder folder;
  const auto source = chat_template::load(folder.path(), R"(
    {{- raise_exception('no tools') if tools -}}
    {% for m in messages %}{{ raise_exception('no results') if m.role == 'tool' else m.content }}
    {%- endfor %})");
  json messages = parse_json(R"([{"role": "user", "content": "Late?"},
    {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "clock"}}]},
    {"role": "tool", "content": "noon"}])",
                             "messages");
  json variables = parse_json(R"({"tools": [{"function": {"name": "clock"}}]})", "variables");
  fit_tools_to_template(source.value(), messages, variables);
  const std::string text = source.value().render(messages.dump(), variables.dump(), true);
  CHECK(text.find(R"({"function": {"name": "clock"}})") != std::string::npos);
  CHECK(text.ends_with("</tool_call><tool_response>\nnoon\n</tool_response>"));
}

}  // namespace troupe::test
