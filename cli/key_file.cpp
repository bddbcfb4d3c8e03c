#include "cli/key_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/file.hpp"

namespace troupe {
namespace {

std::string_view without_comment(std::string_view line) {
  line = trim_space(line);
  if (line.starts_with('#')) {
    return {};
  }
  return trim_space(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
}

std::string read_text(const std::filesystem::path& path) {
  try {
    return read_text_file(path);
  } catch (const error& failure) {
    throw error(fmt::format("--api-key-file: {}", failure.what()));
  }
}

}  // namespace

std::vector<std::string> read_key_file(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  std::vector<std::string> keys;
  std::istringstream lines(text);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    const std::string_view key = without_comment(line);
    if (!std::ranges::all_of(key, [](char letter) { return letter > ' ' && letter <= '~'; })) {
      throw error(
          fmt::format("--api-key-file: line {} of {} must hold one key, in ASCII without spaces",
                      number, path.string()));
    }
    if (!key.empty()) {
      keys.emplace_back(key);
    }
  }
  // Otherwise a secret that has not been filled in would leave the server open.
  if (keys.empty()) {
    throw error(fmt::format("--api-key-file: {} holds no key", path.string()));
  }
  return keys;
}

}  // namespace troupe
