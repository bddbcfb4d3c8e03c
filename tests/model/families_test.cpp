#include "model/families.hpp"

#include "model/generation_config.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace troupe;
using namespace troupe::test;

namespace {

/// A later key replaces an earlier one.
model_spec spec_with(const std::string& changes, std::optional<int> served_length = {}) {
  const scratch_folder folder;
  return read_model_spec(config::read(folder.write("config.json", R"({
    "model_type": "llama", "num_hidden_layers": 3, "hidden_size": 64, "num_attention_heads": 4,
    "intermediate_size": 96, "vocab_size": 100, "max_position_embeddings": 128, )" +
                                                                      changes + "}")),
                         served_length);
}

std::string refusal_of(const std::string& changes) {
  return error_of([&] { spec_with(changes); });
}

}  // namespace

TEST_CASE("absent and null settings take their family's defaults") {
  const model_spec llama = spec_with(R"("head_dim": null, "unused": Infinity)");
  CHECK(llama.head_size == 16);
  CHECK(llama.kv_heads == 4);
  CHECK(!llama.tied_output);
  CHECK(spec_with(R"("model_type": "qwen3")").head_size == 128);
  CHECK(spec_with(R"("model_type": "gpt2")").tied_output);
}

TEST_CASE("both spellings of the RoPE settings mean the same") {
  const auto older =
      spec_with(R"("rope_theta": 256, "rope_scaling": {"type": "linear", "factor": 4})");
  const auto newer =
      spec_with(R"("rope_parameters": {"rope_type": "linear", "factor": 4, "rope_theta": 256})");
  CHECK(older.ropes.at(0).frequencies == newer.ropes.at(0).frequencies);
  CHECK(newer.ropes.at(0).frequencies.at(1) == 0.125F);
}

TEST_CASE("a sliding window applies only where the config turns it on") {
  const std::string qwen = R"("model_type": "qwen2", "sliding_window": 8, "max_window_layers": 1)";
  CHECK(spec_with(qwen).windows == std::vector{0, 0, 0});
  CHECK(spec_with(qwen + R"(, "use_sliding_window": true)").windows == std::vector{0, 8, 8});
}

TEST_CASE("Mistral has a window unless it is null") {
  const std::string mistral = R"("model_type": "mistral", "num_key_value_heads": 2)";
  CHECK(spec_with(mistral).windows == std::vector{4096, 4096, 4096});
  CHECK(spec_with(mistral + R"(, "sliding_window": null)").windows == std::vector{0, 0, 0});
}

TEST_CASE("Gemma 2 has its caps unless they are null, and Gemma 3 only if they are set") {
  const model_spec second = spec_with(R"("model_type": "gemma2", "attn_logit_softcapping": null)");
  CHECK(second.score_cap == 0);
  CHECK(second.logit_cap == 30);
  const model_spec third = spec_with(R"("model_type": "gemma3_text", "attn_logit_softcapping": 9)");
  CHECK(third.score_cap == 9);
  CHECK(third.logit_cap == 0);
}

TEST_CASE("a wrapper's text model takes its own family's defaults, and nothing from the top") {
  const model_spec spec = spec_with(R"("model_type": "gemma3", "text_config": {
      "hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34,
      "rope_scaling": {"factor": 8.0, "rope_type": "linear"}, "sliding_window": 1024})");
  CHECK(std::vector{spec.layers, spec.heads, spec.kv_heads, spec.head_size} ==
        std::vector{34, 8, 4, 256});
  CHECK(spec.embedding_rows == 262'208);
  CHECK(spec.max_positions == 131'072);
  CHECK(std::ranges::count(spec.windows, 1024) == 29);
  CHECK(spec.tied_output);

  const scratch_folder folder;
  folder.write("config.json", R"({"text_config": {"eos_token_id": 2}})");
  CHECK(read_generation_config(folder.path()).eos_token_ids == std::vector<token_id>{2});
}

TEST_CASE("SmolVLM's text model has Llama's 32 heads unless it names others") {
  const model_spec spec = spec_with(R"("model_type": "smolvlm", "text_config": {
      "hidden_size": 2048, "head_dim": 64, "num_hidden_layers": 24})");
  CHECK(std::vector{spec.layers, spec.heads, spec.kv_heads} == std::vector{24, 32, 32});
}

TEST_CASE("YaRN lengthens the context, and LongRoPE's factors follow the served one") {
  CHECK(spec_with(R"("rope_scaling": {"type": "yarn", "factor": 4})").max_positions == 512);
  const std::string phi = R"("model_type": "phi3", "partial_rotary_factor": 0.125,
      "original_max_position_embeddings": 32,
      "rope_scaling": {"type": "su", "short_factor": [2], "long_factor": [8]})";
  CHECK(spec_with(phi).max_positions == 32);
  CHECK(spec_with(phi, 32).ropes.at(0).frequencies == std::vector{0.5F});
  CHECK(spec_with(phi, 33).ropes.at(0).frequencies == std::vector{0.125F});
  CHECK(spec_with(phi, 33).max_positions == 128);
  CHECK_THAT(refusal_of(phi + R"(, "partial_rotary_factor": 1)"),
             mentions("short_factor must list 8"));
  CHECK_THAT(refusal_of(phi + R"(, "partial_rotary_factor": 0.2)"), mentions("an even number"));
}

