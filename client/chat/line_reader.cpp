#include "client/chat/line_reader.hpp"

#include <fmt/core.h>
#include <histedit.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/text_encoding.hpp"
#include "text/text_file.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_input_bytes = 16 << 20;
constexpr int remembered_lines = 1000;

/// The bytes up to `last`, which is left out. Nothing if the input has ended before them.
std::optional<std::string> read_up_to(int last) {
  std::string bytes;
  int byte = 0;
  while ((byte = std::getchar()) != EOF && byte != last) {
    bytes += static_cast<char>(byte);
    if (bytes.size() > max_input_bytes) {
      throw error(fmt::format("a message is over the limit of {} MiB", max_input_bytes >> 20));
    }
  }
  if (std::ferror(stdin) != 0 && errno == EINTR) {
    std::clearerr(stdin);
    return "";
  }
  return byte == EOF && bytes.empty() ? std::nullopt : std::optional(std::move(bytes));
}

}  // namespace

class line_reader::editor {
public:
  editor() {
    // In the "C" locale, which containers have, libedit drops all but ASCII.
    if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) {
      std::setlocale(LC_CTYPE, "");
    }
    line_ = el_init("troupe", stdin, stdout, stderr);
    history_ = history_init();
    HistEvent event;
    history(history_, &event, H_SETSIZE, remembered_lines);
    el_set(line_, EL_HIST, history, history_);
    el_set(line_, EL_EDITOR, "emacs");
    el_set(line_, EL_SIGNAL, 1);
    el_set(line_, EL_CLIENTDATA, this);
    el_set(line_, EL_PROMPT, prompt_of);
  }
  editor(const editor&) = delete;
  editor& operator=(const editor&) = delete;

  ~editor() {
    el_end(line_);
    history_end(history_);
  }

  std::optional<std::string> read(const char* prompt) {
    prompt_ = prompt;
    // libedit takes the terminal only after it has shown the prompt, and a Ctrl-D between the two
    // would be lost.
    el_set(line_, EL_PREP_TERM, 1);
    int count = 0;
    const char* typed = el_gets(line_, &count);
    const bool is_interrupted = count < 0 && errno == EINTR;
    if (typed == nullptr) {
      std::puts("");
      return is_interrupted ? std::optional<std::string>("") : std::nullopt;
    }
    std::string text = typed;
    text.erase(text.find_last_not_of("\r\n") + 1);
    if (HistEvent event; !trim_space(text).empty()) {
      history(history_, &event, H_ENTER, text.c_str());
    }
    return text;
  }

private:
  static const char* prompt_of(EditLine* line) {
    void* self = nullptr;
    el_get(line, EL_CLIENTDATA, &self);
    return static_cast<editor*>(self)->prompt_;
  }

  EditLine* line_ = nullptr;
  History* history_ = nullptr;
  const char* prompt_ = "";
};

line_reader::line_reader() {
  if (isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0) {
    editor_ = std::make_unique<editor>();
  }
}

line_reader::~line_reader() = default;

std::optional<std::string> line_reader::read(const char* prompt) {
  if (editor_) {
    return editor_->read(prompt);
  }
  if (isatty(STDIN_FILENO) != 0) {
    std::fputs(prompt, stderr);
  }
  std::optional<std::string> line = read_up_to('\n');
  if (line) {
    require_utf8(*line, "the input", ++line_count_);
    line->erase(line->find_last_not_of('\r') + 1);
    line = decode_text(std::move(*line), "the input");
  }
  return line;
}

std::string read_all_input() {
  std::string text = decode_text(read_up_to(EOF).value_or(""), "the input");
  require_utf8(text, "the input");
  return text;
}

}  // namespace troupe
