#include "engine/pooled_sequences.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/error.hpp"
#include "engine/prompt_encoding.hpp"
#include "text/tokenizer.hpp"
#include "text/tokenizer/unicode.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

error wrong_purpose(const served_model& model, std::string_view lack) {
  std::string_view purpose =
      "it generates text; name another of the server's models, or start the server with --runner "
      "pooling for embeddings or scores";
  if (model.pooling) {
    purpose = model.pooling->scores_pairs
                  ? "it is a cross-encoder, for /v1/rerank and /v1/score"
                  : "it is an embedding model, for /v1/embeddings, /v1/rerank and /v1/score";
  }
  return error(fmt::format("'{}' {}: {}", model.names.front(), lack, purpose), "model");
}

/// Turns a request's inputs into the tokens that the model reads.
class input_reader {
public:
  input_reader(const served_model& model, const generation_request& request)
      : model_(model), rules_(*model.pooling), request_(request), wish_(*request.pooling) {
    for (const std::string& query : wish_.queries) {
      queries_.push_back(plain_tokens(wish_.prefix + query));
    }
  }

  typed_tokens read(int index) const {
    typed_tokens input = frame(index);
    const std::string& field = field_of(index);
    if (input.tokens.empty()) {
      throw error(fmt::format("{} has no tokens", name_of_input(index)), field);
    }
    if (std::ssize(input.tokens) > model_.max_model_len) {
      throw error(error_kind::context_length,
                  fmt::format("{} has {} tokens{}, but this model's maximum context length is {} "
                              "tokens; shorten it, or set 'truncate_prompt_tokens' to -1",
                              name_of_input(index), input.tokens.size(),
                              queries_.empty() ? "" : " with its query", model_.max_model_len),
                  field);
    }
    for (const token_id token : input.tokens) {
      check_token(token, model_.embedding_rows, field.c_str());
    }
    fit_types(input.types);
    return input;
  }

private:
  const std::string& field_of(int index) const {
    return index < wish_.leading_prompts ? wish_.leading_field : wish_.field;
  }

  std::string name_of_input(int index) const {
    return fmt::format("{}[{}]", field_of(index),
                       index < wish_.leading_prompts ? index : index - wish_.leading_prompts);
  }

  std::size_t most_tokens() const {
    const int kept = request_.kept_prompt_tokens.value_or(std::numeric_limits<int>::max());
    return kept == as_many_as_fit ? model_.max_model_len : kept;
  }

  std::vector<token_id> plain_tokens(const std::string& text) const {
    return model_.tokenizer->encode(
        rules_.lowers_case ? to_lowercase(to_valid_utf8(text)) : text,
        {.add_special_tokens = false,
         .split_special_tokens = request_.encoding.split_special_tokens});
  }

  typed_tokens frame(int index) const {
    const prompt& input = request_.prompts[index];
    const auto* text = std::get_if<std::string>(&input);
    const frame_options options{
        .add_special_tokens =
            text != nullptr && request_.encoding.add_special_tokens.value_or(true),
        .most_tokens = most_tokens()};
    if (text == nullptr) {
      return {model_.tokenizer->frame(std::get<std::vector<token_id>>(input), options)};
    }
    if (queries_.empty()) {
      return {model_.tokenizer->frame(plain_tokens(wish_.prefix + *text), options)};
    }
    return model_.tokenizer->frame_pair(queries_[queries_.size() > 1 ? index : 0],
                                        plain_tokens(*text), options);
  }

  /// A model with one type or none was trained without them, whatever its tokenizer says.
  void fit_types(std::vector<int>& types) const {
    if (rules_.token_types <= 1) {
      types.clear();
    } else if (!types.empty() && std::ranges::max(types) >= rules_.token_types) {
      throw error(
          fmt::format("tokenizer.json gives a pair the token type {}, but the model has "
                      "only {} types; the files belong to different models",
                      std::ranges::max(types), rules_.token_types));
    }
  }

  const served_model& model_;
  const pooling_rules& rules_;
  const generation_request& request_;
  const pooling_request& wish_;
  std::vector<std::vector<token_id>> queries_;
};

}  // namespace

void check_generates(const served_model& model) {
  if (model.pooling) {
    throw wrong_purpose(model, "generates no text");
  }
}

void check_embeds(const served_model& model) {
  if (!model.pooling || model.pooling->scores_pairs) {
    throw wrong_purpose(model, "gives no embeddings");
  }
}

void check_scores_pairs(const served_model& model) {
  if (!model.pooling) {
    throw wrong_purpose(model, "scores no pairs");
  }
}

std::vector<sequence_spec> build_pooled_sequences(const served_model& model,
                                                  const generation_request& request,
                                                  stream_id stream) {
  const pooling_rules& rules = model.pooling.value();
  if (std::ssize(request.prompts) * rules.width > max_readout_numbers) {
    throw error(fmt::format("a vector has {} numbers, so a request may have {} inputs, not {}",
                            rules.width, max_readout_numbers / rules.width, request.prompts.size()),
                request.pooling->field);
  }
  const sequence_spec common{
      .owner = {request.priority, std::hash<std::string>{}(request.tenant)},
      .sampling = {.temperature = 0, .readouts = {.hidden_state = true}},
      .scope = {.salt = request.cache_salt,
                .adapter = request.adapter_digest(),
                .owner = request.owner},
      .adapter = request.adapter ? request.adapter->slot : no_adapter,
      .split = request.split,
      .pooled = {
          .is_set = true, .is_whole = rules.needs_whole_runs(), .sees_ahead = rules.sees_ahead}};
  const input_reader reader(model, request);
  std::vector<sequence_spec> sequences(request.prompts.size(), common);
  for (int index = 0; index < std::ssize(sequences); ++index) {
    sequence_spec& sequence = sequences[index];
    typed_tokens input = reader.read(index);
    sequence.id = {stream, index};
    sequence.tokens = std::move(input.tokens);
    sequence.pooled.token_types = std::move(input.types);
    sequence.prompt_length = static_cast<int>(sequence.tokens.size());
    sequence.max_length = sequence.prompt_length + 1;
    if (sequence.pooled.is_whole) {
      // In a scope of its own it finds no blocks, and waits for no twin.
      sequence.scope.private_name =
          fmt::format("input {} {}", static_cast<std::uint64_t>(stream), index);
    }
  }
  return sequences;
}

}  // namespace troupe
