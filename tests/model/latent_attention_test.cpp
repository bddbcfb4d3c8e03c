#include <cmath>

#include "model/families.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace troupe;
using namespace troupe::test;

namespace {

/// DeepSeek-V3's sizes. A later key replaces an earlier one.
model_spec deepseek_with(const std::string& changes) {
  const scratch_folder folder;
  return read_model_spec(config::read(folder.write("config.json", R"({
    "model_type": "deepseek_v3", "num_hidden_layers": 61, "hidden_size": 7168,
    "num_attention_heads": 128, "intermediate_size": 18432, "moe_intermediate_size": 2048,
    "n_routed_experts": 256, "num_experts_per_tok": 8, "n_shared_experts": 1,
    "vocab_size": 129280, "max_position_embeddings": 163840, )" + changes +
                                                                      "}")),
                         {});
}

}  // namespace

TEST_CASE("DeepSeek-V3 has one KV head of 576, and YaRN scales its whole scores") {
  const model_spec spec = deepseek_with(R"("rope_scaling": {"type": "yarn", "factor": 40,
      "mscale": 1.0, "mscale_all_dim": 1.0, "original_max_position_embeddings": 4096})");
  CHECK(spec.kv_size() == 576);
  CHECK(spec.latent.size == 512);
  CHECK(spec.ropes.at(0).frequencies.size() == 32);
  CHECK(spec.ropes.at(0).scale == 1);
  CHECK(std::abs(spec.attention_scale - 0.1352338) < 1e-6);
  CHECK((!spec.has_experts(2) && spec.has_experts(3)));
}

TEST_CASE("what DeepSeek's mathematics would differ by is refused by name") {
  for (const auto& [changes, key] : std::initializer_list<std::pair<std::string, std::string>>{
           {R"("scoring_func": "softmax")", "scoring_func"},
           {R"("moe_layer_freq": 2)", "moe_layer_freq"},
           {R"("num_key_value_heads": 8)", "num_key_value_heads"},
           {R"("kv_lora_rank": 528)", "kv_lora_rank"},
           {R"("qk_rope_head_dim": 8)", "qk_rope_head_dim"},
           {R"("model_type": "deepseek_v2", "topk_method": "group_limited_greedy")", "topk_method"},
           {R"("model_type": "deepseek_v2", "norm_topk_prob": true)", "norm_topk_prob"}}) {
    CHECK_THAT(error_of([&] { deepseek_with(changes); }), mentions(key));
  }
}
