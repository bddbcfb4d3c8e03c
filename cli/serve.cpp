#include "cli/serve.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/log.hpp"
#include "base/open_file_limit.hpp"
#include "base/time.hpp"
#include "cache/tiers/open_tiers.hpp"
#include "cli/key_file.hpp"
#include "cli/key_report.hpp"
#include "cli/named_contexts.hpp"
#include "cli/running_models.hpp"
#include "cli/stop_signals.hpp"
#include "client/server_url.hpp"

namespace troupe {
namespace {

std::vector<std::string> all_names(const serve_options& options) {
  std::vector<std::string> names = options.served_names;
  for (const adapter_module& each : options.adapters.modules) {
    names.push_back(each.name);
  }
  return names;
}

server_options with_all_keys(const serve_options& options) {
  server_options server = options.server;
  if (!options.key_file.empty()) {
    std::ranges::move(read_key_file(options.key_file), std::back_inserter(server.api_keys));
  }
  return server;
}

std::string base_url(const server_options& server, int port) {
  return fmt::format("{}://{}:{}/v1", server.tls.is_on() ? "https" : "http",
                     host_in_url(server.host), port);
}

void stop_on_signals(stop_signals& signals, const std::shared_ptr<http_server>& server,
                     const shutdown_options& times) {
  signals.handle(
      [server, seconds = to_seconds(times.delay + times.timeout)] {
        server->drain();
        log_info(fmt::format("stopping once the open requests have finished, in {:g} s at most",
                             seconds));
      },
      [server] {
        server->stop();
        log_info("stopping");
      });
}

}  // namespace

void serve(const serve_options& options) {
  const time_point began = steady_clock::now();
  set_up_log(options.log);
  // A closed socket and a limit on file sizes are errors of the write that meets them.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  allow_many_connections();
  if (options.parallel.layout().team.size() > 1) {
    // Loading a kernel at its first use can wait for a GPU that waits for this one in a collective.
    setenv("CUDA_MODULE_LOADING", "EAGER", /*replace=*/0);
  }
  stop_signals signals;
  // First, so that a port in use or a folder that will not do does not cost a download.
  const server_options door = with_all_keys(options);
  const auto server = std::make_shared<http_server>(door);
  const named_contexts contexts(options.contexts_file, all_names(options));
  const running_models running(options, open_tiers(options.tiers));
  const model_set models = contexts.make(running.as_set());

  for (const std::string& flag : options.idle_flags) {
    log_info(fmt::format("{} is accepted and has no effect", flag));
  }
  report_keys(door.api_keys);
  stop_on_signals(signals, server, options.server.shutdown);
  for (const hosted_model& each : models.all()) {
    log_info(fmt::format("{} is ready at {} after {:.2f} s", each.service->model().names.front(),
                         base_url(options.server, server->port()),
                         to_seconds(steady_clock::now() - began)));
  }
  server->run(models);
}

}  // namespace troupe
