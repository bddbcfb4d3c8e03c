#pragma once

#include <string_view>

namespace troupe {

/// Writes one answer to the standard output as it comes. Only a terminal gets the reasoning.
class answer_printer {
public:
  answer_printer();

  /// Throws `error` if the output is closed or full.
  void print(std::string_view reasoning, std::string_view text);

  /// Ends the last line.
  void finish();

private:
  void write(std::string_view text, bool is_dim);

  bool is_terminal_;
  bool may_dim_;
  bool is_reasoning_ = false;
  bool is_within_line_ = false;
};

}  // namespace troupe
