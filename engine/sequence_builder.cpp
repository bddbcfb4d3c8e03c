#include "engine/sequence_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "engine/answer_planning.hpp"
#include "engine/beam_builder.hpp"
#include "engine/context_turns.hpp"
#include "engine/guide_builder.hpp"
#include "engine/pooled_sequences.hpp"
#include "engine/prompt_encoding.hpp"
#include "engine/prompt_images.hpp"
#include "engine/score_planning.hpp"
#include "engine/siblings.hpp"
#include "engine/speculation/prediction.hpp"

namespace troupe {
namespace {

/// Spares the seconds that it would take to count the tokens of a text that is far too long.
void check_size(const served_model& model, const prompt& input, const char* param) {
  const std::size_t limit = (std::size_t{2} << 20) + std::size_t{32} * model.max_model_len;
  if (!std::holds_alternative<std::vector<token_id>>(input) && prompt_bytes(input) > limit) {
    throw error(error_kind::context_length,
                fmt::format("the prompt has {} bytes, but this model's maximum context length is "
                            "{} tokens, for which at most {} bytes are read; shorten the prompt",
                            prompt_bytes(input), model.max_model_len, limit),
                param);
  }
}

void truncate_prompt(const served_model& model, const generation_request& request, bool has_images,
                     std::vector<token_id>& tokens) {
  if (!request.kept_prompt_tokens) {
    return;
  }
  if (!request.context.empty()) {
    throw error("'truncate_prompt_tokens' would cut into the context; leave one of them out",
                "truncate_prompt_tokens");
  }
  const int answer = request.max_tokens.value_or(request.default_max_tokens.value_or(1));
  const int kept = request.kept_prompt_tokens == as_many_as_fit
                       ? std::max(model.max_model_len - answer, 1)
                       : *request.kept_prompt_tokens;
  if (std::ssize(tokens) > kept && has_images) {
    throw error(error_kind::context_length,
                fmt::format("the prompt has {} tokens, and one with images cannot be cut to {}",
                            tokens.size(), kept),
                "truncate_prompt_tokens");
  }
  if (std::ssize(tokens) > kept) {
    tokens = std::vector<token_id>(tokens.end() - kept, tokens.end());
  }
}

void check_image_use(const generation_request& request) {
  if (!request.context.empty() || request.new_context) {
    throw error(
        "a context keeps only tokens, and cannot go with images; send all messages instead, whose "
        "KV is reused all the same",
        "messages");
  }
}

void check_stop_sequences(const served_model& model, const generation_request& request) {
  for (const std::vector<token_id>& stop : request.stop_token_sequences) {
    for (const token_id token : stop) {
      check_token(token, model.vocabulary, "stop_token_sequences");
    }
  }
}

/// A window frees a request of the model's length, but its tokens still take memory.
int room_in_window(const generation_request& request, std::int64_t prompt_tokens) {
  constexpr int most_tokens = 1 << 22;
  if (prompt_tokens + request.max_tokens.value_or(1) > most_tokens) {
    throw error(error_kind::context_length,
                fmt::format("one request on a window may have {} tokens, with the window's and "
                            "max_tokens; append the rest with further requests",
                            most_tokens));
  }
  return most_tokens - static_cast<int>(prompt_tokens);
}

int max_length_for(const served_model& model, const generation_request& request,
                   const sequence_spec& sequence, bool has_images, const char* param) {
  const std::int64_t prompt_tokens = std::ssize(sequence.tokens);
  if (prompt_tokens == 0) {
    throw error("the prompt has no tokens", param);
  }
  const std::int64_t room = sequence.window.is_set() ? room_in_window(request, prompt_tokens)
                                                     : model.max_model_len - prompt_tokens;
  if (room < (request.max_tokens == 0 ? 0 : 1)) {
    throw error(
        error_kind::context_length,
        fmt::format("the prompt has {} tokens, but this model's maximum context length is "
                    "{} tokens, the answer included; shorten the prompt{}",
                    prompt_tokens, model.max_model_len,
                    has_images
                        ? ", send fewer images, or have --mm-processor-kwargs make them smaller"
                        : ""),
        param);
  }
  if (request.max_tokens > room) {
    throw error(error_kind::context_length,
                fmt::format("the prompt's {} tokens and max_tokens of {} make {}, but this model's "
                            "maximum context length is {} tokens; lower max_tokens to {} or "
                            "shorten the prompt",
                            prompt_tokens, *request.max_tokens, prompt_tokens + *request.max_tokens,
                            model.max_model_len, room),
                "max_tokens");
  }
  const int limit =
      request.max_tokens.value_or(request.default_max_tokens.value_or(model.max_model_len));
  if (limit < 0) {
    throw error("max_tokens must not be negative", "max_tokens");
  }
  return static_cast<int>(prompt_tokens + std::min<std::int64_t>(limit, room));
}

std::vector<token_id> end_tokens_of(const served_model& model, const generation_request& request) {
  std::vector<token_id> tokens = request.stop_token_ids;
  for (const token_id token : tokens) {
    check_token(token, model.vocabulary, "stop_token_ids");
  }
  if (!request.ignore_eos) {
    tokens.insert(tokens.end(), model.eos_token_ids.begin(), model.eos_token_ids.end());
  }
  return tokens;
}

sampling_params sampling_of(const served_model& model, const generation_request& request) {
  for (const token_bias& entry : request.logit_bias) {
    check_token(entry.token, model.vocabulary, "logit_bias");
  }
  return {.logit_bias = request.logit_bias,
          .penalty = {.repetition =
                          request.repetition_penalty.value_or(model.defaults.repetition_penalty),
                      .frequency = request.frequency_penalty,
                      .presence = request.presence_penalty},
          .temperature = request.temperature.value_or(model.defaults.temperature),
          .min_p = request.min_p.value_or(model.defaults.min_p),
          .top_k = request.top_k.value_or(model.defaults.top_k),
          .top_p = request.top_p.value_or(model.defaults.top_p),
          .top_logprobs = request.top_logprobs.value_or(-1)};
}

}  // namespace

std::size_t prompt_bytes(const prompt& input) {
  if (const auto* chat = std::get_if<chat_prompt>(&input)) {
    return chat->messages_json.size() + chat->variables_json.size() + chat->tools.tools_json.size();
  }
  const auto* text = std::get_if<std::string>(&input);
  return text != nullptr ? text->size()
                         : std::get<std::vector<token_id>>(input).size() * sizeof(token_id);
}

encoded_request build_sequences(const served_model& model, const generation_request& request,
                                stream_id stream, std::uint64_t fresh_seed,
                                const context_snapshot& context, const std::stop_token& abandoned) {
  if (request.prompts.empty()) {
    throw error("the request has no prompt", "prompt");
  }
  if (request.pooling) {
    return {.sequences = build_pooled_sequences(model, request, stream)};
  }
  check_generates(model);
  check_stop_sequences(model, request);
  check_context_use(request, context);
  const sequence_spec common{
      .end_tokens = end_tokens_of(model, request),
      .sampling = sampling_of(model, request),
      .guide = common_guide(model, request),
      .adapter = request.adapter ? request.adapter->slot : no_adapter,
      .context = request.context,
      .is_kept = request.appends || request.new_context.has_value(),
      .window = request.new_context ? request.new_window : context.content.window,
      .context_revision = context.revision};
  check_window(model, common.window);
  const json tools = usable_tools(request.prompts.front());  // A chat has one prompt.
  prompt_images images(model, request.prompts.front(), abandoned);
  if (!images.empty()) {
    check_image_use(request);
  }
  std::vector<sequence_spec> sequences;
  for (const prompt& input :
       images.empty() ? std::span(request.prompts) : std::span(&images.without_urls(), 1)) {
    const char* param = std::holds_alternative<chat_prompt>(input) ? "messages" : "prompt";
    check_size(model, input, param);
    const int choice = static_cast<int>(sequences.size());
    sequence_spec& sequence = sequences.emplace_back(common);
    sequence.id = {stream, choice};
    sequence.owner = {request.priority, std::hash<std::string>{}(request.tenant)};
    sequence.split = request.split;
    sequence.tokens =
        images.expand(encode_after(model, context.content, input, tools, request.encoding));
    truncate_prompt(model, request, !images.empty(), sequence.tokens);
    sequence.scope = scope_of(request, context, sequence.tokens);
    sequence.prompt_length = static_cast<int>(sequence.tokens.size());
    sequence.max_length = max_length_for(model, request, sequence, !images.empty(), param);
    // With a seed, each prompt of a list gets the answer that it would get alone.
    sequence.sampling.seed = request.seed.value_or(fresh_seed + choice);
    // A full window's positions repeat from request to request, and its random numbers must not.
    sequence.sampling.seed += sequence.window.dropped;
  }
  answer_plan plan = plan_answer(model, request, tools, sequences.front().tokens, fresh_seed);
  const answer_rules rules = rules_for(model, request, tools, plan);
  for (sequence_spec& sequence : sequences) {
    apply_rules(model, request, rules, sequence);
    prepare_beams(model, request, sequence);
  }
  encoded_request encoded{.sequences = with_siblings(std::move(sequences), request)};
  plan_scores(model, request, encoded.sequences);
  if (request.prediction) {
    add_prediction(model, *request.prediction, encoded.sequences);
  }
  images.encode_into(encoded.sequences);
  encoded.plan = std::move(plan);
  if (common.is_kept) {
    encoded.drafts.push_back(draft_commit(request, tools, context, encoded.sequences.front()));
  }
  return encoded;
}

}  // namespace troupe
