#include "client/server_url.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <memory>

#include "base/ascii.hpp"
#include "base/error.hpp"

namespace troupe {
namespace {

bool is_loopback(const std::string& host) {
  return equal_ignoring_case(host, "localhost") || host == "[::1]" || host == "0.0.0.0" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

}  // namespace

std::string host_in_url(const std::string& host) {
  const bool is_bare_ipv6 = host.find(':') != std::string::npos && host.front() != '[';
  return is_bare_ipv6 ? "[" + host + "]" : host;
}

// No message repeats the text, which may hold a password.
server_url parse_server_url(const std::string& text, std::string_view flag,
                            std::string_view key_flag) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* value = nullptr;
    curl_url_get(url.get(), which, &value, 0);
    const std::unique_ptr<char, void (*)(void*)> owned(value, curl_free);
    return std::string(value != nullptr ? value : "");
  };
  const std::string whole = text.find("://") == std::string::npos ? "http://" + text : text;
  const bool is_parsed = curl_url_set(url.get(), CURLUPART_URL, whole.c_str(), 0) == CURLUE_OK;
  const std::string scheme = part(CURLUPART_SCHEME);
  if (!is_parsed || (scheme != "http" && scheme != "https") || !part(CURLUPART_QUERY).empty() ||
      !part(CURLUPART_FRAGMENT).empty()) {
    throw error(
        fmt::format("{} must look like http://HOST[:PORT][/PATH], or the same with https", flag));
  }
  if (!part(CURLUPART_USER).empty() || !part(CURLUPART_PASSWORD).empty()) {
    throw error(fmt::format("{} takes no user or password; give a key with {}", flag, key_flag));
  }
  const std::string host = part(CURLUPART_HOST);
  const std::string port = part(CURLUPART_PORT);
  std::string path = part(CURLUPART_PATH);
  path.erase(path.find_last_not_of('/') + 1);
  return {fmt::format("{}://{}{}{}", scheme, host, port.empty() ? "" : ":", port), path,
          is_loopback(host)};
}

}  // namespace troupe
