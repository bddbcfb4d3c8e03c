#include "cli/server_values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "cli/number_within.hpp"
#include "client/server_url.hpp"

namespace troupe {

/// No origin, method or header holds JSON's punctuation, but for the brackets of an IPv6 address.
std::vector<std::string> parse_word_list(std::string text) {
  if (text.starts_with('[') && text.ends_with(']')) {
    text = text.substr(1, text.size() - 2);
  }
  std::ranges::replace_if(text, [](char mark) { return mark == '"' || mark == ','; }, ' ');
  std::vector<std::string> list;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    list.push_back(word);
  }
  return list;
}

std::vector<std::string> parse_http_names(const std::string& text, std::string_view flag) {
  std::vector<std::string> names = parse_word_list(text);
  for (const std::string& name : names) {
    const std::size_t stray =
        ascii_lowercase(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.");
    if (name != "*" && stray != std::string::npos) {
      throw error(fmt::format(R"({} has {}, but takes names or "*", as a JSON list or with commas)",
                              flag, in_quotes(name)));
    }
  }
  return names;
}

duration parse_seconds(std::string_view text, std::string_view flag) {
  const double seconds = number_within(text, flag, 0.0, 86400.0, "number of seconds");
  return std::chrono::round<duration>(std::chrono::duration<double>(seconds));
}

/// The numbers are those of Python's `ssl` module.
client_certificates parse_certificate_rule(std::string_view text) {
  if (text == "0") {
    return client_certificates::ignored;
  }
  if (text == "1") {
    return client_certificates::optional;
  }
  if (text == "2") {
    return client_certificates::required;
  }
  throw error(fmt::format(
      "--ssl-cert-reqs is {}, but must be 0 (no client certificates), 1 (optional) or 2 (required)",
      in_quotes(text)));
}

/// It takes uvicorn's two further levels as their neighbours.
log_level parse_log_level(std::string_view text) {
  const std::string name = ascii_lowercase(text);
  if (name == "debug" || name == "trace") {
    return log_level::debug;
  }
  if (name == "info") {
    return log_level::info;
  }
  if (name == "warning") {
    return log_level::warning;
  }
  if (name == "error" || name == "critical") {
    return log_level::error;
  }
  throw error(
      fmt::format("--log-level is {}, but must be debug, info, warning or error", in_quotes(text)));
}

log_format parse_log_format(std::string_view text) {
  if (text != "text" && text != "json") {
    throw error(fmt::format("--log-format is {}, but must be text or json", in_quotes(text)));
  }
  return text == "json" ? log_format::json_lines : log_format::text;
}

std::string parse_prefill_url(const std::string& text) {
  server_url url = parse_server_url(text, "--prefill-url", "--prefill-api-key");
  // A server logs its address as OpenAI's clients need it.
  if (constexpr std::string_view api = "/v1"; url.path.ends_with(api)) {
    url.path.erase(url.path.size() - api.size());
  }
  return url.text();
}

void check_tls_options(const tls_options& options) {
  const bool checks_clients = options.clients != client_certificates::ignored;
  if (!options.is_on() &&
      (checks_clients || !options.key_file.empty() || !options.authorities_file.empty())) {
    throw error("--ssl-keyfile, --ssl-ca-certs and --ssl-cert-reqs need --ssl-certfile");
  }
  if (checks_clients && options.authorities_file.empty()) {
    throw error("--ssl-cert-reqs needs --ssl-ca-certs, the authorities that vouch for clients");
  }
}

}  // namespace troupe
