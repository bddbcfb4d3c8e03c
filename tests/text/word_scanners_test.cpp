#include "text/tokenizer/word_scanners.hpp"

#include <random>

#include "tests/support/catch.hpp"
#include "text/tokenizer/pattern.hpp"
#include "text/tokenizer/word_patterns.hpp"

using namespace troupe;

namespace {

std::string random_text(std::mt19937& random) {
  static const std::vector<std::string> pieces{
      " ",  " ", " ", "\n", "\r", "\t", "\u00A0", "\u3000", "\u0085", "'", "'",      "s",  "S",
      "ſ",  "t", "r", "e",  "E",  "l",  "L",      "v",      "m",      "d", "é",      "語", "1",
      "23", "٣", "½", "Ⅷ",  ".",  "_",  "`",      "@",      "\x1C",   "—", "\u0301", "😀", "𝐀"};
  std::string text;
  for (auto count = 1 + random() % 12; count > 0; --count) {
    text += pieces[random() % pieces.size()];
  }
  return text;
}

}  // namespace

TEST_CASE("a scanner finds the words that its regex does") {
  const std::string_view source = GENERATE(byte_level_words, llama3_words, qwen2_words);
  const pattern words = pattern::regex(source);
  REQUIRE(words.scanner() != nullptr);
  std::mt19937 random(1);
  for (int round = 0; round < 20'000; ++round) {
    const std::string text = random_text(random);
    if (words.scanner()(text) != words.find_next(text, std::nullopt)->end) {
      FAIL(source << " on " << text);
    }
  }
}

TEST_CASE("the first number is where a regex finds it") {
  const pattern numbers = pattern::regex(R"(\p{N}+)");
  std::mt19937 random(2);
  for (int round = 0; round < 2000; ++round) {
    const std::string text = random_text(random);
    const auto found = numbers.find_next(text, std::nullopt);
    REQUIRE(find_number(text) == (found ? found->begin : text.size()));
  }
}
