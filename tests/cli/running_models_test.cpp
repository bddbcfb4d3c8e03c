#include "cli/running_models.hpp"

#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "cli/command_line.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace troupe;
using namespace troupe::test;

TEST_CASE("a later model that the ranks cannot divide is refused before the first loads") {
  const std::string first = "tests/fixtures/heads/llama";
  const scratch_folder folder;
  const std::string second = folder.path().string();
  std::filesystem::copy(first, second);
  json settings = read_json_object(folder.path() / "config.json");
  settings["num_attention_heads"] = settings["num_key_value_heads"] = 1;
  folder.write("config.json", settings.dump());

  // No machine has this cache, so loading the first would end with another error.
  const auto options = std::get<serve_options>(
      parse_command_line({"serve", first, second, "--device=cpu", "-tp=2",
                          "--distributed-executor-backend=uni", "--kv-cache-memory-bytes=100T"}));
  CHECK_THAT(error_of([&] { const running_models running(options, {}); }),
             mentions(second + ": with --tensor-parallel-size 2") &&
                 mentions("1 attention heads cannot be divided among 2") &&
                 mentions("--tensor-parallel-size 1 would work"));
}
