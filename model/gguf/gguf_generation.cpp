#include "model/gguf/gguf_generation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace troupe {
namespace {

/// The converter keeps only one of a model's end tokens, so the others are known by their text.
constexpr auto usual_end_tokens = std::to_array<std::string_view>(
    {"<|endoftext|>", "<|end_of_text|>", "<eos>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>",
     "<end_of_turn>", "<|end|>", "<|return|>", "<|call|>"});

std::vector<token_id> find_end_tokens(const gguf_file& file) {
  std::vector<token_id> ids;
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const auto id = gguf_token_for(file, role)) {
      ids.push_back(*id);
    }
  }
  const auto tokens = file.texts("tokenizer.ggml.tokens");
  // In gpt-oss, <|end|> closes only one of the messages of an answer.
  const bool has_return = std::ranges::find(tokens, std::string_view("<|return|>")) != tokens.end();
  for (token_id id = 0; id < std::ssize(tokens); ++id) {
    const std::string_view text = tokens[id];
    if (text.starts_with('<') && std::ranges::count(usual_end_tokens, text) > 0 &&
        !(has_return && text == "<|end|>")) {
      ids.push_back(id);
    }
  }
  return ids;
}

}  // namespace

generation_config read_gguf_generation(const gguf_file& file) {
  const config& metadata = file.metadata();
  generation_config result{
      .eos_token_ids = find_end_tokens(file),
      .defaults = read_sampling_defaults(
          metadata, {"general.sampling.temp", "general.sampling.top_p", "general.sampling.top_k",
                     "general.sampling.min_p", "general.sampling.penalty_repeat"})};
  for (const char* key : {"general.sampling.xtc_probability", "general.sampling.mirostat"}) {
    if (metadata.number(key, 0) != 0) {
      result.unsupported.emplace_back(key);
    }
  }
  if (constexpr const char* key = "tokenizer.ggml.suppress_tokens"; !file.numbers(key).empty()) {
    result.unsupported.emplace_back(key);
  }
  return result;
}

std::optional<token_id> gguf_token_for(const gguf_file& file, std::string_view role) {
  const std::string key = fmt::format("tokenizer.ggml.{}_token_id", role);
  const double number = file.metadata().number(key, -1);
  // Some writers say "none" with -1, in an unsigned type.
  if (number == -1 || number == UINT32_MAX) {
    return std::nullopt;
  }
  const token_id id = file.metadata().integer(key);
  if (const auto count = std::ssize(file.texts("tokenizer.ggml.tokens")); id < 0 || id >= count) {
    throw file.metadata().fault(key, fmt::format("is {}, but there are {} tokens", id, count));
  }
  return id;
}

}  // namespace troupe
