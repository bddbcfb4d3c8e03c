#include "cli/config_file.hpp"

#include <fmt/core.h>

#include "cli/command_line.hpp"
#include "cli/config_entries.hpp"
#include "cli/yaml.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace troupe;
using namespace troupe::test;
using words = std::vector<std::string>;

namespace {

/// What a worker gets. The file is gone afterwards.
words expand(const std::string& yaml, words typed = {"org/typed"}) {
  const scratch_folder folder;
  typed.insert(typed.begin(), {"serve", "--config", folder.write("c.yaml", yaml).string()});
  return std::get<serve_options>(parse_command_line(typed)).worker.command.arguments;
}

serve_options parse(const std::string& yaml, const words& typed = {"org/typed"}) {
  return std::get<serve_options>(parse_command_line(expand(yaml, typed)));
}

std::string refusal_of(const std::string& yaml, const words& typed = {"org/typed"}) {
  return error_of([&] { expand(yaml, typed); });
}

}  // namespace

TEST_CASE("a vLLM config file is understood") {
  const serve_options options = parse(R"(---
model: org/model  # a comment
host: "0.0.0.0"
port: 1
port: 6379
max_model_len: 32_768
revision: 0123
quantization: None
chat-template:
trust_remote_code: True
enforce-eager: false
enable-prefix-caching: no
no-enable-dbo: true
load-format: auto
served-model-name: [a, "--b_c"]
api-key: "no"
allowed-origins: [https://a.example, https://b.example]
cuda-graph-sizes: [1, 2]
compilation-config: '{"level": 3}'
limit-mm-per-prompt.image: 2
speculative-config:
  method: ngram
  num_speculative_tokens: 3
  adaptive: off
lora-modules:
  - x=folder
  - {name: y, path: other folder}
)",
                                      {});
  CHECK(options.served_names == words{"a", "--b_c"});
  CHECK(options.model.name == "org/model");
  CHECK(options.model.revision == "0123");
  CHECK(options.server.host == "0.0.0.0");
  CHECK(options.server.port == 6379);
  CHECK(options.server.api_keys == words{"no"});
  CHECK(options.server.allowed_origins == words{"https://a.example", "https://b.example"});
  CHECK(options.capacity.max_model_len == 32768);
  CHECK(options.quantization.empty());
  CHECK_FALSE(options.shares_prefixes);
  CHECK(options.parallel.splits_steps == false);
  CHECK(options.images.most_images == 2);
  CHECK(options.speculation.most_tokens == 3);
  CHECK_FALSE(options.speculation.is_adaptive);
  CHECK(options.adapters.modules.at(1).name == "y");
  CHECK(options.idle_flags ==
        words{"--trust-remote-code", "--compilation-config", "--cuda-graph-sizes"});
}

TEST_CASE("the command line wins, flag by flag") {
  const std::string yaml =
      "model: org/file\nport: 1\napi-key: [a, b]\ntensor_parallel_size: 4\nquantization: int8\n"
      "enable-prefix-caching: false\nserved-model-name: [x]\n";
  CHECK(expand(yaml, {"--port=2", "org/typed", "-tp", "2", "-q", "fp8", "--enable_prefix_caching",
                      "--api-key", "c", "d"}) ==
        words{"serve", "--served-model-name=x", "--port=2", "org/typed", "--tensor-parallel-size",
              "2", "-q", "fp8", "--enable-prefix-caching", "--api-key", "c", "d"});
  CHECK(parse(yaml).model.name == "org/typed");
  CHECK(parse(yaml, {"--api-key", "c", "d", "--port", "2"}).model.name == "org/file");
  CHECK(parse("kv-disk: here", {"m", "--kv-disk-bytes", "1K"}).tiers.disk_bytes == 1024);
  CHECK(expand("# nothing\n") == words{"serve", "org/typed"});
}

TEST_CASE("an unknown key that asks for nothing is an idle flag") {
  const scratch_folder folder;
  const std::string file = folder.write("c.yaml", "enable_sleep_mode: false").string();
  const command parsed = parse_command_line({"serve", "m", "--config=" + file});
  CHECK(std::get<serve_options>(parsed).idle_flags == words{"--enable-sleep-mode"});
}

