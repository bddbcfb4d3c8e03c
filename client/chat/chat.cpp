#include "client/chat/chat.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "client/chat/conversation.hpp"
#include "client/chat/line_reader.hpp"
#include "client/chat/remark.hpp"
#include "client/interruption.hpp"
#include "client/terminal_text.hpp"

namespace troupe {
namespace {

constexpr std::string_view fence = R"(""")";

constexpr std::string_view help = R"(/clear         forget the conversation
/system TEXT   start again with this system prompt, or with none
/help          show this
/exit          leave, as Ctrl-D does
"""            begin or end a message of several lines
Ctrl-C stops an answer.)";

/// A message may well begin with a path, so a command is a slash and letters alone.
bool is_command(std::string_view word) {
  return word.size() > 1 && word.front() == '/' &&
         std::ranges::all_of(word.substr(1), [](char each) { return each >= 'a' && each <= 'z'; });
}

/// Somebody at a terminal can try again; a script must not go on as if all were well.
void complain(const std::string& cause, bool is_attended, const char* remark_prefix = "") {
  if (!is_attended) {
    throw error(cause);
  }
  remark(remark_prefix + cause);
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
    complain(fmt::format("{} is no command; see /help", command), is_attended);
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

void ask(conversation& chat, std::string question, bool is_attended) {
  if (const auto failure = chat.ask(std::move(question))) {
    complain(failure->describe(), is_attended, "troupe: ");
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
