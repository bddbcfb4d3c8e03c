#include "client/chat/chat.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "client/calls.hpp"
#include "client/chat/answer_printer.hpp"
#include "client/chat/line_reader.hpp"
#include "client/interruption.hpp"
#include "client/requests.hpp"
#include "client/terminal_text.hpp"

namespace troupe {
namespace {

constexpr std::string_view fence = R"(""")";
constexpr std::size_t max_answer_bytes = 16 << 20;

constexpr std::string_view help = R"(/clear         forget the conversation
/system TEXT   start again with this system prompt, or with none
/help          show this
/exit          leave, as Ctrl-D does
"""            begin or end a message of several lines
Ctrl-C stops an answer.)";

/// Only answers go to the standard output.
void remark(std::string_view text) {
  fmt::print(stderr, "{}\n", text);
}

server_url api_at(const std::string& text) {
  const server_url url = parse_server_url(text, "--url");
  return url.path.empty() ? url.with_path("/v1") : url;
}

struct received_answer {
  std::string text;
  std::string finish_reason;
  std::optional<reported_usage> usage;
  std::optional<duration> first_token;
  duration total{};
  std::optional<client_failure> failure;
};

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

class conversation {
public:
  explicit conversation(chat_options options)
      : options_(std::move(options)),
        api_(api_at(options_.url)),
        pool_(options_.client.api_key, /*timeout=*/{}) {
    options_.client.model = choose_model(pool_, api_, options_.client.model, "--url");
    clear();
  }

  const std::string& model() const { return options_.client.model; }

  void clear() {
    turns_.clear();
    if (!options_.system_prompt.empty()) {
      turns_.push_back({"system", options_.system_prompt});
    }
  }

  void restart_with(std::string_view system_prompt) {
    options_.system_prompt = system_prompt;
    clear();
  }

  /// Prints the answer. A question that fails, or is stopped before any answer, is forgotten.
  std::optional<client_failure> ask(std::string question) {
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

private:
  received_answer receive() {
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

  chat_options options_;
  server_url api_;
  transfer_pool pool_;
  std::vector<chat_turn> turns_;
};

/// A message may well begin with a path, so a command is a slash and letters alone.
bool is_command(std::string_view word) {
  return word.size() > 1 && word.front() == '/' &&
         std::ranges::all_of(word.substr(1), [](char each) { return each >= 'a' && each <= 'z'; });
}

void obey(std::string_view command, std::string_view argument, conversation& chat,
          bool is_attended) {
  if (command == "/clear") {
    chat.clear();
  } else if (command == "/system") {
    chat.restart_with(argument);
  } else if (command == "/help") {
    remark(help);
  } else {
    const std::string complaint = fmt::format("{} is no command; see /help", command);
    if (!is_attended) {
      throw error(complaint);
    }
    remark(complaint);
  }
}

/// What lies between the fence that `first` begins with and the next one. Empty after Ctrl-C.
std::string read_fenced(std::string_view first, line_reader& lines) {
  std::string text(first.substr(fence.size()));
  while (!trim_space(text).ends_with(fence)) {
    const auto line = lines.read(". ");
    if (take_interruption() && line && line->empty()) {
      return "";
    }
    if (!line) {
      throw error(fmt::format("the input ends before the closing {}", fence));
    }
    text.append("\n").append(*line);
  }
  text.erase(text.rfind(fence));
  text.erase(text.find_last_not_of('\n') + 1);
  return text.erase(0, text.find_first_not_of('\n'));
}

/// Somebody at a terminal can try again; a script must not go on as if all were well.
void ask(conversation& chat, std::string question, bool is_attended) {
  if (const auto failure = chat.ask(std::move(question))) {
    if (!is_attended) {
      throw error(failure->describe());
    }
    remark("troupe: " + failure->describe());
  }
}

void converse(conversation& chat) {
  const bool is_attended = isatty(STDIN_FILENO) != 0;
  line_reader lines;
  if (is_attended) {
    catch_interruptions();
    remark(fmt::format("Chatting with {}. /help lists the commands, and Ctrl-D leaves.",
                       terminal_line(chat.model())));
  }
  while (const auto line = lines.read("> ")) {
    const std::string_view text = trim_space(*line);
    const std::string_view word = text.substr(0, text.find(' '));
    take_interruption();  // One at the prompt is not for the next answer.
    if (word == "/exit" || word == "/quit") {
      return;
    }
    if (is_command(word)) {
      obey(word, trim_space(text.substr(word.size())), chat, is_attended);
    } else if (std::string question = text.starts_with(fence) ? read_fenced(text, lines) : *line;
               !trim_space(question).empty()) {
      ask(chat, std::move(question), is_attended);
    }
  }
}

}  // namespace

int run_chat(chat_options options) {
  const std::optional<std::string> only_message = options.only_message;
  conversation chat(std::move(options));
  if (only_message) {
    ask(chat, *only_message == "-" ? read_all_input() : *only_message, /*is_attended=*/false);
  } else {
    converse(chat);
  }
  return 0;
}

}  // namespace troupe
