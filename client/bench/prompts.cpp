#include "client/bench/prompts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "text/text_file.hpp"

namespace troupe {
namespace {

/// So common that each, with a space before it, is one token to the tokenizers of English models.
constexpr auto words = std::to_array<std::string_view>(
    {"air",  "arm",  "art",   "back", "bank",  "bed",   "bird",  "black", "blue",  "boat",
     "body", "book", "box",   "boy",  "call",  "car",   "case",  "child", "city",  "cold",
     "cut",  "dark", "day",   "deep", "dog",   "door",  "draw",  "east",  "end",   "eye",
     "face", "fall", "farm",  "fast", "field", "find",  "fire",  "fish",  "food",  "foot",
     "free", "game", "girl",  "give", "gold",  "good",  "green", "grow",  "hand",  "hard",
     "head", "help", "high",  "hold", "home",  "hope",  "hour",  "house", "keep",  "king",
     "land", "late", "law",   "life", "light", "line",  "long",  "look",  "love",  "map",
     "mind", "move", "name",  "near", "night", "north", "old",   "open",  "paper", "park",
     "plan", "play", "rain",  "read", "red",   "river", "road",  "rock",  "room",  "run",
     "sea",  "ship", "small", "song", "star",  "sun",   "table", "tree",  "water", "wind"});

bench_prompt read_entry(const json& entry, const std::string& place, int output_tokens) {
  constexpr std::uint64_t most_tokens = 1 << 24;
  const auto prompt = entry.find("prompt");
  if (prompt == entry.end() || !prompt->is_string()) {
    throw error(fmt::format(R"({} must be an object with a text as "prompt")", place));
  }
  if (const auto count = entry.find("output_tokens"); count != entry.end() && !count->is_null()) {
    const std::uint64_t tokens = count->is_number_unsigned() ? count->get<std::uint64_t>() : 0;
    if (tokens < 1 || tokens > most_tokens) {
      throw error(fmt::format(R"({}: "output_tokens" must be a whole number from 1 to {})", place,
                              most_tokens));
    }
    output_tokens = static_cast<int>(tokens);
  }
  return {prompt->get<std::string>(), output_tokens};
}

std::vector<bench_prompt> read_prompts(const std::filesystem::path& file, int output_tokens) {
  const bool is_json = ascii_lowercase(file.filename().string()).find(".json") != std::string::npos;
  const std::string text = read_utf8_file(file);
  std::vector<bench_prompt> prompts;
  int number = 0;
  if (is_json && trim_space(text).starts_with('[')) {
    for (const json& entry : parse_json(text, file.string())) {
      const std::string place = fmt::format("item {} of {}", ++number, file.string());
      prompts.push_back(read_entry(entry, place, output_tokens));
    }
    return prompts;
  }
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const std::string place = fmt::format("line {} of {}", ++number, file.string());
    if (const std::string_view content = trim_space(line); !content.empty()) {
      prompts.push_back(is_json ? read_entry(parse_json(line, place), place, output_tokens)
                                : bench_prompt{std::string(content), output_tokens});
    }
  }
  return prompts;
}

}  // namespace

prompt_source::prompt_source(prompt_recipe options, std::uint64_t seed)
    : options_(std::move(options)), random_(seed) {
  if (options_.file.empty()) {
    append_words(prefix_, options_.prefix_words);
    return;
  }
  listed_ = read_prompts(options_.file, options_.file_output_tokens);
  if (listed_.empty()) {
    throw error(fmt::format("{} holds no prompt", options_.file.string()));
  }
}

bench_prompt prompt_source::next() {
  if (!listed_.empty()) {
    return listed_[taken_++ % listed_.size()];
  }
  std::string text = prefix_;
  append_words(text, varied(options_.input_words));
  return {std::move(text), varied(options_.output_tokens)};
}

void prompt_source::append_words(std::string& text, int count) {
  for (int i = 0; i < count; ++i) {
    text.append(text.empty() ? "" : " ").append(words[random_() % words.size()]);
  }
}

int prompt_source::varied(int length) {
  const int reach = static_cast<int>(length * options_.range_ratio);
  return std::max(1, length - reach + static_cast<int>(random_() % (2 * reach + 1)));
}

}  // namespace troupe
