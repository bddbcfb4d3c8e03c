#pragma once

#include <string>

namespace troupe {

/// The other server, which reads long prompts for this one.
struct prefill_options {
  std::string url;  ///< Empty if there is none. Routes can be appended to it.
  std::string api_key;
  int least_tokens = 512;  ///< That a prompt must lack to count as long.
  std::string secret;      ///< That both have. Empty if there is none.
};

}  // namespace troupe
