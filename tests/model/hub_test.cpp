#include <map>

#include "model/hub/content_hash.hpp"
#include "model/hub/download.hpp"
#include "model/hub/locate.hpp"
#include "model/hub/names.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

// Whatever needs a server is in tests/e2e/test_downloads.py.

namespace troupe::test {
namespace {

environment with(std::map<std::string, std::string> values) {
  values.emplace("HOME", "/nowhere");
  return [values](const char* name) { return values.contains(name) ? values.at(name) : ""; };
}

std::filesystem::path locate(const std::filesystem::path& name) {
  return locate_model({.name = name}, [](const auto&) { FAIL("nothing is to be downloaded"); });
}

}  // namespace

TEST_CASE("model ids are told from paths") {
  for (const char* id : {"gpt2", "Qwen/Qwen2.5-0.5B-Instruct", "a_b/c_"}) {
    CHECK(is_model_id(id));
  }
  for (const char* path : {"", ".", "./a", "../a", "/a", "~/a", "a/", "a/b/c", "a--b", "a b"}) {
    CHECK_FALSE(is_model_id(path));
  }
}

TEST_CASE("a name from outside cannot leave its folder") {
  for (const char* name : {"main", "refs/pr/1", "v1..2", ".hidden"}) {
    CHECK(stays_in_folder(name));
  }
  for (const char* name : {"", ".", "..", "/a", "a/", "a//b", "a/../b", "a\\b", "a\nb"}) {
    CHECK_FALSE(stays_in_folder(name));
  }
}

TEST_CASE("the cache's place follows the variables in huggingface_hub's order") {
  CHECK(hub_cache_folder(with({})) == "/nowhere/.cache/huggingface/hub");
  CHECK(hub_cache_folder(with({{"XDG_CACHE_HOME", "/x"}})) == "/x/huggingface/hub");
  CHECK(hub_cache_folder(with({{"XDG_CACHE_HOME", "/x"}, {"HF_HOME", "~/h"}})) == "/nowhere/h/hub");
  CHECK(hub_cache_folder(with({{"HF_HOME", "/h"}, {"HF_HUB_CACHE", "/c"}})) == "/c");
}

TEST_CASE("HF_TOKEN wins over the token file, and a malformed token is refused unquoted") {
  const scratch_folder home;
  home.write("token", " from_file\r\n");
  CHECK(read_hub_settings(with({{"HF_HOME", home.path()}})).token == "from_file");
  CHECK(read_hub_settings(with({{"HF_HOME", home.path()}, {"HF_TOKEN", "set"}})).token == "set");
  CHECK(read_hub_settings(with({{"HF_TOKEN_PATH", home.path() / "token"}})).token == "from_file");
  const auto message = error_of([] { read_hub_settings(with({{"HF_TOKEN", "secret\r\nX: y"}})); });
  CHECK_THAT(message, mentions("HF_TOKEN") && !mentions("secret"));
}

TEST_CASE("the endpoint, the timeout and the offline switch are read strictly") {
  CHECK(read_hub_settings(with({})).endpoint == "https://huggingface.co");
  CHECK(read_hub_settings(with({{"HF_ENDPOINT", "http://m/hf/"}})).endpoint == "http://m/hf");
  CHECK_THAT(error_of([] { read_hub_settings(with({{"HF_ENDPOINT", "m"}})); }),
             mentions("HF_ENDPOINT"));
  CHECK(read_hub_settings(with({{"HF_HUB_DOWNLOAD_TIMEOUT", "45"}})).timeout.count() == 45);
  for (const char* text : {"0", "-1", "soon", "5s", "99999999999999999999"}) {
    CHECK_THAT(error_of([&] { read_hub_settings(with({{"HF_HUB_DOWNLOAD_TIMEOUT", text}})); }),
               mentions("whole number of seconds"));
  }
  CHECK(is_hub_offline(with({{"HF_HUB_OFFLINE", "True"}})));
  CHECK_FALSE(is_hub_offline(with({{"HF_HUB_OFFLINE", "0"}})));
}

TEST_CASE("an origin is a URL's scheme, host and port, however they are spelled") {
  CHECK(origin_of("https://Hub.example:443/a?signature=1") == "https://hub.example");
  CHECK(origin_of("https://hub.example:pass@other.example/") == "https://other.example");
  CHECK(origin_of("http://hub.example:8080") == "http://hub.example:8080");
  CHECK(origin_of("ftp://hub.example/").empty());
  CHECK(url_encode("refs/pr/1") == "refs%2Fpr%2F1");
  CHECK(url_encode("a b/c?#.json", "/") == "a%20b/c%3F%23.json");
}

TEST_CASE("content hashes are those of git hash-object and sha256sum") {
  const scratch_folder folder;
  const auto file = folder.write("file", "hello\n");
  const char* sha1 = "ce013625030ba8dba906f756967f9e9ca394464a";
  const char* sha256 = "5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03";
  CHECK((has_content_hash(file, sha1) && has_content_hash(file, sha256)));
  folder.write("file", "jello\n");
  CHECK_FALSE((has_content_hash(file, sha1) || has_content_hash(file, sha256)));
}

TEST_CASE("a ref that holds no commit counts as absent") {
  const scratch_folder root;
  const model_cache cache(root.path(), "acme/tiny");
  root.write("models--acme--tiny/refs/main", "../../elsewhere");
  CHECK_FALSE(cache.commit_of("main").has_value());
  cache.record_commit("main", std::string(40, 'a'));
  CHECK(cache.commit_of("main").value_or("") == std::string(40, 'a'));
}

TEST_CASE("a snapshot is complete only with every shard") {
  const scratch_folder folder;
  folder.write("model.safetensors.index.json", R"({"weight_map":{"a":"1","b":"2"}})");
  for (const char* name : {"config.json", "tokenizer.json", "1", "2"}) {
    CHECK_FALSE(is_complete_snapshot(folder.path()));
    folder.write(name, "{}");
  }
  CHECK(is_complete_snapshot(folder.path()));
}

TEST_CASE("of cached models without modules, only one that pools needs word that there are none") {
  const scratch_folder root;
  const model_cache cache(root.path(), "acme/tiny");
  const auto knows_with = [&](const std::string& name, const char* content) {
    root.write("models--acme--tiny/snapshots/a/" + name, content);
    return knows_its_modules(cache, "a");
  };
  CHECK(knows_with("config.json", R"({"model_type": "llama"})"));
  CHECK_FALSE(knows_its_modules(cache, "a", /*is_asked_to_pool=*/true));
  CHECK(knows_with("config.json",
                   R"({"model_type":"bert","architectures":["BertForSequenceClassification"]})"));
  CHECK_FALSE(knows_with("config.json", R"({"model_type": "bert"})"));
  cache.record_absent("a", "modules.json");
  CHECK(knows_its_modules(cache, "a"));
  CHECK_FALSE(
      knows_with("modules.json", R"([{"type": "sentence_transformers.Pooling", "path": "p"}])"));
  CHECK(knows_with("p/config.json", "{}"));
}

TEST_CASE("a folder is used as it is, or told what it lacks") {
  const scratch_folder folder;
  const auto refusal = [&] { return error_of([&] { locate(folder.path()); }); };
  CHECK_THAT(refusal(), mentions("has no config.json"));
  const auto gguf = folder.write("tiny.gguf", "");
  CHECK(locate(folder.path()) == gguf);
  CHECK(locate(gguf) == gguf);
  const auto weights = folder.write("model.safetensors", "");
  CHECK_THAT(error_of([&] { locate(weights); }), mentions("is a file"));
  folder.write("config.json", "{}");
  CHECK_THAT(refusal(), mentions("has no tokenizer.json"));
  folder.write("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
  CHECK_THAT(refusal(), mentions("tokenizer.json is a Git LFS pointer"));
  folder.write("tokenizer.json", "{}");
  CHECK(locate(folder.path()) == folder.path());
}

}  // namespace troupe::test
