#include "cli/image_options.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "base/parse_number.hpp"
#include "http/field.hpp"

namespace troupe {

void parse_image_limit(const std::string& text, image_options& into) {
  constexpr int most_images = 1024;
  const json_document limits(text, "--limit-mm-per-prompt");
  // No other kind is ever taken, so its limit holds whatever it is.
  into.most_images =
      static_cast<int>(limits.root()["image"].integer(0, most_images).value_or(into.most_images));
}

void parse_image_cache_size(const std::string& text, image_options& into) {
  const std::optional<double> size = parse_number<double>(text);
  const bool is_sound = size && *size >= 0 && *size <= 1024;
  if (!is_sound) {
    throw error(fmt::format("--mm-processor-cache-gb is {}, but must be a number from 0 to 1024",
                            in_quotes(text)));
  }
  into.cache_bytes = static_cast<std::size_t>(*size * (1 << 30));
}

void check_image_options(const image_options& options) {
  for (const std::string_view entry : options.allowed_domains) {
    const std::string_view host = entry.substr(entry.starts_with("*.") ? 2 : 0);
    const bool is_ipv6 = host.starts_with('[') && host.ends_with(']');
    if (host.empty() || host.find_first_of(is_ipv6 ? "/,* " : "/,* :@") != std::string_view::npos) {
      throw error(
          fmt::format("--allowed-media-domains has {}, but takes hosts such as example.com or "
                      "*.example.com, with spaces between them and without a scheme or a port",
                      in_quotes(entry)));
    }
  }
}

}  // namespace troupe
