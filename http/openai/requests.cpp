#include "http/openai/requests.hpp"

#include <algorithm>
#include <ctime>
#include <limits>
#include <map>

#include "base/parse_number.hpp"
#include "http/contexts/requests.hpp"
#include "http/openai/choice_fields.hpp"
#include "http/openai/guidance.hpp"
#include "http/openai/models.hpp"
#include "http/openai/prompts.hpp"
#include "http/openai/replies.hpp"
#include "http/openai/scores.hpp"
#include "http/openai/unsupported_fields.hpp"

namespace troupe {
namespace {

constexpr int max_int = std::numeric_limits<int>::max();
constexpr int default_completion_tokens = 16;
constexpr std::size_t max_stop_strings = 64;
constexpr std::size_t max_stop_bytes = 1024;
constexpr std::size_t max_stop_token_ids = 1024;
constexpr std::size_t max_logit_bias_entries = 4096;
constexpr std::size_t max_cache_salt_bytes = 1024;
constexpr std::size_t max_prediction_parts = 4096;
constexpr double max_temperature = 1000;
constexpr double max_additive_penalty = 2;

std::vector<token_bias> read_logit_bias(const field& given) {
  // A bias of 100 already bans or forces a token, and callers of vLLM send far more to say so.
  constexpr double strongest = 100;
  constexpr double any = std::numeric_limits<double>::infinity();
  // Keys such as "5" and "05" name one token, which may have only one bias.
  std::map<token_id, float> by_token;
  for (const auto& [key, value] : given.members(max_logit_bias_entries)) {
    const token_id token = parse_number<token_id>(key).value_or(-1);
    if (token < 0) {
      value.refuse("must have a token id as its key");
    }
    if (const auto bias = value.number(-any, any)) {
      by_token[token] = static_cast<float>(std::clamp(*bias, -strongest, strongest));
    }
  }
  std::vector<token_bias> biases;
  biases.reserve(by_token.size());
  for (const auto& [token, bias] : by_token) {
    biases.push_back({token, bias});
  }
  return biases;
}

void read_sampling(const field& body, generation_request& request) {
  if (const auto temperature = body["temperature"].number(0, max_temperature)) {
    request.temperature = *temperature < least_temperature ? 0 : *temperature;
  }
  request.top_p = body["top_p"].number(0, 1);
  if (const auto top_k = body["top_k"].integer(-1, max_int)) {
    request.top_k = std::max(*top_k, 0);
  }
  request.min_p = body["min_p"].number(0, 1);
  request.seed = body["seed"].integer_bits();
  request.logit_bias = read_logit_bias(body["logit_bias"]);
}

void read_penalties(const field& body, generation_request& request) {
  const auto additive = [](const field& given) {
    return static_cast<float>(
        given.number(-max_additive_penalty, max_additive_penalty).value_or(0));
  };
  request.frequency_penalty = additive(body["frequency_penalty"]);
  request.presence_penalty = additive(body["presence_penalty"]);
  request.repetition_penalty =
      body["repetition_penalty"].number(least_repetition_penalty, greatest_repetition_penalty);
}

}  // namespace

std::vector<std::string> read_stop_strings(const field& given) {
  if (given && !given.is_text() && !given.is_array()) {
    given.refuse("must be a string or an array of strings");
  }
  std::vector<std::string> strings;
  for (const field& stop : given.is_text() ? std::vector{given} : given.items(max_stop_strings)) {
    if (stop.text(max_stop_bytes).empty()) {
      stop.refuse("must not be empty");
    }
    strings.push_back(stop.text());
  }
  return strings;
}

namespace {

std::optional<duration> read_milliseconds(const field& given) {
  const std::optional<double> count = given.number(1, max_int);
  if (!count) {
    return std::nullopt;
  }
  return std::chrono::duration_cast<duration>(std::chrono::duration<double, std::milli>(*count));
}

void read_endings(const field& body, generation_request& request) {
  request.max_tokens = body["max_tokens"].integer(0, max_int);
  if (const auto newer = body["max_completion_tokens"].integer(0, max_int)) {
    request.max_tokens = newer;
  }
  request.stop = read_stop_strings(body["stop"]);
  request.stop_token_ids = body["stop_token_ids"].token_ids(max_stop_token_ids);
  request.ignore_eos = body["ignore_eos"].boolean().value_or(false);
}

/// Parts are joined as they are: a line break between them would be a wrong guess.
std::optional<std::string> read_prediction(const field& given) {
  if (!given) {
    return std::nullopt;
  }
  if (!given["type"].required().is_one_of(R"(["content"])")) {
    given["type"].refuse("must be 'content'");
  }
  const field content = given["content"].required();
  if (content.is_text()) {
    return content.text();
  }
  if (!content.is_array()) {
    content.refuse("must be a string or an array of text parts");
  }
  std::string text;
  for (const field& part : content.items(max_prediction_parts)) {
    text += part["text"].text();
  }
  return text;
}

generation_request read_shared_fields(const field& body, const served_model& model) {
  generation_request request = read_basic_fields(body, model);
  read_choice_fields(body, request);
  read_sampling(body, request);
  read_penalties(body, request);
  read_endings(body, request);
  request.skip_special_tokens = body["skip_special_tokens"].boolean().value_or(true);
  request.prediction = read_prediction(body["prediction"]);
  request.wants_trace = body["trace"].boolean().value_or(false);
  if (const field context = body["context"]) {
    request.context = read_context_id(context);
  }
  request.appends = body["append"].boolean().value_or(false);
  if (const field window = body["window"]) {
    window.refuse(
        "belongs to a context; make one with POST /v1/contexts, and send its id as 'context'");
  }
  return request;
}

std::optional<int> read_chat_logprobs(const field& body) {
  const field top = body["top_logprobs"];
  const int alternatives = top.integer(0, max_top_logprobs).value_or(0);
  if (body["logprobs"].boolean().value_or(false)) {
    return alternatives;
  }
  if (alternatives > 0) {
    top.refuse("needs 'logprobs' to be true");
  }
  return std::nullopt;
}

generation_call make_call(generation_request request, const field& body, const served_model& model,
                          const std::string& reply_id) {
  const auto is_set = [](const field& flag) { return flag.boolean().value_or(false); };
  const field stream_options = body["stream_options"];
  request.scores = read_score_request(body, request);
  reply_options options{
      .is_chat = std::holds_alternative<chat_prompt>(request.prompts.front()),
      .id = reply_id,
      .model_name = name_in_replies(model, request.adapter),
      .created_unix_seconds = std::time(nullptr),
      .logprobs = request.top_logprobs.has_value(),
      .scores = request.scores,
      .token_ids = is_set(body["return_token_ids"]),
      .speller = {model.tokenizer, is_set(body["return_tokens_as_token_ids"])},
      .final_usage = is_set(stream_options["include_usage"]),
      .continuous_usage = is_set(stream_options["continuous_usage_stats"]),
      .hides_reasoning = !body["include_reasoning"].boolean().value_or(true),
  };
  if (is_set(body["stream"])) {
    return {std::move(request), make_event_writer(std::move(options))};
  }
  return {std::move(request), make_reply_collector(std::move(options))};
}

}  // namespace

std::string read_cache_salt(const field& body) {
  const field salt = body["cache_salt"];
  return salt ? salt.text(max_cache_salt_bytes) : "";
}

generation_request read_serving_fields(const field& body, const served_model& model) {
  adapter_lease adapter = check_requested_model(body, model);
  generation_request request{.encoding = read_prompt_options(body)};
  request.adapter = std::move(adapter);
  request.cache_salt = read_cache_salt(body);
  read_owner(body, request);
  if (const auto splits = body["split_prefill"].boolean()) {
    request.split = *splits ? split_choice::always : split_choice::never;
  }
  request.timeout = read_milliseconds(body["timeout_ms"]);
  request.first_token_timeout = read_milliseconds(body["first_token_timeout_ms"]);
  return request;
}

generation_request read_basic_fields(const field& body, const served_model& model) {
  generation_request request = read_serving_fields(body, model);
  refuse_unsupported_fields(body);
  return request;
}

generation_call read_chat_request(std::string_view body, const served_model& model,
                                  const std::string& reply_id) {
  const json_document document(body);
  const field& root = document.root();
  generation_request request = read_shared_fields(root, model);
  request.prompts.emplace_back(read_conversation(root));
  request.top_logprobs = read_chat_logprobs(root);
  read_guidance(root, request);
  return make_call(std::move(request), root, model, reply_id);
}

generation_call read_completion_request(std::string_view body, const served_model& model,
                                        const std::string& reply_id) {
  const json_document document(body);
  const field& root = document.root();
  generation_request request = read_shared_fields(root, model);
  request.prompts = read_prompts(root);
  request.default_max_tokens = default_completion_tokens;
  read_guidance(root, request);
  // Clients that share their code with chat send `false` here.
  if (const field logprobs = root["logprobs"]; !logprobs.is_one_of("[false]")) {
    request.top_logprobs = logprobs.integer(0, max_top_logprobs);
  }
  return make_call(std::move(request), root, model, reply_id);
}

}  // namespace troupe
