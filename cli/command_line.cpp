#include "cli/command_line.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/error.hpp"
#include "base/version.hpp"
#include "cli/bench_command.hpp"
#include "cli/chat_command.hpp"
#include "cli/complete_options.hpp"
#include "cli/completion.hpp"
#include "cli/config_file.hpp"
#include "cli/serve_flags.hpp"

namespace troupe {
namespace {

/// vLLM reads --max_model_len as --max-model-len, and has short flags of two letters.
void respell_flag(std::string& argument) {
  for (const auto& [brief, whole] : {std::pair{"-tp", "--tensor-parallel-size"},
                                     {"-dp", "--data-parallel-size"},
                                     {"-ep", "--enable-expert-parallel"}}) {
    if (argument.substr(0, argument.find('=')) == brief) {
      argument.replace(0, 3, whole);
    }
  }
  if (argument.starts_with("--")) {
    std::replace(argument.begin(), std::ranges::find(argument, '='), '_', '-');
  }
}

command parse_with(config_file& config, std::vector<std::string> arguments) {
  serve_options options;
  CLI::App app("Troupe serves language models over OpenAI's API.", "troupe");
  app.set_version_flag("--version", fmt::format("troupe {}", version()));
  CLI::App& serve = *app.add_subcommand("serve", "Serve a model");
  serve.get_formatter()->column_width(36);
  add_serve_flags(serve, options);

  selftest_options checks;
  CLI::App& selftest = *app.add_subcommand("selftest", "Check and time this machine's device");
  add_device_flags(selftest, checks.device);
  selftest.add_flag("--quick", checks.quick, "Leave out the large cases and the speeds");

  chat_options chatting;
  const CLI::App& chat = add_chat_command(app, chatting);
  bench_options load;
  const CLI::App& bench = add_bench_command(app, load);
  std::string shell;
  CLI::App& completion = *app.add_subcommand("completion", "Print a shell's completion script");
  completion.add_option("SHELL", shell)->type_name("bash|zsh|fish")->required();
  app.require_subcommand(0, 1);

  std::ranges::for_each(arguments, respell_flag);
  arguments = config.expand(std::move(arguments), outline_of(serve));
  options.worker.command.arguments = arguments;
  options.idle_flags = config.unset_strangers();
  std::ranges::reverse(arguments);  // CLI11 takes them from the back.
  try {
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return text_to_print{app.help()};
  } catch (const CLI::CallForVersion& answer) {
    return text_to_print{fmt::format("{}\n", answer.what())};
  } catch (const CLI::ParseError& failure) {
    const auto given = app.get_subcommands();
    const auto extras = app.remaining(true);
    // CLI11's own message lists them backwards, and with their values, which may be keys.
    const std::string cause =
        dynamic_cast<const CLI::ExtrasError*>(&failure) != nullptr && !extras.empty()
            ? fmt::format("'{}' is no known argument",
                          extras.front().substr(0, extras.front().find('=')))
            : failure.what();
    throw error(fmt::format("{}; see 'troupe {}--help'", cause,
                            given.empty() ? "" : given.front()->get_name() + " "));
  }
  if (selftest.parsed()) {
    return checks;
  }
  if (chat.parsed() || bench.parsed()) {
    return chat.parsed() ? command(chatting) : command(load);
  }
  if (completion.parsed()) {
    return text_to_print{completion_script(shell, outline_of(app))};
  }
  if (!serve.parsed()) {
    throw error("no command was given; try 'troupe serve MODEL', or see 'troupe --help'");
  }
  complete_options(options);
  return options;
}

}  // namespace

command parse_command_line(std::vector<std::string> arguments) {
  config_file config;
  try {
    return parse_with(config, std::move(arguments));
  } catch (const error& failure) {
    throw config.locate(failure);
  }
}

}  // namespace troupe
