#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace CLI {
class App;  // NOLINT(readability-identifier-naming)
}

namespace troupe {

enum class flag_values { none, one, several };

struct flag_outline {
  std::vector<std::string> names;  ///< With their dashes. A positional argument may have none.
  std::string kind;                ///< Of its values, as the help shows it: "FILE", "on|off".
  std::string help;
  flag_values values = flag_values::none;
  bool is_positional = false;
  bool is_hidden = false;

  bool has_name(std::string_view name) const;
};

/// The definitions of a command line, as plain values.
struct command_outline {
  std::string name;
  std::string help;
  std::vector<flag_outline> flags;
  std::vector<command_outline> subcommands;

  /// Null if there is none of that name.
  const flag_outline* find_flag(std::string_view flag) const;
};

command_outline outline_of(const CLI::App& app);

}  // namespace troupe
