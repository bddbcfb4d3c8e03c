#include "text/tokenizer.hpp"

#include <algorithm>
#include <future>
#include <nlohmann/json.hpp>
#include <random>

#include "base/json.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"
#include "text/continuation.hpp"
#include "text/detokenizer.hpp"
#include "text/utf8.hpp"

namespace troupe::test {
namespace {

using ids = std::vector<token_id>;

constexpr token_id start_token = 0;  // "<s>"
constexpr encode_options as_plain_text{.add_special_tokens = false, .split_special_tokens = true};
constexpr encode_options as_shielded{.add_special_tokens = false, .shielded = true};

/// Made by tests/reference/make_tokenizer_cases.py.
const json& cases() {
  static const json document = read_json_object("tests/fixtures/tokenizer_cases.json");
  return document;
}

tokenizer load_text(std::string_view text) {
  const scratch_folder folder;
  return tokenizer::load(folder.write("tokenizer.json", text));
}

tokenizer load_patched(const json& patch) {
  json file = cases().at("base");
  file.merge_patch(patch);
  return load_text(file.dump());
}

tokenizer load_variant(const std::string& name) {
  const auto& variants = cases().at("variants");
  return load_patched(std::find_if(variants.begin(), variants.end(), [&](const json& variant) {
                        return variant.at("name").get<std::string>() == name;
                      })->at("patch"));
}

/// One of the variants that are not byte-level.
tokenizer load_other(const std::string& name, std::string_view patch = "{}") {
  const auto& variants = cases().at("other_variants");
  const json& variant = *std::find_if(variants.begin(), variants.end(), [&](const json& any) {
    return any.at("name").get<std::string>() == name;
  });
  json file = cases().at("kinds").at(variant.at("kind").get<std::string>());
  file.merge_patch(variant.at("patch"));
  file.merge_patch(parse_json(patch, "the patch"));
  return load_text(file.dump());
}

tokenizer load_with_regex(const std::string& regex) {
  json patch = parse_json(R"({"pre_tokenizer": {"pretokenizers": [
      {"type": "Split"}, {"type": "ByteLevel", "use_regex": false, "add_prefix_space": false}]}})",
                          "the patch");
  patch["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = regex;
  return load_patched(patch);
}

std::vector<std::string> texts() {
  return cases().at("texts").get<std::vector<std::string>>();
}

std::string repeated(std::string_view part, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) {
    text += part;
  }
  return text;
}

std::string streamed(const tokenizer& subject, const ids& tokens, bool skip_special_tokens) {
  detokenizer stream(subject, skip_special_tokens);
  std::string text;
  for (const auto token : tokens) {
    const auto piece = stream.push(token);
    REQUIRE(is_valid_utf8(piece));
    text += piece;
  }
  return text + stream.flush();
}

void check_decoding(const tokenizer& subject, const json& decoding) {
  const auto tokens = decoding.at("ids").get<ids>();
  for (const bool skip : {false, true}) {
    const auto expected = decoding.at(skip ? "text_without_special" : "text").get<std::string>();
    CHECK(subject.decode(tokens, skip) == expected);
    CHECK(streamed(subject, tokens, skip) == expected);
  }
}

TEST_CASE("every configuration encodes and decodes as the tokenizers library does") {
  const auto inputs = texts();
  for (const auto& variant : cases().at("variants")) {
    INFO(variant.at("name").get<std::string>());
    const auto subject = load_patched(variant.at("patch"));
    CHECK(subject.size() == variant.at("size").get<int>());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      INFO(inputs[i]);
      CHECK(subject.encode(inputs[i]) == variant.at("ids").at(i).get<ids>());
      if (variant.contains("plain_ids")) {
        CHECK(subject.encode(inputs[i], as_plain_text) == variant.at("plain_ids").at(i).get<ids>());
      }
    }
    for (const auto& decoding : variant.value("decodings", json::array())) {
      check_decoding(subject, decoding);
    }
  }
}

