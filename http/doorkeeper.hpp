#pragma once

#include <optional>

#include "base/error.hpp"
#include "http/access_policy.hpp"
#include "http/connection_table.hpp"
#include "http/message.hpp"

namespace troupe {

enum class server_phase {
  serving,
  leaving,   ///< `/health` is red, so that balancers turn away, but requests are still taken.
  draining,  ///< No new work is taken.
};

/// Decides from a request's head whether it may take the server's memory and time.
class doorkeeper {
public:
  doorkeeper(const access_policy& access, const connection_table& connections)
      : access_(access), connections_(connections) {}

  server_phase phase() const { return phase_; }
  void enter(server_phase next) { phase_ = next; }

  /// Gives the refusal, or admits `head` and makes `seat` busy. A request that needs no key and no
  /// more bytes is answered at once, so it passes without that.
  std::optional<reply_part> judge(http_request& head, bool is_complete,
                                  connection_table::seat& seat) const;

private:
  const access_policy& access_;
  const connection_table& connections_;
  server_phase phase_ = server_phase::serving;
};

/// What ends the requests that a stopping server refuses or gives up.
error_info shutdown_error();

}  // namespace troupe
