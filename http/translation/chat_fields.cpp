#include "http/translation/chat_fields.hpp"

#include <fmt/core.h>

#include <array>

#include "base/excerpt.hpp"
#include "http/json_writer.hpp"
#include "http/openai/requests.hpp"

namespace troupe {
namespace {

/// Only fields that leave the form of the reply alone belong here.
constexpr auto shared_controls = std::to_array<std::string_view>({
    "model",
    // Sampling
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "logit_bias",
    "repetition_penalty",
    "frequency_penalty",
    "presence_penalty",
    "allowed_token_ids",
    "bad_words",
    "structured_outputs",
    "response_format",
    // Endings
    "min_tokens",
    "stop",
    "stop_token_ids",
    "ignore_eos",
    "thinking_token_budget",
    "thinking_end_token_ids",
    // Tokens and serving
    "skip_special_tokens",
    "split_special_tokens",
    "cache_salt",
    "split_prefill",
    "priority",
    "timeout_ms",
    "first_token_timeout_ms",
});

void write_variables(json_writer& writer, const field& given, const chat_fields& own) {
  writer.key("chat_template_kwargs").begin_object();
  for (const auto& [name, value_json] : own.variables) {
    if (!given[name]) {
      writer.key(name).raw(value_json);
    }
  }
  for (const auto& [name, value] : given.members(max_item_parts)) {
    if (value) {
      writer.key(name).raw(value.to_json());
    }
  }
  writer.end_object();
}

void write_function(json_writer& writer, const field& tool, std::string_view schema_key) {
  writer.begin_object().key("type").text("function").key("function").begin_object();
  writer.key("name").text(tool["name"].text());
  if (const field description = tool["description"]) {
    writer.key("description").text(description.text());
  }
  if (const field schema = tool[schema_key]) {
    writer.key("parameters").raw(object_json(schema));
  }
  if (const field strict = tool["strict"]; strict.boolean().has_value()) {
    writer.key("strict").raw(strict.to_json());
  }
  writer.end_object().end_object();
}

}  // namespace

generation_request read_as_chat(const field& body, const chat_fields& own,
                                const served_model& model) {
  std::string chat;
  json_writer writer(chat);
  writer.begin_object().key("messages").begin_array().raw(own.messages_json).end_array();
  write_variables(writer, body["chat_template_kwargs"], own);
  if (!own.user.empty()) {
    writer.key("user").text(own.user);
  }
  for (const std::string_view name : shared_controls) {
    if (const field control = body[name]) {
      writer.key(name).raw(control.to_json());
    }
  }
  writer.end_object();
  return read_chat_request(chat, model, "").request;
}

std::string functions_json(const std::vector<field>& tools, std::string_view schema_key) {
  std::string functions;
  json_writer writer(functions);
  for (const field& tool : tools) {
    write_function(writer, tool, schema_key);
  }
  return tools.empty() ? "" : fmt::format("[{}]", functions);
}

std::string object_json(const field& given) {
  std::string text = given.required().to_json();
  if (!text.starts_with('{')) {
    given.refuse("must be an object");
  }
  return text;
}

output_constraint read_answer_schema(const field& schema) {
  return {constraint_kind::json_schema, object_json(schema), schema.path()};
}

void add_constraint(generation_request& request, std::optional<output_constraint> own) {
  if (own && request.constraint) {
    throw error(fmt::format("'{}' cannot go with '{}'; send one constraint", own->param,
                            request.constraint->param),
                own->param);
  }
  if (own) {
    request.constraint = std::move(own);
  }
}

void refuse_unless(const field& given, std::string_view neutral) {
  if (given && !given.is_one_of(fmt::format("[{}]", neutral))) {
    given.refuse(neutral.empty()
                     ? "is not supported; leave it out"
                     : fmt::format("is not supported; leave it out (only {} would pass)", neutral));
  }
}

void refuse_type(const field& type, std::string_view remedy) {
  type.refuse(fmt::format("is '{}', which is not supported; {}", excerpt(type.text()), remedy));
}

}  // namespace troupe
