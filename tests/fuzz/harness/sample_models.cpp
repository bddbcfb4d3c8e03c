#include "tests/fuzz/harness/sample_models.hpp"

#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "text/chat_template.hpp"
#include "text/grammar/grammar_cache.hpp"
#include "text/tokenizer.hpp"
#include "text/tokenizer/json_definition.hpp"

namespace troupe::fuzz {
namespace {

constexpr const char* plain_template =
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}";

constexpr const char* tool_template = R"({% for t in tools or [] %}{{ t | tojson }}{% endfor %}
{% for m in messages %}<s>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content | trim }}</think>{% endif %}
{{ m.content }}{% for c in m.tool_calls or [] %}
<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}</s>{% endfor %}
{% if add_generation_prompt %}<s>assistant{{ '<think>' if enable_thinking }}{% endif %})";

served_model bare_model() {
  static const tokenizer tokens(read_tokenizer_json(
      read_json_object("tests/fixtures/tokenizer_cases.json").at("base").dump()));
  return {.names = {"sample"},
          .max_model_len = 4096,
          .embedding_rows = tokens.size() + 8,
          .vocabulary = tokens.size(),
          .hidden_size = 16,
          .eos_token_ids = {1},
          .tokenizer = std::make_shared<tokenizer>(tokens),
          .grammars = std::make_shared<grammar_cache>(tokens, tokens.size(),
                                                      grammar_limits{.compilations = 0}),
          .kv = {.layers = 1, .heads = 1, .head_size = 16, .block_tokens = 4},
          .rotates_positions = true,
          .files_fingerprint = [] { return "f00d"; }};
}

served_model chat_model(const std::string& source) {
  served_model model = bare_model();
  model.chat_template = std::make_shared<chat_template>(
      chat_template::from_texts({.templates = {{"default", source}}}, "").value());
  return model;
}

served_model pooling_model(const pooling_rules& rules) {
  served_model model = bare_model();
  model.pooling = rules;
  return model;
}

}  // namespace

const std::vector<served_model>& chat_models() {
  const auto with_signs = [](const std::string& signs) {
    return chat_model("{# " + signs + " #}" + plain_template);
  };
  static const std::vector models{chat_model(tool_template),
                                  chat_model(plain_template),
                                  with_signs("<tool_call><function=<parameter= </think>"),
                                  with_signs("｜DSML｜ function_calls>"),
                                  with_signs("[TOOL_CALLS] [THINK]"),
                                  with_signs("<|channel|><|message|>"),
                                  with_signs("<|tool_call|> <|start_of_role|>")};
  return models;
}

const std::vector<served_model>& pooling_models() {
  static const std::vector models{
      pooling_model({.width = 16, .lowers_case = true, .prompts = {{"query", "Query: "}}}),
      pooling_model({.sees_ahead = true, .token_types = 2, .width = 1, .scores_pairs = true})};
  return models;
}

}  // namespace troupe::fuzz
