#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/time.hpp"
#include "http/exchange.hpp"

namespace troupe {

/// The Prometheus metrics that belong to no model: of HTTP, the process and the build.
/// It lives on the I/O thread.
class server_metrics {
public:
  server_metrics();
  ~server_metrics();

  /// The same exchange, which is counted when it ends. `method` and `handler` become labels, so
  /// they must be the router's own constants, and never a client's text.
  std::unique_ptr<exchange> count(std::unique_ptr<exchange> begun, std::string_view method,
                                  std::string_view handler, time_point arrival);

  std::string text() const;

private:
  struct instruments;
  class counted_exchange;

  std::unique_ptr<instruments> instruments_;
};

}  // namespace troupe