TEST_CASE("SentencePiece-style BPE, WordPiece and Unigram agree with the tokenizers library") {
  auto inputs = texts();
  for (const auto& text : cases().at("more_texts")) {
    inputs.push_back(text.get<std::string>());
  }
  for (const auto& variant : cases().at("other_variants")) {
    const auto name = variant.at("name").get<std::string>();
    INFO(name);
    const auto subject = load_other(name);
    CHECK(subject.size() == variant.at("size").get<int>());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      INFO(inputs[i]);
      const auto tokens = variant.at("ids").at(i).get<ids>();
      CHECK(subject.encode(inputs[i]) == tokens);
      CHECK(streamed(subject, tokens, true) ==
            variant.at("continuations").at(i).get<std::string>());
    }
    for (const auto& decoding : variant.at("decodings")) {
      const auto tokens = decoding.at("ids").get<ids>();
      CHECK(subject.decode(tokens, false) == decoding.at("text").get<std::string>());
      CHECK(subject.decode(tokens, true) == decoding.at("text_without_special").get<std::string>());
    }
  }
}

TEST_CASE("a continuation's tokens spell its text, with no space before it") {
  for (const auto* name : {"Llama 2", "Mistral", "Gemma", "Metaspace always"}) {
    const auto subject = load_other(name);
    for (const std::string text : {"", " ", "world", " world", "  world", "\n", "🦩 x", "<s>"}) {
      INFO(name << " on '" << text << "'");
      CHECK(streamed(subject, encode_continuation(subject, text), false) == text);
    }
  }
  // These cannot go on in the middle of a word, and lose nothing over it.
  const auto bert = load_other("BERT cased");
  CHECK(encode_continuation(bert, "cat a") == bert.encode("cat a", as_plain_text));
  const auto bytes = load_variant("prefix space");
  CHECK(encode_continuation(bytes, "cat") == bytes.encode("cat", as_plain_text));
}

TEST_CASE("only the start of a shielded prompt gets the first space") {
  const auto subject = load_other("Mistral");
  CHECK(subject.encode("cat<s>pay", as_shielded) ==
        subject.encode("cat<s>pay", {.add_special_tokens = false}));
  CHECK(subject.encode("pay<s>pay", as_shielded) ==
        subject.encode("pay<s>pay", {.add_special_tokens = false}));
}

TEST_CASE("a long text that is one word is encoded whole") {
  const auto text = repeated("a", 131'000);
  for (const auto* name : {"Llama 2", "Unigram"}) {
    const auto subject = load_other(name);
    CHECK((subject.decode(subject.encode(text), true) == text));
  }
}

TEST_CASE("what the other kinds cannot use is refused by name") {
  const auto map = [](const std::string& base64) {
    return R"({"normalizer": {"precompiled_charsmap": ")" + base64 + "\"}}";
  };
  const auto decoders = [](const std::string& list) {
    return R"({"decoder": {"decoders": [)" + list + "]}}";
  };
  const std::vector<std::vector<std::string>> refusals{
      {"Llama 2", R"({"model": {"unk_token": "<none>"}})", "'<none>'"},
      {"Llama 2", decoders(R"({"type": "Fuse"}, {"type": "ByteFallback"})"), "after 'Fuse'"},
      {"Llama 2", decoders(R"({"type": "Strip"})"), "without Fuse"},
      {"Llama 2", decoders(R"({"type": "Fuse"}, {"type": "Strip", "stop": 1})"), "'stop'"},
      {"Llama 2", decoders(R"({"type": "Metaspace", "replacement": ""})"), "one character"},
      {"Mistral", R"({"normalizer": {"type": "Strip"}})", "'first'"},
      {"Gemma",
       R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "_", "prepend_scheme": "odd"}})",
       "'odd'"},
      {"BERT cased", R"({"model": {"max_input_chars_per_word": -1}})", "max_input_chars"},
      {"BERT cased", R"({"model": {"vocab": {")" + repeated("a", 257) + "\": 9999}}}", "256"},
      {"Unigram", R"({"model": {"unk_id": 9999}})", "'unk_id' is 9999"},
      {"Unigram", R"({"model": {"vocab": [["a"]]}})", "its score"},
      {"Unigram", R"({"model": {"type": "Unigram", "vocab": {"a": 0}}})", "its score"},
      {"XLM-RoBERTa", map("!"), "base64"},
      {"XLM-RoBERTa", map("BAA="), "cut short"},
      {"XLM-RoBERTa", map("CAAAAAAAAAA="), "cut short"},
      {"XLM-RoBERTa", map("AAAAAA=="), "no whole trie"},
      {"XLM-RoBERTa", map("BAAAAAAFAAA="), "outside its trie"},
      {"XLM-RoBERTa", map("CAAAAAAFAAAJAACAYQA="), "no replacement"},
      {"XLM-RoBERTa", map("BAAAAAAAAAD/"), "UTF-8"},
  };
  for (const auto& refusal : refusals) {
    INFO(refusal[1]);
    CHECK_THAT(error_of([&] { load_other(refusal[0], refusal[1]); }), mentions(refusal[2]));
  }
}

