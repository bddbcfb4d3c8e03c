#include "cli/completion.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/excerpt.hpp"

namespace troupe {
namespace {

/// What a shell is to offer as a flag's value.
struct offer {
  bool has_files = false;
  bool has_folders = false;
  std::string words;  ///< With spaces between them.
};

offer offer_for(const flag_outline& flag) {
  std::string kind = flag.kind;
  if (ascii_lowercase(kind) == kind) {
    std::ranges::replace(kind, '|', ' ');
    return {.words = kind};
  }
  // TEXT is the kind of a flag that names none, such as the model and the chat template.
  return {.has_files = kind == "FILE" || kind == "PATH" || kind == "TEXT",
          .has_folders = kind == "DIR"};
}

auto shown_flags(const command_outline& command) {
  return command.flags | std::views::filter([](auto& flag) { return !flag.is_hidden; });
}

std::string escaped(std::string_view text, std::string_view marks) {
  std::string result;
  for (const char each : text) {
    result.append(marks.find(each) != std::string_view::npos ? "\\" : "").push_back(each);
  }
  return result;
}

/// For bash and zsh.
std::string shell_word(std::string_view text) {
  std::string result = "'";
  for (const char each : text) {
    result += each == '\'' ? std::string(R"('\'')") : std::string(1, each);
  }
  return result + "'";
}

std::string bash_action(const offer& values) {
  if (values.has_files || values.has_folders) {
    return values.has_files ? "compopt -o default" : "compopt -o dirnames";
  }
  return "words=" + shell_word(values.words);
}

std::string bash_cases(const command_outline& command, const std::string& name) {
  std::string cases;
  std::string flags;
  offer positional;
  for (const flag_outline& flag : shown_flags(command)) {
    for (const std::string& each : flag.names) {
      flags += (flags.empty() ? "" : " ") + each;
      if (flag.values != flag_values::none) {
        cases += fmt::format("    '{} {}') {} ;;\n", name, each, bash_action(offer_for(flag)));
      }
    }
    if (flag.is_positional) {
      positional = offer_for(flag);
    }
  }
  for (const command_outline& each : command.subcommands) {
    positional.words += (positional.words.empty() ? "" : " ") + each.name;
  }
  return cases +
         fmt::format("    '{} '*)\n      if [[ $2 == -* ]]; then words={}; else {}; fi ;;\n", name,
                     shell_word(flags), bash_action(positional));
}

std::string bash_script(const command_outline& program) {
  std::string cases = bash_cases(program, "");
  for (const command_outline& command : program.subcommands) {
    cases += bash_cases(command, command.name);
  }
  return fmt::format(R"sh(# Completion of {0} for bash, from '{0} completion bash'.
_{0}() {{
  local command='' previous=$3 words=''
  ((COMP_CWORD < 2)) || command=${{COMP_WORDS[1]}}
  # Bash makes three words of --flag=value.
  [[ $previous != = ]] || previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  case "$command $previous" in
{1}  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}}
complete -F _{0} {0}
)sh",
                     program.name, cases);
}

std::string zsh_value(const flag_outline& flag) {
  const offer values = offer_for(flag);
  std::string action = values.words.empty() ? " " : "(" + values.words + ")";
  if (values.has_files || values.has_folders) {
    action = values.has_files ? "_files" : "_files -/";
  }
  return fmt::format(":{}:{}", flag.kind, action);
}

std::string zsh_case(const command_outline& command) {
  std::string text = fmt::format("    {}) _arguments", command.name);
  const auto add = [&](const std::string& spec) { text += " \\\n      " + shell_word(spec); };
  for (const flag_outline& flag : shown_flags(command)) {
    const bool takes_value = flag.values != flag_values::none;
    for (const std::string& name : flag.names) {
      add(fmt::format("{}{}[{}]{}", name, takes_value && name.starts_with("--") ? "=" : "",
                      escaped(flag.help, "\\[]:"), takes_value ? zsh_value(flag) : ""));
    }
    if (flag.is_positional) {
      add((flag.values == flag_values::several ? "*" : "") + zsh_value(flag));
    }
  }
  return text + " ;;\n";
}

std::string zsh_script(const command_outline& program) {
  std::string first_words;
  std::string cases;
  for (const command_outline& command : program.subcommands) {
    first_words += fmt::format("    {}\n", shell_word(command.name + ':' + command.help));
    cases += zsh_case(command);
  }
  for (const flag_outline& flag : shown_flags(program)) {
    first_words += fmt::format("    {}\n", shell_word(flag.names.front() + ':' + flag.help));
  }
  return fmt::format(R"sh(#compdef {0}
# Completion of {0} for zsh, from '{0} completion zsh'.
_{0}() {{
  local -a first_words=(
{1}  )
  if ((CURRENT == 2)); then
    _describe command first_words
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{2}  esac
}}
# Found in fpath, this file is the function itself.
if [[ $funcstack[1] == _{0} ]]; then _{0} "$@"; else compdef _{0} {0}; fi
)sh",
                     program.name, first_words, cases);
}

std::string fish_word(std::string_view text) {
  return fmt::format("'{}'", escaped(text, "\\'"));
}

std::string fish_value(const flag_outline& flag) {
  const offer values = offer_for(flag);
  if (values.has_files) {
    return "-F";
  }
  return "-f -a " + fish_word(values.has_folders ? "(__fish_complete_directories)" : values.words);
}

std::string fish_lines(const std::string& program, const command_outline& command,
                       std::string_view name) {
  const std::string start = fmt::format(R"(complete -c {0} -n '__{0}_runs "{1}"')", program, name);
  std::string text;
  for (const flag_outline& flag : shown_flags(command)) {
    const std::string value = flag.values == flag_values::none ? "" : " -r " + fish_value(flag);
    for (const std::string& each : flag.names) {
      const bool is_long = each.starts_with("--");
      text += fmt::format("{} -{} {}{} -d {}\n", start, is_long ? 'l' : 's',
                          each.substr(is_long ? 2 : 1), value, fish_word(flag.help));
    }
    if (flag.is_positional) {
      text += fmt::format("{} {}\n", start, fish_value(flag));
    }
  }
  for (const command_outline& each : command.subcommands) {
    text += fmt::format("{} -a {} -d {}\n", start, each.name, fish_word(each.help));
    text += fish_lines(program, each, each.name);
  }
  return text;
}

std::string fish_script(const command_outline& program) {
  return fmt::format(R"sh(# Completion of {0} for fish, from '{0} completion fish'.
function __{0}_runs
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"
end
complete -c {0} -f
{1})sh",
                     program.name, fish_lines(program.name, program, ""));
}

}  // namespace

std::string completion_script(std::string_view shell, const command_outline& program) {
  if (shell == "bash") {
    return bash_script(program);
  }
  if (shell == "zsh") {
    return zsh_script(program);
  }
  if (shell == "fish") {
    return fish_script(program);
  }
  throw error(fmt::format("the shell is {}, but must be bash, zsh or fish", in_quotes(shell)));
}

}  // namespace troupe
