#include "cli/gguf_files.hpp"

#include <nlohmann/json.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace troupe::test {
namespace {

const std::filesystem::path fixtures = "tests/fixtures/gguf";

tokenizer tokenizer_of(const std::string& name) {
  return open_gguf_files(fixtures / ("tokenizer-" + name + ".gguf"))->read_tokenizer();
}

std::string refusal_of_changed(const std::string& name, const std::string& from,
                               const std::string& to) {
  std::string content = test::read_bytes(fixtures / ("tokenizer-" + name + ".gguf"));
  const scratch_folder folder;
  const auto path = folder.write("a.gguf", content.replace(content.find(from), to.size(), to));
  return error_of([&] { open_gguf_files(path)->read_tokenizer(); });
}

}  // namespace

TEST_CASE("GGUF's tokenizers give the ids of llama.cpp, and the text back") {
  const json cases = read_json_object(fixtures / "tokenizers.json");
  const auto texts = cases["texts"].get<std::vector<std::string>>();
  REQUIRE(cases["ids"].size() == 9);
  for (const auto& each : cases["ids"].items()) {
    const tokenizer tokens = tokenizer_of(each.key());
    for (std::size_t index = 0; index < texts.size(); ++index) {
      const std::string& text = texts[index];
      INFO(each.key() << ": " << text);
      CHECK(tokens.encode(text) == each.value()[index].get<std::vector<token_id>>());
      if (!text.starts_with("<s>")) {
        CHECK(tokens.decode(tokens.encode(text), true) == text);
      }
    }
  }
}

TEST_CASE("a GGUF's control tokens are special, and those that a user defined are not") {
  for (const char* name : {"qwen2", "sentencepiece-bare"}) {
    const tokenizer tokens = tokenizer_of(name);
    CHECK(tokens.decode(tokens.encode("<s><think></s>"), true) == "<think>");
    const auto plain = tokens.encode("</s>", {.split_special_tokens = true});
    CHECK(tokens.decode(plain, true) == "</s>");
  }
}

TEST_CASE("Qwen's GGUF tokenizer composes characters, as its tokenizer.json does") {
  CHECK(tokenizer_of("qwen2").encode("e\u0301") == tokenizer_of("qwen2").encode("\u00e9"));
  CHECK(tokenizer_of("dbrx").encode("e\u0301") != tokenizer_of("dbrx").encode("\u00e9"));
}

TEST_CASE("a GGUF tokenizer that would have to be guessed is refused by name") {
  CHECK_THAT(refusal_of_changed("dbrx", "gpt2", "rwkv"), mentions("model is 'rwkv'"));
  CHECK_THAT(refusal_of_changed("dbrx", "dbrx", "jais"), mentions("pre is 'jais'"));
  CHECK_THAT(refusal_of_changed("dbrx", ".pre", ".xyz"), mentions("pre is missing"));
  CHECK_THAT(refusal_of_changed("dbrx", ".merges", ".others"), mentions("merges is missing"));
  CHECK_THAT(refusal_of_changed("dbrx", "<think>", "\xff"), mentions("not valid UTF-8"));
  CHECK_THAT(refusal_of_changed("sentencepiece", ".scores", ".others"), mentions("scores must"));
  CHECK_THAT(refusal_of_changed("sentencepiece", ".bos_", ".xyz_"),
             mentions("bos_token_id is missing"));
}

TEST_CASE("a GGUF's template for tools is taken when there are tools") {
  const auto both = chat_template::from_texts(
      {.templates = {{"default", "{{ bos_token }}plain"}, {"tool_use", "tools{{ eos_token }}"}},
       .special_tokens = {{"bos_token", "<s>"}, {"eos_token", "</s>"}}},
      "");
  constexpr std::string_view messages = R"([{"role": "user", "content": ""}])";
  CHECK(both->render(messages, "{}", true) == "<s>plain");
  CHECK(both->render(messages, R"({"tools": [{}]})", true) == "tools</s>");
}

TEST_CASE("the fingerprint of a split GGUF covers every part") {
  const scratch_folder folder;
  const char* first = "qwen2-00001-of-00002.gguf";
  const char* second = "qwen2-00002-of-00002.gguf";
  const auto fingerprint = [&](const std::filesystem::path& path) {
    return open_gguf_files(path)->fingerprint_later()();
  };
  folder.write(first, test::read_bytes(fixtures / first));
  CHECK(fingerprint(folder.write(second, test::read_bytes(fixtures / second))) ==
        fingerprint(fixtures / first));
  CHECK(fingerprint(folder.write(second, test::read_bytes(fixtures / second) + " ")) !=
        fingerprint(fixtures / first));
}

}  // namespace troupe::test
