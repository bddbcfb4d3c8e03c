#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <variant>

namespace troupe {

enum class log_level { debug, info, warning, error };
enum class log_format { text, json_lines };

struct log_options {
  log_level level = log_level::info;  ///< Lines below it are left out.
  log_format format = log_format::text;
};

/// Each process calls it once, before it starts a thread. Until then the defaults hold.
void set_up_log(const log_options& options);

const log_options& log_settings();

struct log_field {
  std::string_view name;
  std::variant<std::string_view, std::int64_t, double> value;
};

/// Writes one line to stderr. The fields are members of its JSON object, or follow as NAME=VALUE.
void log_line(log_level level, std::string_view message, std::span<const log_field> fields = {});

/// In a log of text, it has the program's name in place of a time and a level.
void log_cause_of_exit(std::string_view cause);

/// For a line that its writer had no room for. A later warning counts it.
void count_lost_log_line();

/// Before the exit: gives a slow reader a moment to take the lines that wait.
void flush_log();

}  // namespace troupe
