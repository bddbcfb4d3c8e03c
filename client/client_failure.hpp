#pragma once

#include <string>

namespace troupe {

/// Why a request to a server has failed.
struct client_failure {
  std::string cause;   ///< One of a few phrases, so that failures can be counted by it.
  std::string detail;  ///< One line that is safe on a terminal; it may be empty.
  long status = 0;     ///< 0 if no reply came.
  bool distrusts_certificate = false;

  std::string describe() const { return detail.empty() ? cause : cause + ": " + detail; }
};

}  // namespace troupe