TEST_CASE("only Gemma's embedding scale is rounded to the served type") {
  const auto scale_of = [](const std::string& changes, number_type type) {
    model_spec spec = spec_with(changes);
    round_embedding_scale(spec, type);
    return spec.embedding_scale;
  };
  const std::string gemma = R"("model_type": "gemma3_text", "hidden_size": 3072)";
  CHECK(scale_of(gemma, number_type::bf16) == 55.5F);
  CHECK(scale_of(gemma, number_type::f32) == 55.425625F);
  CHECK(scale_of(R"("model_type": "granite", "embedding_multiplier": 1.1)", number_type::bf16) ==
        1.1F);
}

TEST_CASE("a setting that the forward pass lacks is refused by name") {
  CHECK_THAT(refusal_of(R"("model_type": "mamba")"), mentions("'mamba'") && mentions("qwen3"));
  CHECK_THAT(refusal_of(R"("rope_scaling": {"rope_type": "dynamic"})"), mentions("'dynamic'"));
  CHECK_THAT(refusal_of(R"("rope_scaling": {"rope_type": "yarn", "attn_factor": 2})"),
             mentions("rope_scaling.attn_factor"));
  CHECK_THAT(refusal_of(R"("model_type": "gpt_oss", "swiglu_limit": 9)"),
             mentions("swiglu_limit is 9"));
  CHECK_THAT(refusal_of(R"("model_type": "gpt_oss")"), mentions("rope_scaling is missing"));
  CHECK_THAT(refusal_of(R"("model_type": "gemma3")"), mentions("text_config is missing"));
  CHECK_THAT(refusal_of(R"("model_type": "mistral3", "text_config": {"model_type": "ministral3"})"),
             mentions("text_config.model_type is 'ministral3'"));
  for (const std::string key :
       {"attn_logit_softcapping", "final_logit_softcapping", "use_bidirectional_attention"}) {
    CHECK_THAT(refusal_of(R"("model_type": "gemma3_text", ")" + key + R"(": true)"), mentions(key));
  }
  CHECK_THAT(refusal_of(R"("model_type": "smollm3", "layer_types": ["mamba", "mamba", "mamba"])"),
             mentions("'mamba'"));
  CHECK_THAT(refusal_of(R"("partial_rotary_factor": 0.5)"), mentions("partial_rotary_factor"));
  CHECK_THAT(refusal_of(R"("hidden_act": "relu")"), mentions("'relu'"));
  CHECK_THAT(refusal_of(R"("head_dim": 600)"), mentions("head size is 600"));
}

TEST_CASE("a damaged setting is refused with the file and the key") {
  CHECK_THAT(refusal_of(R"("hidden_size": "64")"), mentions("config.json: hidden_size must be"));
  CHECK_THAT(refusal_of(R"("vocab_size": null)"), mentions("vocab_size is missing"));
  CHECK_THAT(refusal_of(R"("num_attention_heads": 0)"), mentions("num_attention_heads is 0"));
  CHECK_THAT(refusal_of(R"("num_key_value_heads": 3)"), mentions("does not divide"));
  CHECK_THAT(refusal_of(R"("rope_scaling": {"type": "linear"})"), mentions("rope_scaling.factor"));
}

TEST_CASE("generation_config.json adds end tokens and sets the sampling defaults") {
  const scratch_folder folder;
  folder.write("config.json", R"({"eos_token_id": 2})");
  CHECK(read_generation_config(folder.path()).eos_token_ids == std::vector<token_id>{2});
  folder.write("generation_config.json",
               R"({"eos_token_id": [5, 6], "top_k": 20, "repetition_penalty": 1.1,
                   "min_p": 0.05, "typical_p": 0.9, "num_beams": 1})");
  folder.write("tokenizer_config.json", R"({"eos_token": {"content": "<end>"}})");
  const generation_config generation = read_generation_config(folder.path());
  CHECK(generation.eos_token_ids == std::vector<token_id>{2, 5, 6});
  CHECK(generation.eos_token == "<end>");
  CHECK(generation.defaults.top_k == 20);
  CHECK(generation.defaults.repetition_penalty == 1.1F);
  CHECK(generation.defaults.min_p == 0.05F);
  CHECK(generation.unsupported == std::vector<std::string>{"typical_p"});
}

TEST_CASE("a sampling default out of its range is refused by name") {
  const std::string key = GENERATE("temperature", "top_p", "min_p", "repetition_penalty");
  const std::string value = GENERATE("-1", "1e9");
  const scratch_folder folder;
  folder.write("config.json", "{}");
  folder.write("generation_config.json", "{\"" + key + "\": " + value + "}");
  CHECK_THAT(error_of([&] { read_generation_config(folder.path()); }), mentions(key + " must be"));
}

TEST_CASE("routing that could not work is refused by name") {
  const std::string dots = R"("model_type": "dots1", "n_routed_experts": 8, "n_shared_experts": 1,
      "moe_intermediate_size": 16, "num_experts_per_tok": 3, )";
  CHECK(refusal_of(dots + R"("n_group": 4, "topk_group": 2)").empty());
  CHECK_THAT(refusal_of(dots + R"("routed_scaling_factor": 1e300)"), mentions("1e-6 to 1e6"));
  CHECK_THAT(refusal_of(dots + R"("n_group": 3)"), mentions("n_group must divide the 8 experts"));
  CHECK_THAT(refusal_of(dots + R"("n_group": 4, "topk_group": 1)"), mentions("topk_group"));
  CHECK_THAT(refusal_of(dots + R"("num_experts_per_tok": 9)"),
             mentions("num_experts_per_tok is 9"));
  CHECK_THAT(refusal_of(dots + R"("n_routed_experts": 1025)"), mentions("limit of 1024 experts"));
}
