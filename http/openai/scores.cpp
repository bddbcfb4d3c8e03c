#include "http/openai/scores.hpp"

#include <cmath>
#include "http/openai/message_content.hpp"

namespace troupe {
namespace {

/// The last message, if the answer goes on in its turn.
std::string message_to_echo(const chat_prompt& chat) {
  const json_document document = json_document::of_array(chat.messages_json, "messages");
  const std::vector<field> messages = document.root().items(SIZE_MAX);
  if (messages.empty() ||
      (chat.add_generation_prompt && messages.back()["role"].text() != "assistant")) {
    return {};
  }
  return message_content::read(messages.back()["content"], true).text();
}

/// JSON has no infinity and no NaN.
template <class Number>
void write_number(json_writer& writer, Number value) {
  if (std::isfinite(value)) {
    writer.number(value);
  } else {
    writer.null();
  }
}

void write_rows(json_writer& writer, std::vector<float> sampled_token::* readout,
                prompt_pieces pieces, std::span<const sampled_token> later_rows) {
  const auto write_each = [&](std::span<const sampled_token> rows) {
    for (const sampled_token& row : rows) {
      if (!(row.*readout).empty()) {
        writer.begin_array();
        for (const float value : row.*readout) {
          write_number(writer, value);
        }
        writer.end_array();
      }
    }
  };
  writer.begin_array();
  for (const auto& piece : pieces) {
    write_each(piece->tokens);
  }
  write_each(later_rows);
  writer.end_array();
}

std::int64_t numbers_in(const sampled_token& row) {
  return std::ssize(row.logits) + std::ssize(row.hidden_state);
}

}  // namespace

score_request read_score_request(const field& body, const generation_request& request) {
  const auto is_set = [&](const char* name) { return body[name].boolean().value_or(false); };
  score_request scores{
      .echoes = is_set("echo"),
      .prompt_logprobs = body["prompt_logprobs"].integer(0, max_top_logprobs),
      .loss = is_set("return_loss"),
      .readouts = {.logits = is_set("return_logits"),
                   .hidden_state = is_set("return_hidden_states")},
      .is_streamed = is_set("stream"),
  };
  if (!scores.echoes) {
    return scores;
  }
  if (const auto* chat = std::get_if<chat_prompt>(&request.prompts.front())) {
    scores.echoed_message = message_to_echo(*chat);
  } else {
    scores.echoed_logprobs = request.top_logprobs;
  }
  return scores;
}

void write_readouts(json_writer& writer, const row_readouts& wanted, prompt_pieces pieces,
                    std::span<const sampled_token> later_rows) {
  if (wanted.logits) {
    write_rows(writer.key("logits"), &sampled_token::logits, pieces, later_rows);
  }
  if (wanted.hidden_state) {
    write_rows(writer.key("hidden_states"), &sampled_token::hidden_state, pieces, later_rows);
  }
}

void write_loss(json_writer& writer, double loss) {
  write_number(writer.key("loss"), loss);
}

std::int64_t readout_numbers(const choice_delta& delta) {
  std::int64_t numbers = numbers_in(delta.token);
  if (delta.piece) {
    for (const sampled_token& row : delta.piece->tokens) {
      numbers += numbers_in(row);
    }
  }
  return numbers;
}

}  // namespace troupe
