// An input chooses a route and a model with a byte each. The rest is the body.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/assert.hpp"
#include "engine/answer_planning.hpp"
#include "engine/prompt_encoding.hpp"
#include "engine/sequence_builder.hpp"
#include "http/anthropic/requests.hpp"
#include "http/contexts/requests.hpp"
#include "http/openai/requests.hpp"
#include "http/openai/tokenizing.hpp"
#include "http/pooling/requests.hpp"
#include "http/responses/requests.hpp"
#include "tests/fuzz/harness/sample_models.hpp"
#include "tests/fuzz/harness/target.hpp"
#include "text/answers/call_grammar.hpp"
#include "text/grammar/json_schema.hpp"

namespace troupe::fuzz {
namespace {

void rewrite(const output_constraint& constraint) {
  if (constraint.kind == constraint_kind::json_schema) {
    TROUPE_ASSERT(json::accept(enforceable_schema(constraint.source)));
  } else if (constraint.kind == constraint_kind::structural_tag) {
    TROUPE_ASSERT(json::accept(enforceable_structural_tag(constraint.source)));
  }
}

/// All that becomes of a request's grammars before XGrammar compiles them.
void rewrite_grammars(const generation_request& request, const served_model& model) {
  if (request.constraint) {
    rewrite(*request.constraint);
  }
  if (const json tools = usable_tools(request.prompts.front()); !tools.empty()) {
    const tool_use& use = std::get<chat_prompt>(request.prompts.front()).tools;
    const call_format& format = call_format_of(*model.chat_template);
    rewrite(call_grammar({tools, use, format, request.constraint, ""}, true));
  }
}

/// Any context exists. Its id says whether it is a conversation, and whether it has a window.
context_snapshot context_for(const generation_request& request) {
  if (request.context.empty()) {
    return {};
  }
  context_snapshot found{.content = {.tokens = {0, 70, 71, 1}}, .revision = 1};
  if (request.context.starts_with("chat")) {
    found.content.turns = {{4, R"([{"role":"user","content":"ef"}])"}};
  }
  if (request.context.ends_with("window")) {
    found.content.window = {.keep = 1, .size = 4, .dropped = 9};
  }
  return found;
}

void check_sequence(const sequence_spec& sequence, const served_model& model) {
  const auto exists = [&](token_id token) { return token >= 0 && token < model.embedding_rows; };
  TROUPE_ASSERT(!sequence.tokens.empty() && std::ranges::all_of(sequence.tokens, exists));
  TROUPE_ASSERT(sequence.prompt_length <= sequence.max_length);
  TROUPE_ASSERT(sequence.window.is_set() || sequence.prompt_length <= model.max_model_len);
}

void generate(const wire_format& format, std::string_view body, const served_model& model) {
  const generation_request request = format.read(body, model, "id").request;
  try {
    const auto encoded = build_sequences(model, request, stream_id{1}, 1, context_for(request));
    TROUPE_ASSERT(encoded.sequences.size() == request.prompts.size() * request.choices_per_prompt);
    for (const sequence_spec& sequence : encoded.sequences) {
      check_sequence(sequence, model);
    }
  } catch (const error& refusal) {
    if (refusal.info().kind != error_kind::queue_full) {
      throw;
    }
    rewrite_grammars(request, model);
  }
}

template <const wire_format& Format>
void post(std::string_view body, const served_model& model) {
  generate(Format, body, model);
}

void post_response(std::string_view body, const served_model& model) {
  response_store store;
  store.add("resp_1", "{}", nullptr, R"({"role":"user","content":"Hi"})");
  generate(responses_format(store, ""), body, model);
}

template <std::string (*Answer)(std::string_view, const served_model&, const std::stop_token&)>
void compute(std::string_view body, const served_model& model) {
  TROUPE_ASSERT(json::accept(Answer(body, model, {})));
}

struct route {
  std::string_view name;
  void (*answer)(std::string_view body, const served_model& model);
  const std::vector<served_model>& (*models)() = chat_models;
};

constexpr auto routes = std::to_array<route>({
    {"chat", post<chat_format>},
    {"completions", post<completion_format>},
    {"responses", post_response},
    {"messages", post<messages_format>},
    {"contexts", post<context_format>},
    {"count_tokens", compute<answer_count_tokens>},
    {"tokenize", compute<answer_tokenize>},
    {"detokenize", compute<answer_detokenize>},
    {"embeddings", post<embeddings_format>, pooling_models},
    {"rerank", post<rerank_format>, pooling_models},
    {"score", post<pair_score_format>, pooling_models},
});

void run_requests(std::string_view input) {
  const route& chosen = routes[take_choice(input, routes.size())];
  const served_model& model = chosen.models()[take_choice(input, chosen.models().size())];
  chosen.answer(input, model);
}

std::vector<std::string> requests_seeds() {
  const json bodies = read_json_object("tests/fixtures/fuzz/requests.json");
  std::vector<std::string> inputs;
  for (std::size_t index = 0; index < routes.size(); ++index) {
    std::size_t model = 0;
    for (const json& body : bodies.at(routes[index].name)) {
      inputs.push_back(choices({index, model++}) + body.dump());
    }
  }
  return inputs;
}

constexpr auto requests_words = std::to_array<std::string_view>(
    {"<s>", "</s>", "<think>", "</think>", "<tool_call>", "TheMessageGoesOnHere", "\\u0000",
     R"({"type":"image_url","image_url":{"url":"data:,"}},)", R"("$ref":"#",)", R"("tools":[1],)"});

}  // namespace

const target requests{"requests", run_requests, requests_seeds, requests_words};

}  // namespace troupe::fuzz
