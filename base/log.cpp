#include "base/log.hpp"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/structured_log.hpp"

namespace troupe {
namespace {

log_options settings;

spdlog::logger& logger() {
  static const auto shared = [] {
    auto made = spdlog::stderr_color_mt("troupe");
    made->set_level(spdlog::level::debug);
    made->set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
    return made;
  }();
  return *shared;
}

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

/// The logger's pattern opens the object, with the time and the level.
std::string rest_of_json_line(std::string_view message, std::span<const log_field> fields) {
  std::string line = R"("message":)" + as_json(nlohmann::json(message));
  for (const log_field& field : fields) {
    line += fmt::format(R"(,"{}":{})", field.name, as_json(field));
  }
  return line + '}';
}

}  // namespace

void set_up_log(const log_options& options) {
  settings = options;
  if (options.format == log_format::json_lines) {
    logger().set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v)",
                         spdlog::pattern_time_type::utc);
  }
}

const log_options& log_settings() {
  return settings;
}

void log_line(log_level level, std::string_view message, std::span<const log_field> fields) {
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                              spdlog::level::err};
  if (level < settings.level) {
    return;
  }
  const std::string line = settings.format == log_format::json_lines
                               ? rest_of_json_line(message, fields)
                               : text_line(message, fields);
  logger().log(levels.at(static_cast<std::size_t>(level)), spdlog::string_view_t(line));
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
