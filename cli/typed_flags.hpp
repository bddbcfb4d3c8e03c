#pragma once

// Flags by the type of their value. Parsing throws `error` for a value that will not do.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdint>
#include <functional>
#include <string>

#include "base/error.hpp"
#include "cli/number_within.hpp"
#include "cli/sizes.hpp"

namespace troupe {

/// The help shows the value as `kind`. If the flag is given twice, `read` gets the last.
CLI::Option* add_value(CLI::App& app, const std::string& names, const char* kind,
                       const std::string& help,
                       const std::function<void(const std::string&)>& read);

template <class Target>
CLI::Option* add_text(CLI::App& app, const char* names, const char* kind, Target& target,
                      const char* help) {
  return add_value(app, names, kind, help, [&target](const std::string& text) { target = text; });
}

template <class Target, class Number>
CLI::Option* add_number(CLI::App& app, const char* flag, Target& target, Number least, Number most,
                        const char* help) {
  return add_value(app, flag, "NUMBER", help, [=, &target](const std::string& text) {
    target = number_within(text, flag, least, most);
  });
}

template <class Target>
CLI::Option* add_count(CLI::App& app, const char* flag, Target& target, int most,
                       const std::string& help) {
  return add_value(app, flag, "N", help, [&target, flag, most](const std::string& text) {
    target = static_cast<int>(parse_size(text, flag, most));
  });
}

template <class Target>
CLI::Option* add_size(CLI::App& app, const char* flag, Target& target, const std::string& help) {
  return add_value(app, flag, "SIZE", help, [&target, flag](const std::string& text) {
    constexpr std::int64_t max_size_bytes = std::int64_t{1} << 50;
    target = parse_size(text, flag, max_size_bytes);
  });
}

template <class Target>
CLI::Option* add_place(CLI::App& app, const char* flag, const char* kind, Target& target,
                       const char* help) {
  return add_value(app, flag, kind, help, [&target, flag](const std::string& text) {
    if (text.empty()) {
      throw error(fmt::format("{} is empty; leave the flag out to do without it", flag));
    }
    target = text;
  });
}

}  // namespace troupe
