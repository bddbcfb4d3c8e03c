#include "http/server.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <unordered_set>
#include <utility>

#include "base/excerpt.hpp"
#include "base/log.hpp"
#include "http/connection.hpp"

namespace troupe {
namespace {

using asio::ip::tcp;

/// A failed accept leaves its client in the backlog, so trying again at once would spin.
constexpr duration accept_retry_delay = std::chrono::milliseconds(100);

tcp::endpoint resolve(asio::io_context& io, const server_options& options) {
  if (options.host.empty()) {
    throw error("the host is empty; pass --host 127.0.0.1, or 0.0.0.0 for every interface");
  }
  boost::system::error_code failure;
  const auto found = tcp::resolver(io).resolve(options.host, std::to_string(options.port),
                                               tcp::resolver::numeric_service, failure);
  if (failure || found.empty()) {
    throw error(fmt::format("cannot resolve the host '{}'; pass --host an address of this machine",
                            excerpt(options.host)));
  }
  // For a name such as localhost, clients that try only one address try the IPv4 one.
  for (const auto& entry : found) {
    if (entry.endpoint().address().is_v4()) {
      return entry.endpoint();
    }
  }
  return found.begin()->endpoint();
}

tcp::acceptor listen_on(asio::io_context& io, const server_options& options) {
  const tcp::endpoint endpoint = resolve(io, options);
  try {
    return {io, endpoint};
  } catch (const boost::system::system_error& failure) {
    const bool port_at_fault = failure.code() == asio::error::address_in_use ||
                               failure.code() == asio::error::access_denied;
    throw error(fmt::format(
        "cannot listen on {} port {}: {}; {}", options.host, options.port, failure.code().message(),
        port_at_fault ? "choose another with --port" : "pass --host an address of this machine"));
  }
}

std::size_t max_busy_connections(const server_options& options, const connection_limits& limits) {
  constexpr std::size_t usual = 32768;
  // For the model's files, the tiers, and the connections that this server makes itself.
  constexpr std::size_t other_descriptors = 128;
  rlimit files{};
  const std::size_t descriptors = getrlimit(RLIMIT_NOFILE, &files) == 0 ? files.rlim_cur : SIZE_MAX;
  const std::size_t room =
      descriptors - std::min(other_descriptors + limits.spare_connections, descriptors / 2);
  if (!options.max_connections) {
    return std::min(usual, room);
  }
  if (std::cmp_greater(*options.max_connections, room)) {
    throw error(
        fmt::format("--max-connections is {}, but the limit of {} open files leaves room for {}; "
                    "raise `ulimit -Hn`",
                    *options.max_connections, descriptors, room));
  }
  return *options.max_connections;
}

void log_failure(const std::exception_ptr& failure) {
  try {
    if (failure) {
      std::rethrow_exception(failure);
    }
  } catch (const std::exception& caught) {
    log_error(fmt::format("a connection failed unexpectedly: {}", caught.what()));
  }
}

}  // namespace

class http_server::listener {
public:
  listener(server_options options, const connection_limits& limits)
      : options_(std::move(options)),
        limits_(limits),
        access_{key_ring(options_.api_keys), cors_policy(options_.allowed_origins, options_.cors)},
        tls_(options_.tls.is_on() ? std::make_unique<tls_context>(options_.tls) : nullptr),
        table_(max_busy_connections(options_, limits_), limits_.spare_connections),
        acceptor_(listen_on(io_, options_)),
        port_(acceptor_.local_endpoint().port()) {}

  std::uint16_t port() const { return port_; }

  void run(const model_set& models) {
    router routes(models, access_, options_.kv_secret);
    job_pools pools;
    request_log log(options_.request_log);
    body_budget bodies(limits_.all_bodies_bytes);
    const connection_host host{routes, pools,  limits_, tls_.get(), door_,
                               table_, bodies, wakes_,  log};
    asio::co_spawn(io_, accept_clients(host), log_failure);
    io_.run();
    if (ended_requests_ > 0) {
      log_warning(fmt::format("stopping has cut off {} open requests", ended_requests_));
    }
  }

  void drain() { asio::co_spawn(io_, wind_down(), log_failure); }

  void stop() {
    asio::post(io_, [this] { close_all(); });
  }

private:
  asio::awaitable<void> accept_clients(const connection_host& host) {
    asio::steady_timer pause(io_);
    bool was_failing = false;
    while (acceptor_.is_open()) {
      auto [failure, socket] = co_await acceptor_.async_accept(with_error_code);
      if (!acceptor_.is_open()) {
        break;
      }
      const bool is_failing = failure.failed();
      if (is_failing && !was_failing) {
        log_warning(
            fmt::format("new connections have to wait: {}; see `ulimit -Hn`", failure.message()));
      }
      was_failing = is_failing;
      if (is_failing) {
        pause.expires_after(accept_retry_delay);
        co_await pause.async_wait(with_error_code);
      } else {
        start(std::make_shared<connection>(std::move(socket), host));
      }
    }
  }

  void start(const std::shared_ptr<connection>& client) {
    connections_.insert(client);
    asio::co_spawn(io_, client->serve(), [this, client](const std::exception_ptr& failure) {
      log_failure(failure);
      connections_.erase(client);
    });
  }

  /// The port stays open to the end: a refusal that says to try again is better than a reset.
  asio::awaitable<void> wind_down() {
    if (door_.phase() != server_phase::serving) {
      co_return;
    }
    door_.enter(server_phase::leaving);
    if (acceptor_.is_open() && options_.shutdown.delay > duration::zero()) {
      shutdown_timer_.expires_after(options_.shutdown.delay);
      co_await shutdown_timer_.async_wait(with_error_code);
    }
    door_.enter(server_phase::draining);
    if (acceptor_.is_open() && table_.busy() > 0) {
      table_.when_none_is_busy([this] { shutdown_timer_.cancel(); });
      shutdown_timer_.expires_after(options_.shutdown.timeout);
      co_await shutdown_timer_.async_wait(with_error_code);
    }
    close_all();
  }

  void close_all() {
    if (!acceptor_.is_open()) {
      return;
    }
    acceptor_.close();
    door_.enter(server_phase::draining);
    shutdown_timer_.cancel();
    ended_requests_ = table_.busy();
    for (const auto& client : connections_) {
      client->stop();
    }
  }

  server_options options_;
  connection_limits limits_;
  access_policy access_;
  std::unique_ptr<tls_context> tls_;
  connection_table table_;
  doorkeeper door_{access_, table_};
  asio::io_context io_{1};
  wake_queue<connection> wakes_{
      [this](std::function<void()> job) { asio::post(io_, std::move(job)); }};
  tcp::acceptor acceptor_;
  std::uint16_t port_;
  asio::steady_timer shutdown_timer_{io_};
  std::size_t ended_requests_ = 0;
  std::unordered_set<std::shared_ptr<connection>> connections_;
};

http_server::http_server(server_options options, const connection_limits& limits)
    : listener_(std::make_unique<listener>(std::move(options), limits)) {}

http_server::~http_server() = default;

std::uint16_t http_server::port() const {
  return listener_->port();
}

void http_server::run(const model_set& models) {
  listener_->run(models);
}

void http_server::drain() {
  listener_->drain();
}

void http_server::stop() {
  listener_->stop();
}

}  // namespace troupe
