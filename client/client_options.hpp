#pragma once

#include <string>
#include <vector>

namespace troupe {

/// What `troupe chat` and `troupe bench` have in common.
struct client_options {
  std::string model;    ///< Empty for the first that the server lists.
  std::string api_key;  ///< Empty to send none.
  /// JSON objects, which are laid over each request in this order. A null removes a field.
  std::vector<std::string> fields;
};

}  // namespace troupe
