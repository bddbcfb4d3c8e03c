#pragma once

#include <optional>
#include <string>

#include "base/time.hpp"

namespace troupe {

/// What the log tells of a request. Its connection and its exchange fill it in, on the I/O thread.
struct request_record {
  /// Of a request that the model has accepted.
  struct token_counts {
    int prompt = 0;
    int completion = 0;
    int cached = 0;
  };

  /// From its arrival, for a request that the model has finished.
  struct waits {
    duration queue{};
    duration first_token{};
  };

  std::string id;
  std::string client;  ///< Its address.
  std::string method;
  std::string path;
  std::string body;      ///< Its start, and only where the operator has asked for it.
  int status = 499;      ///< That of a client that has left before the reply began.
  std::string error;     ///< A code, since a message may quote the request.
  bool is_sent = false;  ///< Whether the whole reply went out.
  std::string model;
  std::optional<token_counts> tokens;
  std::optional<waits> waited;
  time_point arrival;
};

}  // namespace troupe