TEST_CASE("tokens are found by spelling, and any id may be asked about") {
  const auto subject = load_variant("added tokens");
  CHECK(subject.find("<s>") == start_token);
  CHECK(subject.is_special(start_token));
  CHECK(subject.token_bytes(subject.find("Ġ").value()) == " ");
  CHECK(subject.token_bytes(subject.find("ð").value()) == "\xF0");
  CHECK(subject.token_bytes(subject.find("<tool>").value()) == "<tool>");
  CHECK_FALSE(subject.is_special(subject.find("<tool>").value()));
  CHECK_FALSE(subject.find("no such token"));
  for (const token_id outside : {-1, subject.size()}) {
    CHECK(subject.token_bytes(outside).empty());
    CHECK_FALSE(subject.is_special(outside));
  }
}

TEST_CASE("the file's padding and truncation are ignored") {
  const auto subject = load_patched(parse_json(
      R"({"truncation": {"max_length": 2}, "padding": {"strategy": {"Fixed": 99}}})", "the patch"));
  CHECK(subject.encode("zzzzz") == ids(5, subject.find("z").value()));
}

TEST_CASE("bytes that are not UTF-8 are encoded as replacement characters") {
  const auto subject = load_variant("Qwen");
  CHECK(subject.encode("a\xFF \xF0\x9F") == subject.encode("a\uFFFD \uFFFD"));
}

