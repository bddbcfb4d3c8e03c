#pragma once

#include <memory>
#include <optional>
#include <string>

namespace troupe {

/// Reads the standard input, which must be UTF-8. On a terminal, lines can be edited and recalled.
class line_reader {
public:
  line_reader();
  ~line_reader();

  /// A line without its ending; nothing at the end of the input. Ctrl-C gives an empty line.
  std::optional<std::string> read(const char* prompt);

private:
  class editor;

  std::unique_ptr<editor> editor_;
  int line_count_ = 0;
};

/// All of the standard input, by the same rules.
std::string read_all_input();

}  // namespace troupe