TEST_CASE("an error names the file, the line and the key") {
  for (const auto& [yaml, cause] :
       {std::pair{"max_modle_len: 5", "'max_modle_len' is no known flag"},
        {"config: other.yaml", "'config' is no known flag"},
        {"port: 70000", "'port': --port"},
        {"block_size: 24", "'block_size': --block-size is 24"},
        {"kv-disk-bytes: 1G", "'kv-disk-bytes': --kv-disk-bytes requires"},
        {"speculative-config: {method: medusa}", "'speculative-config': "},
        {"load-format: dummy", "'load-format': --load-format must be auto"},
        {"enforce-eager: maybe", "'enforce-eager' must be true or false"},
        {"enforce-eager:", "'enforce-eager' must be true or false"},
        {"host: true", "'host' takes a value"},
        {"host: [a, b]", "'host' takes one value"},
        {"host: {a: b}", "'host' takes no mapping"},
        {"api-key:", "'api-key' has no value"},
        {"api-key: []", "'api-key' has no value"},
        {"api-key: ''", "'api-key': --api-key is empty"},
        {"host: a: b", "cannot read this YAML"},
        {"host: &a [*a]", "cannot read this YAML: an alias lies within"}}) {
    CHECK_THAT(refusal_of(std::string("kv-disk: null\n") + yaml + "\n"),
               mentions(std::string("c.yaml:2: ") + cause));
  }
  CHECK_THAT(refusal_of("host: 'open\nport: 1\n"), mentions("cannot read this YAML"));
  CHECK_THAT(refusal_of("port: 1\n---\nport: 2\n"), mentions("c.yaml:3: "));
  CHECK_THAT(refusal_of("host: a\nport:\u00a01\ndtype: auto\n"), mentions("line 2 has a no-break"));
  CHECK_THAT(refusal_of("host: a\nport:1\ndtype: auto\n"), mentions("line 2 lacks a space"));
  CHECK_THAT(refusal_of("api-key: ${KEY}"), mentions("variables are not filled in"));
  CHECK_THAT(refusal_of("- port: 1"), mentions("c.yaml:1: the file must hold lines"));
  CHECK_THAT(refusal_of("port: 1", {"m", "--config", "b"}), mentions("twice"));
  CHECK_THAT(refusal_of("port: 1", {"m", "--port", "x"}), !mentions("c.yaml"));
  CHECK_THAT(error_of([] { parse_command_line({"serve", "--config"}); }),
             mentions("needs the path"));
}

TEST_CASE("no error tells a secret") {
  for (const char* yaml :
       {"api-key:hush", "port: 1\napi-key:hush: x", "{api-key:hush}", "api_kye: hush",
        "api-key: {hush: 1}", "api-key: {{ hush }}", "api-key: *hush", "api-key: !hush x",
        R"(api-key: "a\hush")", "api-key: 'hush\n", "api-key: [hush, '']", "prefill-api-key: hush",
        "prefill-url: http://me:hush@host"}) {
    CAPTURE(yaml);
    CHECK_THAT(refusal_of(yaml), mentions("c.yaml:") && !mentions("hush"));
  }
}

TEST_CASE("size, depth and aliases are bounded") {
  CHECK_THAT(refusal_of(std::string(max_config_bytes + 1, '#')), mentions("256 KiB"));
  CHECK_THAT(refusal_of("a: " + std::string(5000, '[')), mentions("limit of 32 levels"));
  CHECK_THAT(refusal_of(","), mentions("c.yaml:1: "));
  std::string wide = "a0: &a0 [x, x]\n";
  std::string deep = wide;
  for (int i = 1; i < 40; ++i) {
    wide += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", i, i - 1);
    deep += fmt::format("a{0}: &a{0} [*a{1}]\n", i, i - 1);
  }
  CHECK_THAT(refusal_of(wide), mentions("limit of 16384 values"));
  CHECK_THAT(refusal_of(deep), mentions("limit of 32 levels"));
  CHECK_THAT(refusal_of("a: &a " + std::string(200000, 'x') + "\nb: [*a, *a, *a, *a, *a]"),
             mentions("1 MiB"));
}

TEST_CASE("nested values become the JSON that PyYAML makes of them") {
  const yaml_value value = parse_yaml(
      "a: &a {n: 1_000, f: 0.5, s: '7', h: 1e50, y: Yes, z: ~}\n"
      "b: {n: -2, <<: *a, s: [y, !!str 3]}\n",
      "c.yaml");
  CHECK(value.items.at(0).to_json() ==
        R"({"n":1000,"f":0.5,"s":"7","h":"1e50","y":true,"z":null})");
  CHECK(value.items.at(1).to_json() ==
        R"({"n":-2,"f":0.5,"s":["y","3"],"h":"1e50","y":true,"z":null})");
}
