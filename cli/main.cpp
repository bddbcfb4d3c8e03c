#include <cstdio>
#include <optional>

#include "base/failure_of.hpp"
#include "base/structured_log.hpp"
#include "cli/command_line.hpp"
#include "cli/model_options.hpp"
#include "cli/serve.hpp"
#include "cli/worker_briefing.hpp"

namespace {

int run(int argc, char** argv) {
  if (const std::optional<troupe::child_command> child = troupe::become_child()) {
    const troupe::command command = troupe::parse_command_line(child->arguments);
    return troupe::run_worker(
        troupe::options_of_model(std::get<troupe::serve_options>(command), child->number));
  }
  const troupe::command command = troupe::parse_command_line({argv + 1, argv + argc});
  if (const auto* answer = std::get_if<troupe::text_to_print>(&command)) {
    std::fputs(answer->text.c_str(), stdout);
  } else if (const auto* selftest = std::get_if<troupe::selftest_options>(&command)) {
    return troupe::run_selftest(*selftest);
  } else if (const auto* chat = std::get_if<troupe::chat_options>(&command)) {
    return troupe::run_chat(*chat);
  } else if (const auto* bench = std::get_if<troupe::bench_options>(&command)) {
    return troupe::run_bench(*bench);
  } else {
    troupe::serve(std::get<troupe::serve_options>(command));
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  std::optional<int> status;
  const troupe::error_info failure = troupe::failure_of([&] { status = run(argc, argv); });
  if (!status) {
    troupe::log_cause_of_exit(failure.message);
  }
  troupe::flush_log();
  return status.value_or(1);
}
