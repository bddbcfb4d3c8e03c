#include "client/chat/conversation.hpp"

#include <fmt/core.h>

#include "client/calls.hpp"
#include "client/chat/answer_printer.hpp"
#include "client/chat/remark.hpp"
#include "client/interruption.hpp"

namespace troupe {

struct received_answer {
  std::string text;
  std::string finish_reason;
  std::optional<reported_usage> usage;
  std::optional<duration> first_token;
  duration total{};
  std::optional<client_failure> failure;
};

namespace {

constexpr std::size_t max_answer_bytes = 16 << 20;

server_url api_at(const std::string& text) {
  const server_url url = parse_server_url(text, "--url");
  return url.path.empty() ? url.with_path("/v1") : url;
}

std::string speed_of(const received_answer& answer) {
  const double seconds = to_seconds(answer.total);
  const std::string start = fmt::format(
      "first token after {:.0f} ms", 1000 * to_seconds(answer.first_token.value_or(answer.total)));
  if (!answer.usage) {
    return fmt::format("[{}; {:.2f} s in all; the server counts no tokens]", start, seconds);
  }
  const std::int64_t tokens = answer.usage->completion_tokens;
  return fmt::format("[{}; {} tokens in {:.2f} s, {:.1f} a second]", start, tokens, seconds,
                     tokens / seconds);
}

}  // namespace

conversation::conversation(chat_options options)
    : options_(std::move(options)),
      api_(api_at(options_.url)),
      pool_(options_.client.api_key, /*timeout=*/{}) {
  options_.client.model = choose_model(pool_, api_, options_.client.model, "--url");
  clear();
}

void conversation::clear() {
  turns_.clear();
  if (!options_.system_prompt.empty()) {
    turns_.push_back({"system", options_.system_prompt});
  }
}

void conversation::restart_with(std::string_view system_prompt) {
  options_.system_prompt = system_prompt;
  clear();
}

std::optional<client_failure> conversation::ask(std::string question) {
  turns_.push_back({"user", std::move(question)});
  received_answer answer = receive();
  const bool is_stopped = pool_.open_count() > 0;
  pool_.abandon();
  if (answer.failure || (is_stopped && answer.text.empty())) {
    turns_.pop_back();
    return answer.failure;
  }
  if (answer.finish_reason == "length") {
    remark("[cut off at the limit of tokens]");
  }
  if (options_.shows_speed && !is_stopped) {
    remark(speed_of(answer));
  }
  turns_.push_back({"assistant", std::move(answer.text)});
  return std::nullopt;
}

received_answer conversation::receive() {
  received_answer answer;
  answer_printer printer;
  const time_point began = steady_clock::now();
  const auto on_chunk = [&](const answer_chunk& chunk) {
    printer.print(chunk.reasoning, chunk.text);
    answer.text += chunk.text;
    if (chunk.has_token && !answer.first_token) {
      answer.first_token = steady_clock::now() - began;
    }
    if (!chunk.finish_reason.empty()) {
      answer.finish_reason = chunk.finish_reason;
    }
    if (chunk.usage) {
      answer.usage = chunk.usage;
    }
  };
  start_answer(pool_, api_.with_path(api_.path + "/chat/completions"),
               chat_body(turns_, {.wants_usage = options_.shows_speed}, options_.client),
               {on_chunk, [&](auto failure) { answer.failure = std::move(failure); }});
  while (pool_.open_count() > 0 && !answer.failure && !take_interruption()) {
    pool_.turn();
    if (answer.text.size() > max_answer_bytes) {
      answer.failure = {fmt::format("the answer is over {} MiB", max_answer_bytes >> 20)};
    }
  }
  answer.total = steady_clock::now() - began;
  printer.finish();
  return answer;
}

}  // namespace troupe
