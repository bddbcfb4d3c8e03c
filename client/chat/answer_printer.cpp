#include "client/chat/answer_printer.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

#include "base/error.hpp"
#include "client/terminal_text.hpp"

namespace troupe {
namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Not through stdio, which gives up where Ctrl-C meets a write.
void write_all(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto count = ::write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) {
      throw error("cannot write the answer: " + std::generic_category().message(errno));
    }
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

}  // namespace

answer_printer::answer_printer()
    : is_terminal_(isatty(STDOUT_FILENO) != 0),
      may_dim_(variable("NO_COLOR").empty() && variable("TERM") != "dumb") {}

void answer_printer::print(std::string_view reasoning, std::string_view text) {
  if (is_terminal_ && !reasoning.empty()) {
    write(reasoning, may_dim_);
    is_reasoning_ = true;
  }
  if (is_reasoning_) {
    text.remove_prefix(std::min(text.find_first_not_of('\n'), text.size()));
    if (!text.empty()) {
      write(is_within_line_ ? "\n\n" : "\n", /*is_dim=*/false);
      is_reasoning_ = false;
    }
  }
  write(text, /*is_dim=*/false);
}

void answer_printer::finish() {
  write(is_within_line_ ? "\n" : "", /*is_dim=*/false);
}

void answer_printer::write(std::string_view text, bool is_dim) {
  const std::string safe = terminal_text(text);
  if (safe.empty()) {
    return;
  }
  is_within_line_ = safe.back() != '\n';
  // Each piece restores the style, so that no way of ending leaves the terminal dim.
  write_all(is_dim ? fmt::format("\x1b[2m{}\x1b[22m", safe) : safe);
}

}  // namespace troupe
