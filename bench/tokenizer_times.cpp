// Times the tokenizer on one thread. TEXTS is a JSON object of lists of texts. For each list it
// prints the best round's seconds and the ids, as JSON.
//
//   tokenizer_times TOKENIZER_JSON TEXTS ROUNDS

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/time.hpp"
#include "bench/program.hpp"
#include "text/tokenizer.hpp"

namespace troupe {
namespace {

json time_texts(const tokenizer& vocabulary, const std::vector<std::string>& texts, int rounds) {
  duration best = duration::max();
  std::vector<std::vector<token_id>> ids(texts.size());
  for (int round = 0; round < rounds; ++round) {
    const time_point began = steady_clock::now();
    std::ranges::transform(texts, ids.begin(),
                           [&](const std::string& text) { return vocabulary.encode(text); });
    best = std::min(best, steady_clock::now() - began);
  }
  return {{"seconds", to_seconds(best)}, {"ids", ids}};
}

void run(std::span<char*> arguments) {
  if (arguments.size() != 3) {
    throw error("usage: tokenizer_times TOKENIZER_JSON TEXTS ROUNDS");
  }
  const tokenizer vocabulary = tokenizer::load(arguments[0]);
  json lists = read_json_object(arguments[1]);
  for (json& list : lists) {
    list = time_texts(vocabulary, list.get<std::vector<std::string>>(), std::stoi(arguments[2]));
  }
  fmt::print("{}\n", lists.dump());
}

}  // namespace
}  // namespace troupe

int main(int argc, char** argv) {
  return troupe::run_program("tokenizer_times", troupe::run, argc, argv);
}
