#include "text/tokenizer/word_cache.hpp"

#include <random>

#include "tests/support/catch.hpp"

using namespace troupe;

TEST_CASE("a word has its own tokens however full the cache is, and is mostly encoded once") {
  std::mt19937 random(1);
  std::string text(60'000, 0);
  std::ranges::generate(text, [&] { return static_cast<char>(random() % 3); });
  word_cache cache;
  int encoded = 0;
  const auto has_own_tokens = [&](std::string_view word) {
    std::vector<token_id> output{7};
    cache.append(word, text, output, [&] {
      ++encoded;
      output.insert(output.end(), word.begin(), word.end());
    });
    return std::ranges::equal(std::span(output).subspan(1), word);
  };
  constexpr int words = 40'000;
  int repeated = 0;
  for (int round = 0; round < words; ++round) {
    const auto word = std::string_view(text).substr(random() % text.size(), 1 + random() % 20);
    const bool is_right = has_own_tokens(word);
    const int before = encoded;
    if (!is_right || !has_own_tokens(std::string(word))) {
      FAIL("round " << round);
    }
    repeated += encoded - before;
  }
  CHECK(repeated < words / 20);
}
