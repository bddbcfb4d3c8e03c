#pragma once

#include <chrono>
#include <cstddef>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

constexpr std::size_t max_image_file_bytes = std::size_t{20} << 20;
constexpr int max_image_redirects = 5;
constexpr std::chrono::seconds image_fetch_time{10};

/// The file in a `data:` URL, or behind an http or https one whose host, like that of each
/// redirect, is among `allowed_domains`. Throws `error` with a message that goes on from "the
/// image".
std::string read_image_url(std::string_view url, const std::vector<std::string>& allowed_domains,
                           const std::stop_token& stop);

/// An entry is a host's name or address, or "*.DOMAIN" for all hosts under that one.
bool is_allowed_host(std::string_view host, const std::vector<std::string>& allowed_domains);

}  // namespace troupe
