#include "client/replies.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "client/terminal_text.hpp"

namespace troupe {
namespace {

const json absent;

const json& member(const json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

const json& first_item(const json& list) {
  return list.is_array() && !list.empty() ? list.front() : absent;
}

std::string text_of(const json& value) {
  return value.is_string() ? value.get<std::string>() : "";
}

/// Bounded, so that no sum of counts overflows.
std::optional<std::int64_t> count_of(const json& value) {
  constexpr std::uint64_t most = 1 << 30;
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > most) {
    return std::nullopt;
  }
  return value.get<std::int64_t>();
}

std::optional<reported_usage> read_usage(const json& usage) {
  const auto prompt = count_of(member(usage, "prompt_tokens"));
  const auto cached = count_of(member(member(usage, "prompt_tokens_details"), "cached_tokens"));
  const auto completion = count_of(member(usage, "completion_tokens"));
  if (!prompt || !completion) {
    return std::nullopt;
  }
  return reported_usage{*prompt, cached.value_or(0), *completion};
}

/// Servers put it in one of several places.
std::string message_in(const json& reply, std::string_view otherwise) {
  const json& failure = member(reply, "error");
  for (const json* place : {&member(failure, "message"), &failure, &member(reply, "message"),
                            &member(reply, "detail")}) {
    if (place->is_string()) {
      return terminal_line(text_of(*place));
    }
  }
  return terminal_line(otherwise);
}

json json_or_absent(std::string_view text) {
  try {
    return parse_json(text, "the reply");
  } catch (const error&) {
    return absent;
  }
}

}  // namespace

answer_chunk read_answer_chunk(std::string_view data) {
  const json event = parse_json(data, "an event");
  if (!event.is_object()) {
    throw error("an event is no JSON object");
  }
  if (!member(event, "error").is_null() || text_of(member(event, "object")) == "error") {
    return {.error = message_in(event, data)};
  }
  const json& choice = first_item(member(event, "choices"));
  const json& delta = member(choice, "delta");
  answer_chunk chunk{
      .has_choice = choice.is_object(),
      .text = text_of(delta.is_object() ? member(delta, "content") : member(choice, "text")),
      .reasoning = text_of(member(delta, "reasoning")),
      .finish_reason = text_of(member(choice, "finish_reason")),
      .usage = read_usage(member(event, "usage"))};
  if (chunk.reasoning.empty()) {
    chunk.reasoning = text_of(member(delta, "reasoning_content"));
  }
  const bool is_frame =
      member(delta, "role").is_string() || !chunk.finish_reason.empty() || chunk.usage;
  chunk.has_token =
      chunk.has_choice && (!is_frame || !chunk.text.empty() || !chunk.reasoning.empty());
  return chunk;
}

std::optional<std::string> first_model_in(std::string_view body) {
  const json list = json_or_absent(body);
  for (const json& model : member(list, "data")) {
    // Other servers list no capabilities, or have other words for them.
    const json& abilities = member(model, "capabilities");
    const auto can = [&](const char* task) {
      return std::find(abilities.begin(), abilities.end(), task) != abilities.end();
    };
    if (member(model, "id").is_string() && (can("completion") || !can("score"))) {
      return text_of(member(model, "id"));
    }
  }
  return std::nullopt;
}

std::string message_in_refusal(std::string_view body) {
  return message_in(json_or_absent(body), body);
}

}  // namespace troupe
