#include "http/openai/tokenizing.hpp"

#include <fmt/core.h>

#include "engine/prompt_encoding.hpp"
#include "http/json_writer.hpp"
#include "http/openai/models.hpp"
#include "http/openai/prompts.hpp"
#include "http/openai/tools.hpp"
#include "http/openai/unsupported_fields.hpp"
#include "text/tokenizer.hpp"

namespace troupe {
namespace {

/// Tokens may be long, so a small body could otherwise ask for gigabytes of text.
constexpr std::size_t max_detokenized_tokens = std::size_t{1} << 21;

prompt read_text_or_conversation(const field& request) {
  if (!request["messages"]) {
    refuse_conversation_fields(request);
    return request["prompt"].text();
  }
  if (request["prompt"]) {
    request["prompt"].refuse("cannot stand beside 'messages'; send one of them");
  }
  return read_conversation(request);
}

}  // namespace

std::string answer_tokenize(std::string_view body, const served_model& model,
                            const std::stop_token& abandoned) {
  const json_document document(body);
  const field& request = document.root();
  check_requested_model(request, model);
  refuse_unsupported_fields(request);
  refuse_completion_fields(request);
  const std::vector<token_id> tokens = encode_prompt(model, read_text_or_conversation(request),
                                                     read_prompt_options(request), abandoned);

  std::string out;
  json_writer writer(out);
  writer.begin_object().key("count").integer(std::ssize(tokens));
  writer.key("max_model_len").integer(model.max_model_len);
  writer.key("tokens").tokens(tokens).key("token_strs").null().end_object();
  return out;
}

std::string answer_detokenize(std::string_view body, const served_model& model,
                              const std::stop_token& /*abandoned*/) {
  const json_document document(body);
  const field& request = document.root();
  check_requested_model(request, model);
  const field given = request["tokens"];
  const std::vector<token_id> tokens = given.required().token_ids(max_detokenized_tokens);
  for (const token_id token : tokens) {
    if (token >= model.embedding_rows) {
      given.refuse(fmt::format("holds {}, and the model's token ids end at {}", token,
                               model.embedding_rows - 1));
    }
  }
  const bool skip_special_tokens = request["skip_special_tokens"].boolean().value_or(false);

  std::string out;
  json_writer writer(out);
  writer.begin_object().key("prompt");
  writer.text(model.tokenizer->decode(tokens, skip_special_tokens)).end_object();
  return out;
}

}  // namespace troupe