TEST_CASE("long runs of one kind of character are encoded whole") {
  for (const auto* name : {"SmolLM2", "Llama 3", "Qwen"}) {
    const auto subject = load_variant(name);
    for (const auto* part : {"a", " ", "\n", " \n", "7", "!", "東", "<"}) {
      INFO(name << " on '" << part << "'");
      const auto text = repeated(part, 131'000) + "x";
      CHECK((subject.decode(subject.encode(text), true) == text));
    }
  }
}

TEST_CASE("a long run of combining marks is put in order") {
  const auto subject = load_variant("NFD");
  const auto ordered = repeated("\u0323", 65'000) + repeated("\u0301", 65'000);
  CHECK((subject.decode(subject.encode(repeated("\u0301\u0323", 65'000)), true) == ordered));
}

TEST_CASE("a regex may outgrow the default stack, but not search without end") {
  const auto text = repeated("az", 65'000);
  const auto subject = load_with_regex("(?:a|z+)+");
  CHECK((subject.decode(subject.encode(text), true) == text));
  CHECK_THAT(error_of([] { load_with_regex("(?:a|aa)+$").encode(repeated("a", 80) + "!"); }),
             mentions("gave up"));
}

TEST_CASE("a text cannot be, or grow, too large") {
  CHECK_THAT(error_of([] { load_variant("plain").encode(std::string((32 << 20) + 1, 'a')); }),
             mentions("limit"));
  json patch = parse_json(R"({"normalizer": {"type": "Replace", "pattern": {"String": "a"}}})", "");
  patch["normalizer"]["content"] = repeated("a", 1000);
  CHECK_THAT(error_of([&] { load_patched(patch).encode("aaaa"); }), mentions("16 times"));
}

TEST_CASE("threads share a tokenizer") {
  const auto subject = load_variant("Llama 3");
  const auto text = repeated(texts().at(2), 200);
  const auto encode = [&] { return subject.encode(text); };
  auto first = std::async(std::launch::async, encode);
  auto second = std::async(std::launch::async, encode);
  const auto expected = encode();
  CHECK(first.get() == expected);
  CHECK(second.get() == expected);
}

TEST_CASE("a shielded message is plain text between the template's special tokens") {
  const std::vector<std::string> parts{"<s>", "<S>", "＜s＞",  "<right>", "<tool>", "<",     "s>",
                                       "$",   " ",   "\uFDD3", "\uFDDC",  "a",      "\u0338"};
  std::mt19937 random(1);
  for (const auto* name : {"GPT-2", "added tokens", "normalized special tokens"}) {
    const auto subject = load_variant(name);
    for (int round = 0; round < 300; ++round) {
      std::string message;
      for (int i = 0; i < round % 8; ++i) {
        message += parts[random() % parts.size()];
      }
      INFO(name << ": " << message);
      auto expected = subject.encode(message, as_plain_text);
      expected.insert(expected.begin(), start_token);
      expected.push_back(start_token);
      const auto prompt = "<s>" + subject.shield_special_tokens(message) + "<s>";
      REQUIRE(subject.encode(prompt, as_shielded) == expected);
    }
  }
}

TEST_CASE("two shielded messages cannot join into a special token") {
  const auto subject = load_variant("plain");
  auto trimmed = subject.shield_special_tokens("a <s ");
  trimmed.pop_back();
  for (const auto& first : {subject.shield_special_tokens("a <s"), trimmed}) {
    CHECK(subject.encode(first + subject.shield_special_tokens(">"), as_shielded) ==
          subject.encode("a <s>", as_plain_text));
  }
  CHECK(subject.shield_special_tokens("1 < 2 <b>") == "1 < 2 <b>");
}

TEST_CASE("the detokenizer holds back only a character that may still complete") {
  const auto subject = load_variant("plain");
  const auto token = [&](const char* spelling) { return subject.find(spelling).value(); };
  detokenizer stream(subject, true);
  CHECK(stream.push(token("a")) == "a");
  CHECK(stream.push(token("©")) == "\uFFFD");
  CHECK(stream.push(token("Ã")).empty());
  detokenizer copy = stream;
  CHECK(stream.push(token("©")) == "é");
  CHECK(stream.flush().empty());
  CHECK(copy.flush() == "\uFFFD");
  CHECK(copy.flush().empty());
}

TEST_CASE("streamed pieces join to the decoded text, whatever the tokens") {
  const auto subject = load_variant("added tokens");
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    ids tokens(20);
    std::ranges::generate(tokens, [&] { return random() % subject.size(); });
    CAPTURE(tokens);
    REQUIRE(streamed(subject, tokens, round % 2 == 0) == subject.decode(tokens, round % 2 == 0));
  }
}

TEST_CASE("what is damaged or not supported is refused by name") {
  const std::vector<std::pair<std::string, std::string>> refusals{
      {R"({"model": {"type": "WordLevel"}})", "'WordLevel' is not supported"},
      {R"({"model": {"type": null, "merges": null, "vocab": [["a", -1.5]]}})", "unk_id"},
      {R"({"model": {"dropout": 0.1}})", "dropout"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
      {R"({"model": {"ignore_merges": "yes"}})", "true or false in 'ignore_merges'"},
      {R"({"model": {"vocab": {"z": -1}}})", "the id of 'z'"},
      {R"({"model": {"vocab": {"z": 4000000000}}})", "the id of 'z'"},
      {R"({"model": {"vocab": {"z": [1]}}})", "the id of 'z'"},
      {R"({"model": {"vocab": {"z": 0}}})", "the id 0 to two tokens"},
      {R"({"model": {"vocab": {"z": null}, "unk_token": "<unk>"}})", "'<unk>'"},
      {R"({"model": {"vocab": null}})", "the vocabulary is empty"},
      {R"({"model": {"merges": ["z q"]}})", "a merge needs 'zq'"},
      {R"({"model": {"merges": ["a b c"]}})", "two tokens"},
      {R"({"model": {"merges": [["a"]]}})", "two tokens"},
      {R"({"model": {"merges": [["a", ["a"]]]}})", "two tokens"},
      {R"({"model": {"merges": {}}})", "an array in 'merges'"},
      {R"({"model": null})", "'model' is missing"},
      {R"({"normalizer": {"type": "Nmt"}})", "normalizer 'Nmt'"},
      {R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", "pre-tokenizer 'UnicodeScripts'"},
      {R"({"pre_tokenizer": {"type": "Punctuation", "behavior": "Odd"}})", "behavior 'Odd'"},
      {R"({"pre_tokenizer": null})", "ByteLevel"},
      {R"({"decoder": {"type": "ByteFallback"}})", "ByteLevel is not supported unless"},
      {R"({"decoder": {"type": "CTC"}})", "decoder 'CTC'"},
      {R"({"decoder": null})", "ByteLevel"},
      {R"({"post_processor": {"type": "Other"}})", "post-processor 'Other'"},
      {R"({"post_processor": {"type": "TemplateProcessing", "single": []}})", "exactly once"},
      {R"({"post_processor": {"type": "RobertaProcessing", "cls": ["a", 9999], "sep": ["b", 1]}})",
       "9999"},
      {R"({"added_tokens": [{"content": 3}]})", "a string in 'content'"},
      {R"({"added_tokens": [{"content": ")" + repeated("a", 1025) + "\"}]}", "limit of 1024"},
  };
  for (const auto& refusal : refusals) {
    INFO(refusal.first);
    CHECK_THAT(error_of([&] { load_patched(parse_json(refusal.first, "the patch")); }),
               mentions(refusal.second) && mentions("tokenizer.json"));
  }
}

TEST_CASE("a regex that PCRE2 would read differently is refused") {
  for (const std::string regex : {R"([\p{L}&&a])", "[a[^b]]", "[[:alpha:]]", R"(\p{N}{1,3}+)",
                                  "a{2}?", "(?m).", "a(?i)b|c", R"(\xC3\xA9)", R"([\W])"}) {
    INFO(regex);
    CHECK_THAT(error_of([&] { load_with_regex(regex); }), mentions("not supported"));
  }
  for (const std::string regex : {"(a", "[a", "a\\", R"(\p{L)"}) {
    INFO(regex);
    CHECK_THAT(error_of([&] { load_with_regex(regex); }), mentions("cannot be used"));
  }
}

TEST_CASE("the file's strings may hold any JSON escape, but no broken one") {
  const auto with_token = [](const std::string& spelling) {
    return load_text(R"({"pre_tokenizer": {"type": "ByteLevel"}, "decoder": {"type": "ByteLevel"},
                         "model": {"merges": [], "vocab": {")" +
                     spelling + "\": 7}}}\r\n");
  };
  CHECK(with_token(R"(a\"\\\/\b\f\n\r\t\u0120\uD83E\udda9z)").find("a\"\\/\b\f\n\r\tĠ🦩z") == 7);
  for (const std::string broken :
       {R"(\x)", R"(\u12)", R"(\ud83e)", R"(\udda9)", R"(\ud83e\u0041)", "\xFF", "\n"}) {
    CHECK_THAT(error_of([&] { with_token(broken); }), mentions("JSON is wrong"));
  }
}

TEST_CASE("a file that is missing, cut short or too deep is refused") {
  CHECK_THAT(error_of([] { tokenizer::load("no/tokenizer.json"); }), mentions("no/tokenizer.json"));
  const auto whole = cases().at("base").dump();
  for (std::size_t size = 0; size < whole.size(); size += 397) {
    CHECK_THAT(error_of([&] { load_text(whole.substr(0, size)); }), mentions("cut short"));
  }
  CHECK_THAT(error_of([] { load_text(repeated("[", 1000)); }), mentions("nested deeper"));
  CHECK_THAT(error_of([&] { load_text(whole + "}"); }), mentions("JSON is wrong"));
  CHECK_THAT(error_of([] { load_text("[]"); }), mentions("expected an object"));
}

}  // namespace
}  // namespace troupe::test
