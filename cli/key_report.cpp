#include "cli/key_report.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <set>

#include "base/log.hpp"
#include "cli/flag_or_environment.hpp"

namespace troupe {
namespace {

/// Null if there is none.
const char* doubt_about(const std::string& key) {
  if (std::error_code ignored; std::filesystem::is_regular_file(key, ignored)) {
    return "is the name of a file; to read keys from that, give --api-key-file";
  }
  if (key.starts_with('$')) {
    return "begins with '$', like a variable that was not filled in";
  }
  return key.find(',') != std::string::npos ? "holds a comma, which does not divide keys" : nullptr;
}

}  // namespace

void report_keys(const std::vector<std::string>& keys) {
  if (keys.empty()) {
    for (const char* variable : server_key_variables) {
      if (std::getenv(variable) != nullptr) {
        log_warning(fmt::format("{} is set but empty, so requests need no key", variable));
      }
    }
    return;
  }
  const std::set<std::string> distinct(keys.begin(), keys.end());
  log_info(distinct.size() == 1
               ? "requests need the API key"
               : fmt::format("requests need one of {} API keys, each of which owns what it makes",
                             distinct.size()));
  for (const std::string& key : distinct) {
    if (const char* doubt = doubt_about(key)) {
      log_warning(fmt::format("an API key {}", doubt));
    }
  }
}

}  // namespace troupe
