#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/structured_log.hpp"
#include "http/server_options.hpp"

namespace troupe {

// These read or check the values of the server's flags, and throw `error`.

/// vLLM's JSON list, or words between commas.
std::vector<std::string> parse_word_list(std::string text);
std::vector<std::string> parse_http_names(const std::string& text, std::string_view flag);
duration parse_seconds(std::string_view text, std::string_view flag);
client_certificates parse_certificate_rule(std::string_view text);
log_level parse_log_level(std::string_view text);
log_format parse_log_format(std::string_view text);
std::string parse_prefill_url(const std::string& text);
void check_tls_options(const tls_options& options);

}  // namespace troupe
