#include "http/merged_metrics.hpp"

#include <algorithm>
#include <map>
#include <string_view>
#include <unordered_set>

namespace troupe {
namespace {

constexpr std::string_view help_mark = "# HELP ";
constexpr std::string_view type_mark = "# TYPE ";
static_assert(help_mark.size() == type_mark.size());

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

}  // namespace

std::string merge_metrics(std::span<const std::string> texts) {
  std::map<std::string_view, std::string> families;
  std::unordered_set<std::string_view> seen;  // Lines, without their values or descriptions.
  for (std::string_view text : texts) {
    std::string_view family;
    while (!text.empty()) {
      const std::string_view line = take_line(text);
      std::string_view subject = line.substr(0, line.rfind(' '));
      if (line.starts_with(help_mark) || line.starts_with(type_mark)) {
        subject = line.substr(0, line.find(' ', help_mark.size()));
        family = subject.substr(help_mark.size());
      }
      if (seen.insert(subject).second) {
        families[family].append(line).push_back('\n');
      }
    }
  }
  std::string merged;
  for (const auto& [name, lines] : families) {
    merged += lines;
  }
  return merged;
}

}  // namespace troupe
