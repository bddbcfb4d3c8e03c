#include "cli/http_flags.hpp"

#include "cli/server_values.hpp"
#include "cli/typed_flags.hpp"

namespace troupe {
namespace {

void add_server_flags(CLI::App& serve, serve_options& options) {
  server_options& server = options.server;
  // The image's entry point gives one, and so do command lines that were written for vLLM's.
  serve.add_option("--host", server.host, "The address to listen on [127.0.0.1]")->take_last();
  serve.add_option("--port", server.port, "The port; 0 picks a free one [8000]")
      ->check(CLI::Range(0, 65535).description(""));
  serve.add_option("--api-key", server.api_keys, "Keys of which clients must send one");
  add_place(serve, "--api-key-file", "FILE", options.key_file, "More such keys, one a line");
  add_value(serve, "--allowed-origins", "LIST", "Web origins that may call, beside localhost",
            [&](const std::string& text) { server.allowed_origins = parse_word_list(text); });
  add_value(serve, "--allowed-methods", "LIST", "Methods that those pages may use [any]",
            [&](const std::string& text) {
              server.cors.methods = parse_http_names(text, "--allowed-methods");
            });
  add_value(serve, "--allowed-headers", "LIST", "Headers that they may send [any]",
            [&](const std::string& text) {
              server.cors.headers = parse_http_names(text, "--allowed-headers");
            });
  serve
      .add_flag("--allow-credentials,!--no-allow-credentials", server.cors.allows_credentials,
                "Let them send cookies and client certificates [off]")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  add_count(serve, "--max-connections", server.max_connections, 1 << 24,
            "Connections with an open request; more get 503 [32768, if `ulimit -Hn` allows]");
  add_value(serve, "--shutdown-delay", "SECONDS",
            "After SIGTERM, go on serving for so long, while /health is red [0]",
            [&](const std::string& text) {
              server.shutdown.delay = parse_seconds(text, "--shutdown-delay");
            });
  add_value(serve, "--shutdown-timeout", "SECONDS",
            "Then open requests have so long to finish [25]", [&](const std::string& text) {
              server.shutdown.timeout = parse_seconds(text, "--shutdown-timeout");
            });
}

void add_tls_flags(CLI::App& serve, tls_options& tls) {
  add_place(serve, "--ssl-certfile", "FILE", tls.certificate_file,
            "Serve HTTPS, with this chain of certificates in PEM");
  add_place(serve, "--ssl-keyfile", "FILE", tls.key_file, "Its private key [in --ssl-certfile]");
  add_place(serve, "--ssl-ca-certs", "FILE", tls.authorities_file,
            "The authorities that vouch for clients");
  add_value(serve, "--ssl-cert-reqs", "N",
            "A client's certificate is 0: not asked for, 1: optional, 2: required [0]",
            [&](const std::string& text) { tls.clients = parse_certificate_rule(text); });
}

void add_log_flags(CLI::App& serve, log_options& log, request_log_options& requests) {
  add_value(serve, "--log-format", "text|json", "json is one object a line [text]",
            [&](const std::string& text) { log.format = parse_log_format(text); });
  add_value(serve, "--log-level,--uvicorn-log-level", "debug|info|warning|error",
            "The least that is logged [info]",
            [&](const std::string& text) { log.level = parse_log_level(text); });
  serve
      .add_flag("--enable-log-requests,!--no-enable-log-requests", requests.shows_bodies,
                "Log the bodies of requests, and so their prompts [off]")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  add_size(serve, "--max-log-len", requests.max_body_bytes, "Of each body, so many bytes [64K]");
  requests.lists_all = true;
  serve.add_flag_callback(
      "--disable-uvicorn-access-log", [&] { requests.lists_all = false; },
      "Log only the requests whose bodies are logged");
  // Callbacks run in this order, so it wins over --enable-log-requests.
  serve.add_flag_callback(
      "--disable-log-requests", [&] { requests.lists_all = requests.shows_bodies = false; },
      "Log no request");
}

}  // namespace

void add_http_flags(CLI::App& serve, serve_options& options) {
  add_server_flags(serve, options);
  add_tls_flags(serve, options.server.tls);
  add_log_flags(serve, options.log, options.server.request_log);
}

}  // namespace troupe
