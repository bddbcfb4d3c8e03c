#include "http/openai/guidance.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>

#include "http/json_writer.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_choices = 10'000;
constexpr std::size_t max_allowed_token_ids = 1 << 20;
constexpr std::size_t max_bad_words = 1024;
constexpr std::size_t max_bad_word_bytes = 128;
constexpr std::size_t max_thinking_end_tokens = 256;
constexpr const char* any_object = R"({"type":"object"})";

struct effort_level {
  std::string_view name;
  std::optional<int> budget_tokens;
};

constexpr auto effort_levels = std::to_array<effort_level>({{"none", 0},
                                                            {"minimal", 256},
                                                            {"low", 1024},
                                                            {"medium", 4096},
                                                            {"high", 16384},
                                                            {"xhigh", std::nullopt},
                                                            {"max", std::nullopt}});

void constrain(generation_request& request, const field& given, constraint_kind kind,
               std::string source) {
  if (request.constraint) {
    given.refuse(
        fmt::format("cannot go with '{}'; send one constraint", request.constraint->param));
  }
  request.constraint = {kind, std::move(source), given.path()};
}

/// JSON may come as itself or in a string.
std::string json_in(const field& given) {
  return given.is_text() ? given.text() : given.required().to_json();
}

std::string grammar_of_choices(const field& given) {
  std::string grammar;
  for (const field& choice : given.items(max_choices)) {
    if (choice.text().find('\0') != std::string::npos) {
      choice.refuse("must not hold the character U+0000");
    }
    grammar += grammar.empty() ? "root ::= " : " | ";
    // A string of JSON is one of EBNF too.
    json_writer(grammar).text(choice.text());
  }
  if (grammar.empty()) {
    given.refuse("must hold at least one string");
  }
  return grammar;
}

void read_response_format(const field& format, generation_request& request) {
  if (!format) {
    return;
  }
  const std::string& type = format["type"].text();
  if (type == "json_object") {
    constrain(request, format, constraint_kind::json_schema, any_object);
  } else if (type == "json_schema") {
    const field schema = format["json_schema"].required()["schema"];
    constrain(request, schema, constraint_kind::json_schema, schema ? json_in(schema) : any_object);
  } else if (type == "structural_tag") {
    constrain(request, format, constraint_kind::structural_tag, format.to_json());
  } else if (type != "text") {
    format["type"].refuse("must be 'text', 'json_object', 'json_schema' or 'structural_tag'");
  }
}

/// vLLM once had these in the body, with a `prefix`.
void read_constraints(const field& parent, const std::string& prefix, generation_request& request) {
  if (const field schema = parent[prefix + "json"]) {
    constrain(request, schema, constraint_kind::json_schema, json_in(schema));
  }
  if (const field regex = parent[prefix + "regex"]) {
    constrain(request, regex, constraint_kind::regex, regex.text());
  }
  if (const field choices = parent[prefix + "choice"]) {
    constrain(request, choices, constraint_kind::grammar, grammar_of_choices(choices));
  }
  if (const field grammar = parent[prefix + "grammar"]) {
    constrain(request, grammar, constraint_kind::grammar, grammar.text());
  }
  if (const field tag = parent["structural_tag"]) {
    constrain(request, tag, constraint_kind::structural_tag, json_in(tag));
  }
  if (const field pattern = parent[prefix + "whitespace_pattern"]) {
    pattern.refuse("is not supported; leave it out");
  }
}

void read_structured_outputs(const field& given, generation_request& request) {
  read_constraints(given, "", request);
  if (const field object = given["json_object"]; object.boolean().value_or(false)) {
    constrain(request, object, constraint_kind::json_schema, any_object);
  }
  for (const char* name : {"disable_any_whitespace", "disable_additional_properties"}) {
    if (given[name].boolean().value_or(false)) {
      given[name].refuse("is not supported; leave it out");
    }
  }
}

void read_token_limits(const field& body, generation_request& request) {
  request.min_tokens = body["min_tokens"].integer(0, INT_MAX).value_or(0);
  const field allowed = body["allowed_token_ids"];
  request.allowed_token_ids = allowed.token_ids(max_allowed_token_ids);
  if (allowed && request.allowed_token_ids.empty()) {
    allowed.refuse("must hold at least one token id");
  }
  for (const field& word : body["bad_words"].items(max_bad_words)) {
    if (word.text(max_bad_word_bytes).empty()) {
      word.refuse("must not be empty");
    }
    request.bad_words.push_back(word.text());
  }
}

void read_thinking(const field& body, generation_request& request) {
  const field budget = body["thinking_token_budget"];
  const field effort = body["reasoning_effort"];
  const std::optional<int> tokens = budget.integer(-1, INT_MAX);
  read_reasoning_effort(effort, request);
  if (tokens) {
    request.thinking_budget = *tokens >= 0 ? tokens : std::nullopt;
  }
  request.thinking_end_tokens = body["thinking_end_token_ids"].token_ids(max_thinking_end_tokens);
  if (request.thinking_budget && request.thinking_end_tokens.empty() &&
      !std::holds_alternative<chat_prompt>(request.prompts.front())) {
    (budget ? budget : effort)
        .refuse("needs 'thinking_end_token_ids' in a completion, which has no chat template");
  }
}

}  // namespace

void read_guidance(const field& body, generation_request& request) {
  read_response_format(body["response_format"], request);
  read_structured_outputs(body["structured_outputs"], request);
  read_constraints(body, "guided_", request);
  read_token_limits(body, request);
  read_thinking(body, request);
}

void read_reasoning_effort(const field& effort, generation_request& request) {
  if (!effort) {
    return;
  }
  const auto level = std::ranges::find(effort_levels, effort.text(), &effort_level::name);
  if (level == effort_levels.end()) {
    effort.refuse("must be 'none', 'minimal', 'low', 'medium', 'high', 'xhigh' or 'max'");
  }
  if (!request.thinking_budget) {
    request.thinking_budget = level->budget_tokens;
  }
  if (auto* chat = std::get_if<chat_prompt>(&request.prompts.front())) {
    // They go first, since a repeated key takes its last value, which is the caller's.
    chat->variables_json.insert(
        1, fmt::format(R"("reasoning_effort":"{}","enable_thinking":{}{})", level->name,
                       level->budget_tokens != 0, chat->variables_json == "{}" ? "" : ","));
  }
}

}  // namespace troupe
