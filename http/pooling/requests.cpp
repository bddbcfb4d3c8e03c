#include "http/pooling/requests.hpp"

#include <fmt/format.h>

#include <array>
#include <climits>
#include <ctime>
#include <ranges>

#include "base/excerpt.hpp"
#include "engine/pooled_sequences.hpp"
#include "http/openai/choice_fields.hpp"
#include "http/openai/models.hpp"
#include "http/openai/prompts.hpp"
#include "http/openai/requests.hpp"
#include "http/pooling/replies.hpp"

namespace troupe {
namespace {

/// OpenAI's limit.
constexpr std::size_t max_inputs = 2048;

/// Fields of other servers, or of our other routes, with the values that ask for nothing.
constexpr auto refused_fields = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"messages", "[]"},
    {"context", "[]"},
    {"trace", "[false]"},
    {"stream", "[false]"},
    {"embed_dtype", R"(["float32"])"},
    {"endianness", R"(["native", "little"])"},
    {"truncation_side", R"(["right"])"},
    {"max_tokens_per_query", "[0]"},
    {"max_tokens_per_doc", "[0]"},
    {"mm_processor_kwargs", "[{}]"},
});

std::string read_prefix(const field& name, const pooling_rules& rules) {
  if (!name) {
    return rules.default_prompt;
  }
  const auto found = rules.prompts.find(name.text());
  if (found == rules.prompts.end()) {
    name.refuse(rules.prompts.empty()
                    ? "names a prompt, but the model has none; leave it out"
                    : fmt::format("is '{}', but the model's prompts are: {}", excerpt(name.text()),
                                  fmt::join(std::views::keys(rules.prompts), ", ")));
  }
  return found->second;
}

generation_request read_pooling_fields(const field& body, const served_model& model) {
  generation_request request = read_serving_fields(body, model);
  for (const auto& [name, neutral] : refused_fields) {
    if (const field given = body[name]; given && !given.is_one_of(neutral)) {
      given.refuse("is not supported on this route; leave it out");
    }
  }
  read_truncation(body, request);
  request.pooling = {.prefix = read_prefix(body["prompt_name"], *model.pooling)};
  return request;
}

pooled_reply_head head_of(const generation_request& request, const served_model& model,
                          const std::string& reply_id) {
  return {reply_id, name_in_replies(model, request.adapter), std::time(nullptr)};
}

int usual_dimensions(const pooling_rules& rules) {
  return rules.dimensions.value_or(rules.width);
}

vector_form read_vector_form(const field& body, const pooling_rules& rules) {
  const field format = body["encoding_format"];
  if (format && !format.is_one_of(R"(["float", "base64"])")) {
    format.refuse("must be 'float' or 'base64'");
  }
  // vLLM has had both names for it.
  const bool normalizes = body["normalize"].boolean().value_or(rules.normalizes);
  return {
      .dimensions = body["dimensions"].integer(1, rules.width).value_or(usual_dimensions(rules)),
      .normalizes = body["use_activation"].boolean().value_or(normalizes),
      .is_base64 = format && format.text() == "base64"};
}

/// A string, or a list of strings or of objects with a `text`.
std::vector<std::string> read_texts(const field& given) {
  if (!given.required().is_text() && !given.is_array()) {
    given.refuse("must be a string or an array of strings");
  }
  std::vector<std::string> texts;
  for (const field& item : given.is_text() ? std::vector{given} : given.items(max_inputs)) {
    texts.push_back(item.is_text() ? item.text() : item["text"].text());
  }
  if (texts.empty()) {
    given.refuse("must not be empty");
  }
  return texts;
}

/// A cross-encoder reads each pair. An embedding model reads the queries, and then the documents.
pair_scoring read_pairs(const field& body, const field& given_queries, const field& given_documents,
                        const pooling_rules& rules, generation_request& request) {
  std::vector<std::string> queries = read_texts(given_queries);
  const std::vector<std::string> documents = read_texts(given_documents);
  if (queries.size() > 1 && queries.size() != documents.size()) {
    given_queries.refuse(fmt::format("has {} texts, but must have one, or the {} of '{}'",
                                     queries.size(), documents.size(), given_documents.path()));
  }
  pooling_request& wish = *request.pooling;
  wish.field = given_documents.path();
  if (rules.scores_pairs) {
    wish.queries = std::move(queries);
  } else {
    wish.leading_field = given_queries.path();
    wish.leading_prompts = static_cast<int>(queries.size());
    request.prompts.assign(queries.begin(), queries.end());
  }
  request.prompts.insert(request.prompts.end(), documents.begin(), documents.end());
  const bool activates =
      body["use_activation"].boolean().value_or(body["activation"].boolean().value_or(true));
  return {wish.leading_prompts, rules.has_sigmoid && activates, usual_dimensions(rules)};
}

/// The first of them that the body has, or else the first.
field either(const field& body, std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find_if(
      names, [&](std::string_view name) { return static_cast<bool>(body[name]); });
  return body[found != names.end() ? *found : *names.begin()];
}

}  // namespace

generation_call read_embeddings_request(std::string_view body, const served_model& model,
                                        const std::string& reply_id) {
  check_embeds(model);
  const json_document document(body);
  const field& root = document.root();
  generation_request request = read_pooling_fields(root, model);
  request.pooling->field = "input";
  request.prompts = read_prompt_list(root["input"], max_inputs);
  auto collector =
      collect_embeddings(head_of(request, model, reply_id), read_vector_form(root, *model.pooling));
  return {std::move(request), std::move(collector)};
}

generation_call read_rerank_request(std::string_view body, const served_model& model,
                                    const std::string& reply_id) {
  check_scores_pairs(model);
  const json_document document(body);
  const field& root = document.root();
  generation_request request = read_pooling_fields(root, model);
  if (root["query"].is_array()) {
    root["query"].refuse("must be a string");
  }
  const pair_scoring scoring =
      read_pairs(root, root["query"], root["documents"], *model.pooling, request);
  const int top_n = root["top_n"].integer(0, INT_MAX).value_or(0);
  ranking_form form{.top_n = top_n > 0 ? top_n : max_inputs};
  if (root["return_documents"].boolean().value_or(true)) {
    form.documents = read_texts(root["documents"]);
  }
  auto collector = collect_ranking(head_of(request, model, reply_id), scoring, std::move(form));
  return {std::move(request), std::move(collector)};
}

generation_call read_pair_score_request(std::string_view body, const served_model& model,
                                        const std::string& reply_id) {
  check_scores_pairs(model);
  const json_document document(body);
  const field& root = document.root();
  generation_request request = read_pooling_fields(root, model);
  const pair_scoring scoring =
      read_pairs(root, either(root, {"text_1", "queries", "data_1"}),
                 either(root, {"text_2", "documents", "items", "data_2"}), *model.pooling, request);
  auto collector = collect_pair_scores(head_of(request, model, reply_id), scoring);
  return {std::move(request), std::move(collector)};
}

}  // namespace troupe
