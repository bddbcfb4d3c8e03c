#include "cli/command_outline.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

namespace troupe {
namespace {

flag_outline outline_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  flag_outline flag{.kind = type.substr(0, type.find(':')),  // Its checks follow.
                    .help = option.get_description(),
                    .is_positional = option.get_positional(),
                    .is_hidden = option.get_group().empty()};
  if (const int most = option.get_items_expected_max(); most > 0) {
    flag.values = most == 1 ? flag_values::one : flag_values::several;
  }
  for (const std::string& name : option.get_lnames()) {
    flag.names.push_back("--" + name);
  }
  for (const std::string& name : option.get_snames()) {
    flag.names.push_back("-" + name);
  }
  return flag;
}

}  // namespace

bool flag_outline::has_name(std::string_view name) const {
  return std::ranges::find(names, name) != names.end();
}

const flag_outline* command_outline::find_flag(std::string_view flag) const {
  const auto found = std::ranges::find_if(flags, [&](auto& each) { return each.has_name(flag); });
  return found == flags.end() ? nullptr : &*found;
}

command_outline outline_of(const CLI::App& app) {
  command_outline command{app.get_name(), app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    command.flags.push_back(outline_of(*option));
  }
  for (const CLI::App* subcommand : app.get_subcommands(nullptr)) {
    if (!subcommand->get_group().empty()) {
      command.subcommands.push_back(outline_of(*subcommand));
    }
  }
  return command;
}

}  // namespace troupe
