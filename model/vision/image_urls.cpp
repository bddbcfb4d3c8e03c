#include "model/vision/image_urls.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "base/ascii.hpp"
#include "base/base64.hpp"
#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "base/format_bytes.hpp"
#include "base/version.hpp"

namespace troupe {
namespace {

error too_large() {
  return error(
      fmt::format("has more than the {} that are read", format_bytes(max_image_file_bytes)));
}

std::string read_data_url(std::string_view url) {
  const std::size_t comma = url.find(',');
  if (comma == std::string_view::npos || !url.substr(0, comma).ends_with(";base64")) {
    throw error("must have the form data:image/png;base64,…");
  }
  std::optional<std::string> file = from_base64(url.substr(comma + 1));
  if (!file) {
    throw error("has data that is not base64");
  }
  if (file->size() > max_image_file_bytes) {
    throw too_large();
  }
  return *std::move(file);
}

/// libcurl gets the very parts that were checked, so no reading of the text can differ from ours.
/// Messages name only the host, since the rest may hold a password or a signature.
class checked_url {
public:
  checked_url(const std::string& text, const std::vector<std::string>& allowed_domains) {
    const bool parses = parts_ != nullptr && text.find('\0') == std::string::npos &&
                        curl_url_set(get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
    if (!parses || (part(CURLUPART_SCHEME) != "http" && part(CURLUPART_SCHEME) != "https")) {
      throw error("must be given by a data:, http: or https: URL");
    }
    if (!is_allowed_host(part(CURLUPART_HOST), allowed_domains)) {
      throw error(
          fmt::format("lies at {}, which the server's --allowed-media-domains does not list; send "
                      "it as a data: URL",
                      host()));
    }
  }

  CURLU* get() const { return parts_.get(); }
  std::string host() const { return in_quotes(part(CURLUPART_HOST)); }

private:
  std::string part(CURLUPart which) const {
    char* text = nullptr;
    curl_url_get(get(), which, &text, 0);
    const std::unique_ptr<char, void (*)(void*)> owned(text, curl_free);
    return text != nullptr ? ascii_lowercase(text) : "";
  }

  std::unique_ptr<CURLU, void (*)(CURLU*)> parts_{curl_url(), curl_url_cleanup};
};

struct image_reply {
  std::stop_token stop;
  std::string body;
  std::string redirect_url;
};

std::size_t on_body(char* data, std::size_t /*one*/, std::size_t count, void* reply) noexcept {
  std::string& body = static_cast<image_reply*>(reply)->body;
  if (body.size() + count > max_image_file_bytes) {
    return 0;
  }
  body.append(data, count);
  return count;
}

int on_progress(void* reply, curl_off_t /*total*/, curl_off_t /*now*/, curl_off_t /*total*/,
                curl_off_t /*now*/) {
  return static_cast<image_reply*>(reply)->stop.stop_requested() ? 1 : 0;
}

image_reply fetch_once(const checked_url& url, std::chrono::milliseconds time_left,
                       const std::stop_token& stop) {
  const std::unique_ptr<CURL, void (*)(CURL*)> owned(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = owned.get();
  image_reply reply{stop};
  curl_easy_setopt(curl, CURLOPT_CURLU, url.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("troupe/{}", version()).c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, std::max<long>(time_left.count(), 1));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &reply);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  const CURLcode code = curl_easy_perform(curl);
  if (code == CURLE_WRITE_ERROR) {
    throw too_large();
  }
  long status = 0;
  char* redirect_url = nullptr;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect_url);
  if (code != CURLE_OK || (status != 200 && redirect_url == nullptr)) {
    throw error(fmt::format(
        "cannot be fetched from {}: {}", url.host(),
        code != CURLE_OK ? curl_easy_strerror(code) : fmt::format("it answers {}", status)));
  }
  reply.redirect_url = redirect_url != nullptr ? redirect_url : "";
  return reply;
}

}  // namespace

std::string read_image_url(std::string_view url, const std::vector<std::string>& allowed_domains,
                           const std::stop_token& stop) {
  if (url.starts_with("data:")) {
    return read_data_url(url);
  }
  const auto deadline = std::chrono::steady_clock::now() + image_fetch_time;
  std::string place(url);
  for (int redirects = 0; redirects <= max_image_redirects; ++redirects) {
    const auto time_left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    image_reply reply = fetch_once(checked_url(place, allowed_domains), time_left, stop);
    if (reply.redirect_url.empty()) {
      return std::move(reply.body);
    }
    place = std::move(reply.redirect_url);
  }
  throw error(fmt::format("lies behind more than {} redirects", max_image_redirects));
}

bool is_allowed_host(std::string_view host, const std::vector<std::string>& allowed_domains) {
  return std::ranges::any_of(allowed_domains, [&](const std::string& entry) {
    const std::string domain = ascii_lowercase(entry);
    return domain.starts_with("*.") ? host.ends_with(domain.substr(1)) : host == domain;
  });
}

}  // namespace troupe
