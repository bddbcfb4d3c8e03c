// An input is a tokenizer.json, a zero byte and a text. If it begins with the zero, the next byte
// chooses one of the tests' tokenizers, which have whole vocabularies.

#include <nlohmann/json.hpp>
#include <optional>

#include "base/assert.hpp"
#include "base/json.hpp"
#include "tests/fuzz/harness/target.hpp"
#include "tests/fuzz/harness/tokenizer_check.hpp"
#include "text/tokenizer/json_definition.hpp"
#include "text/utf8.hpp"

namespace troupe::fuzz {
namespace {

const json& cases() {
  static const json document = read_json_object("tests/fixtures/tokenizer_cases.json");
  return document;
}

const std::vector<json>& variants() {
  static const std::vector<json> all = [] {
    std::vector<json> joined = cases().at("variants");
    joined.insert(joined.end(), cases()["other_variants"].begin(), cases()["other_variants"].end());
    return joined;
  }();
  return all;
}

const json& base_of(const json& variant) {
  return variant.contains("kind") ? cases().at("kinds").at(variant["kind"].get<std::string>())
                                  : cases().at("base");
}

std::string patched(json file, const json& variant) {
  file.merge_patch(variant.at("patch"));
  return file.dump();
}

const tokenizer& whole_tokenizer(std::size_t index) {
  static std::vector<std::optional<tokenizer>> loaded(variants().size());
  if (!loaded[index]) {
    const json& variant = variants()[index];
    loaded[index].emplace(read_tokenizer_json(patched(base_of(variant), variant)));
  }
  return *loaded[index];
}

void check_whole_tokenizer(std::string_view input) {
  const std::size_t index = take_choice(input, variants().size());
  const tokenizer& subject = whole_tokenizer(index);
  check_tokenizer(subject, input);

  const json& name = variants()[index]["name"];
  if (name == "plain" || name == "GPT-2" || name == "SmolLM2" || name == "Llama 3") {
    const auto tokens =
        subject.encode(input, {.add_special_tokens = false, .split_special_tokens = true});
    TROUPE_ASSERT(subject.decode(tokens, true) == to_valid_utf8(input));
    TROUPE_ASSERT(subject.encode(subject.shield_special_tokens(input),
                                 {.add_special_tokens = false, .shielded = true}) == tokens);
  }
}

void run_tokenizer(std::string_view input) {
  const std::size_t end = std::min(input.find('\0'), input.size());
  const std::string_view text = input.substr(std::min(end + 1, input.size()));
  if (end == 0) {
    check_whole_tokenizer(text);
  } else {
    check_tokenizer(tokenizer(read_tokenizer_json(input.substr(0, end))), text);
  }
}

/// A whole vocabulary would take nearly all of the mutations.
json with_few_tokens(json file) {
  json& model = file["model"];
  json few = json::object();
  for (const char* token : {"<s>", "</s>", "<unk>", "[UNK]", "[CLS]", "[SEP]", "a", "b", "ab", "Ġ",
                            "▁", "##b", "<0x41>", "Ã", "©"}) {
    const std::size_t id = few.size();
    few[token] = id;
  }
  if (model["vocab"].is_array()) {
    model["vocab"].erase(model["vocab"].begin() + 20, model["vocab"].end());
  } else {
    model["vocab"] = few;
  }
  if (model.contains("merges")) {
    model["merges"] = json::array({"a b"});
  }
  return file;
}

std::vector<std::string> tokenizer_seeds() {
  std::vector<std::string> inputs;
  const json& texts = cases().at("texts");
  for (std::size_t index = 0; index < variants().size(); ++index) {
    const json& variant = variants()[index];
    const auto text = texts[index % texts.size()].get<std::string>();
    inputs.push_back(choices({0, index}) + text);
    std::string input = patched(with_few_tokens(base_of(variant)), variant);
    input.append(1, '\0').append("ab ").append(text);
    // Some variants need more of the vocabulary.
    if (accepts(tokenizers, input)) {
      inputs.push_back(input);
    }
  }
  return inputs;
}

constexpr auto tokenizer_words = std::to_array<std::string_view>(
    {"<s>",          "</s>",    "<unk>",  "▁",      "Ġ",      "##",
     "<0x41>",       "\u0301",  "\u0323", "\uFDD3", "\uFDFA", "\u0130",
     "\u1100\u1161", "\u200d",  "🦩",     "\r\n",   "'ll",    R"(\ud83e\udda9)",
     R"(\\p{L})",    R"(\\s+)", "(?i:",   "(?!",    "(?<=",   "[^",
     "{1,3}",        "|",       "*",      R"(\\b)", R"(\\K)", R"(\\C)"});

}  // namespace

const target tokenizers{"tokenizer", run_tokenizer, tokenizer_seeds, tokenizer_words};

}  // namespace troupe::fuzz
