#include "base/log.hpp"

#include <spdlog/pattern_formatter.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/line_writer.hpp"
#include "base/structured_log.hpp"

namespace troupe {
namespace {

constexpr duration time_to_flush = std::chrono::seconds(2);

log_options settings;

std::atomic<std::int64_t> lost_lines = 0;

/// In ASCII, so that no reader finds a line break or a terminal's command in it.
std::string as_json(const nlohmann::json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

std::string as_json(const log_field& field) {
  return std::visit([](auto value) { return as_json(nlohmann::json(value)); }, field.value);
}

bool is_one_word(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char letter) {
    return letter > ' ' && letter <= '~' && letter != '"' && letter != '=';
  });
}

std::string text_line(std::string_view message, std::span<const log_field> fields) {
  std::string line = printable(message);
  for (const log_field& field : fields) {
    const auto* text = std::get_if<std::string_view>(&field.value);
    line += fmt::format(" {}=", field.name);
    line += text != nullptr && is_one_word(*text) ? std::string(*text) : as_json(field);
  }
  return line;
}

/// The pattern opens the object, with the time and the level.
std::string rest_of_json_line(std::string_view message, std::span<const log_field> fields) {
  std::string line = R"("message":)" + as_json(nlohmann::json(message));
  for (const log_field& field : fields) {
    line += fmt::format(R"(,"{}":{})", field.name, as_json(field));
  }
  return line + '}';
}

/// Gives a line its time and its level, and writes it.
class log_output {
public:
  void write(log_level level, std::string_view message, std::span<const log_field> fields) {
    const std::scoped_lock lock(mutex_);
    if (writer_.write(line_of(level, message, fields))) {
      report_losses();
    } else {
      ++lost_lines;
    }
  }

  void write_as_it_is(std::string line) { lost_lines += writer_.write(std::move(line)) ? 0 : 1; }

  void flush() {
    const std::scoped_lock lock(mutex_);
    if (writer_.flush(time_to_flush)) {
      report_losses();
      writer_.flush(time_to_flush / 4);
    }
  }

private:
  void report_losses() {
    if (const std::int64_t count = lost_lines.exchange(0); count > 0) {
      const auto text = fmt::format("{} lines are lost; the log is read too slowly", count);
      lost_lines += writer_.write(line_of(log_level::warning, text, {})) ? 0 : count;
    }
  }

  std::string line_of(log_level level, std::string_view message,
                      std::span<const log_field> fields) {
    constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                spdlog::level::err};
    constexpr std::array colours{"\033[36m", "\033[32m", "\033[33;1m", "\033[31;1m"};
    const auto index = static_cast<std::size_t>(level);
    const bool is_json = settings.format == log_format::json_lines;
    const std::string rest =
        is_json ? rest_of_json_line(message, fields) : text_line(message, fields);
    const spdlog::details::log_msg entry("", levels.at(index), rest);
    spdlog::memory_buf_t bytes;
    (is_json ? json_pattern_ : text_pattern_).format(entry, bytes);
    std::string line(bytes.data(), bytes.size());
    if (has_colours_ && !is_json) {
      line.insert(entry.color_range_end, "\033[m")
          .insert(entry.color_range_start, colours.at(index));
    }
    return line;
  }

  std::mutex mutex_;
  spdlog::pattern_formatter text_pattern_{"%Y-%m-%d %H:%M:%S.%e %^%l%$ %v"};
  spdlog::pattern_formatter json_pattern_{R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v)",
                                          spdlog::pattern_time_type::utc};
  bool has_colours_ = isatty(STDERR_FILENO) != 0 && spdlog::details::os::is_color_terminal();
  line_writer writer_{STDERR_FILENO};
};

log_output& output() {
  // Never destroyed, since its thread may be stuck in a write that the exit must not wait for.
  static auto* const shared = new log_output;
  return *shared;
}

}  // namespace

void set_up_log(const log_options& options) {
  settings = options;
}

const log_options& log_settings() {
  return settings;
}

void log_line(log_level level, std::string_view message, std::span<const log_field> fields) {
  if (level >= settings.level) {
    output().write(level, message, fields);
  }
}

void log_cause_of_exit(std::string_view cause) {
  if (settings.format == log_format::json_lines) {
    log_error(cause);
  } else {
    output().write_as_it_is(fmt::format("troupe: {}\n", printable(cause)));
  }
}

void count_lost_log_line() {
  ++lost_lines;
}

void flush_log() {
  output().flush();
}

void log_info(std::string_view message) {
  log_line(log_level::info, message);
}

void log_warning(std::string_view message) {
  log_line(log_level::warning, message);
}

void log_error(std::string_view message) {
  log_line(log_level::error, message);
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < 0x20 || byte == 0x7f) {
      result += fmt::format("\\x{:02x}", byte);
    } else {
      result += character;
    }
  }
  return result;
}

}  // namespace troupe
