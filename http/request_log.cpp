#include "http/request_log.hpp"

#include <future>

#include "base/structured_log.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_shown_path_bytes = 1024;
constexpr std::size_t max_shown_method_bytes = 32;

/// These come every few seconds, and would bury the rest.
bool is_polled(std::string_view path) {
  return path == "/health" || path == "/metrics";
}

double in_milliseconds(duration span) {
  return static_cast<double>(std::chrono::round<std::chrono::microseconds>(span).count()) / 1000;
}

void write_line(log_level level, const request_record& record, duration total) {
  std::vector<log_field> fields;
  const auto add_text = [&](std::string_view name, std::string_view text) {
    if (!text.empty()) {
      fields.push_back({name, text});
    }
  };
  const auto add_count = [&](std::string_view name, std::int64_t count) {
    fields.push_back({name, count});
  };
  add_text("request_id", record.id);
  add_text("client", record.client);
  add_text("method", record.method);
  add_text("path", record.path);
  add_count("status", record.status);
  add_text("error", record.error.empty() && !record.is_sent ? "disconnected"
                                                            : std::string_view(record.error));
  add_text("model", record.model);
  if (record.tokens) {
    add_count("prompt_tokens", record.tokens->prompt);
    add_count("cached_tokens", record.tokens->cached);
    add_count("completion_tokens", record.tokens->completion);
  }
  if (record.waited) {
    fields.push_back({"queue_ms", in_milliseconds(record.waited->queue)});
    fields.push_back({"first_token_ms", in_milliseconds(record.waited->first_token)});
  }
  fields.push_back({"total_ms", in_milliseconds(total)});
  add_text("body", record.body);
  log_line(level, "request", fields);
}

}  // namespace

request_log::~request_log() {
  const auto written = std::make_shared<std::promise<void>>();
  const std::future<void> end = written->get_future();
  writer_.submit(0, [written] { written->set_value(); });
  end.wait();
}

request_record request_log::begin(const http_request& request) const {
  request_record record{.method = request.method.substr(0, max_shown_method_bytes),
                        .path = request.path.substr(0, max_shown_path_bytes),
                        .arrival = request.arrival};
  if (const auto id = find_header(request.headers, "X-Request-Id"); is_safe_to_echo(id)) {
    record.id = id;
  }
  if (options_.shows_bodies && !has_content_type(request, "application/octet-stream")) {
    record.body = request.body.substr(0, options_.max_body_bytes);
  }
  return record;
}

void request_log::finish(request_record record) {
  const log_level level = is_polled(record.path) ? log_level::debug : log_level::info;
  if (level < log_settings().level || (!options_.lists_all && record.body.empty())) {
    return;
  }
  const duration total = steady_clock::now() - record.arrival;
  const std::size_t size_bytes =
      sizeof record + record.id.size() + record.path.size() + record.body.size();
  const bool is_taken = writer_.submit(
      size_bytes, [level, total, record = std::move(record)] { write_line(level, record, total); });
  if (!is_taken) {
    count_lost_log_line();
  }
}

}  // namespace troupe
