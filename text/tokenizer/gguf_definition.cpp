#include "text/tokenizer/gguf_definition.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "text/tokenizer/word_patterns.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

enum class token_kind { normal = 1, unknown, control, user_defined, unused, byte };

constexpr const char* space_mark = "\u2581";

/// GGUF has only a name for what tokenizer.json spells out before its byte-level BPE.
struct named_splitting {
  std::string_view name;
  std::string_view words;
  bool isolates_digits = false;
  bool composes = false;  ///< NFC.
  bool ignores_merges = false;
  bool adds_bos = false;  ///< Unless the file says.
};

constexpr auto splittings = std::to_array<named_splitting>({
    {.name = "gpt-2", .words = byte_level_words},
    {.name = "smollm", .words = byte_level_words, .isolates_digits = true},
    {.name = "refact", .words = byte_level_words, .isolates_digits = true},
    {.name = "starcoder", .words = byte_level_words, .isolates_digits = true},
    {.name = "llama-bpe", .words = llama3_words, .ignores_merges = true, .adds_bos = true},
    {.name = "llama3", .words = llama3_words, .ignores_merges = true, .adds_bos = true},
    {.name = "smaug-bpe", .words = llama3_words},
    {.name = "dbrx", .words = llama3_words},
    {.name = "qwen2", .words = qwen2_words, .composes = true},
    {.name = "deepseek-r1-qwen", .words = qwen2_words, .composes = true},
    {.name = "tekken", .words = tekken_words, .ignores_merges = true, .adds_bos = true},
    {.name = "gpt-4o", .words = gpt4o_words},
});

const named_splitting& find_splitting(const std::string& name) {
  std::string known;
  for (const named_splitting& entry : splittings) {
    if (entry.name == name) {
      return entry;
    }
    known += fmt::format("{}{}", known.empty() ? "" : ", ", entry.name);
  }
  throw error(fmt::format("tokenizer.ggml.pre is {}, but only these are supported: {}",
                          name.empty() ? "missing" : in_quotes(name), known));
}

void check_lists(const gguf_tokenizer_keys& keys) {
  if (keys.tokens.size() > max_token_id) {
    throw error(fmt::format("tokenizer.ggml.tokens passes the limit of {} tokens", max_token_id));
  }
  const auto is_kind = [](double type) { return type >= 1 && type <= 6; };
  if (!keys.token_types.empty() && (keys.token_types.size() != keys.tokens.size() ||
                                    !std::ranges::all_of(keys.token_types, is_kind))) {
    throw error("tokenizer.ggml.token_type must have a type from 1 to 6 for each token");
  }
}

token_kind kind_of(const gguf_tokenizer_keys& keys, token_id id) {
  return keys.token_types.empty() ? token_kind::normal
                                  : static_cast<token_kind>(static_cast<int>(keys.token_types[id]));
}

vocabulary read_vocabulary(const gguf_tokenizer_keys& keys) {
  string_list spellings;
  std::vector<token_id> ids;
  for (token_id id = 0; id < std::ssize(keys.tokens); ++id) {
    const std::string& text = keys.tokens[id];
    if (!is_valid_utf8(text)) {
      throw error(fmt::format("token {} is not valid UTF-8", id));
    }
    // The converter makes up such tokens for the rows that pad the embedding.
    const bool is_padding = text.starts_with("[PAD") && kind_of(keys, id) != token_kind::normal &&
                            text == fmt::format("[PAD{}]", id);
    if (!text.empty() && !is_padding) {
      spellings.push_back(text);
      ids.push_back(id);
    }
  }
  return {std::move(spellings), std::move(ids)};
}

std::vector<added_token> read_added_tokens(const gguf_tokenizer_keys& keys,
                                           const vocabulary& tokens) {
  const bool strips = keys.is_phi3 && keys.model == "llama";
  std::vector<added_token> added;
  for (token_id id = 0; id < tokens.id_limit(); ++id) {
    const token_kind kind = kind_of(keys, id);
    const std::string_view text = tokens.spelling_of(id);
    const bool is_special = kind == token_kind::control || kind == token_kind::unknown;
    if (!text.empty() && (is_special || kind == token_kind::user_defined)) {
      added.push_back(
          {.content = std::string(text),
           .id = id,
           .special = is_special,
           .rstrip = strips && text != "<unk>" && text != "<s>" && text != "<|endoftext|>"});
    }
  }
  return added;
}

token_frame read_frame(const gguf_tokenizer_keys& keys, bool usually_adds_bos) {
  const auto added = [](bool is_added, std::optional<token_id> id, std::string_view role) {
    if (is_added && !id) {
      throw error(fmt::format("tokenizer.ggml.{}_token_id is missing", role));
    }
    return is_added ? std::vector{*id} : std::vector<token_id>();
  };
  return {added(keys.add_bos.value_or(usually_adds_bos), keys.bos, "bos"),
          added(keys.add_eos, keys.eos, "eos")};
}

string_list read_merge_halves(std::span<const std::string> merges) {
  if (merges.empty()) {
    throw error("tokenizer.ggml.merges is missing");
  }
  string_list halves;
  for (const std::string_view merge : merges) {
    const std::size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) {
      throw error(fmt::format("the merge {} is not two tokens", in_quotes(merge)));
    }
    halves.push_back(merge.substr(0, space));
    halves.push_back(merge.substr(space + 1));
  }
  return halves;
}

tokenizer_definition define_byte_level(const gguf_tokenizer_keys& keys) {
  const named_splitting& rule = find_splitting(keys.pre);
  if (keys.add_space_prefix == true) {
    throw error("tokenizer.ggml.add_space_prefix is not supported in a 'gpt2' tokenizer");
  }
  vocabulary tokens = read_vocabulary(keys);
  auto added_tokens = read_added_tokens(keys, tokens);
  tokenizer_definition result{.added_tokens = std::move(added_tokens),
                              .model = bpe_model(std::move(tokens), read_merge_halves(keys.merges),
                                                 {.ignore_merges = rule.ignores_merges}),
                              .frame = read_frame(keys, rule.adds_bos),
                              .decoding = {.is_byte_level = true}};
  if (rule.composes) {
    result.normalization.steps.emplace_back(normal_form::nfc);
  }
  if (rule.isolates_digits) {
    result.splitting.steps.emplace_back(pre_tokenizer::split{pattern::regex(R"(\p{N})")});
  }
  result.splitting.steps.emplace_back(pre_tokenizer::split{pattern::regex(rule.words)});
  result.splitting.steps.emplace_back(pre_tokenizer::to_byte_alphabet{});
  return result;
}

/// SentencePiece joins any two neighbours that spell a token, the best score first.
merge_table merges_by_score(const gguf_tokenizer_keys& keys, const vocabulary& tokens) {
  const auto is_number = [](double score) { return !std::isnan(score); };
  if (keys.scores.size() != keys.tokens.size() || !std::ranges::all_of(keys.scores, is_number)) {
    throw error("tokenizer.ggml.scores must have a number for each token");
  }
  longest_sought_bytes(tokens);  // Every way to cut a token is tried.
  std::vector<double> best_first(keys.scores.begin(), keys.scores.end());
  std::ranges::sort(best_first, std::greater{});
  std::vector<merge_table::merge> merges;
  for (token_id id = 0; id < tokens.id_limit(); ++id) {
    if (kind_of(keys, id) != token_kind::normal) {
      continue;
    }
    const auto rank = static_cast<std::uint32_t>(
        std::ranges::lower_bound(best_first, keys.scores[id], std::greater{}) - best_first.begin());
    const std::string_view text = tokens.spelling_of(id);
    for (std::size_t cut = 0; cut < text.size();) {
      cut += first_character(text.substr(cut)).size_bytes;
      const auto right = tokens.find(text.substr(cut));
      if (const auto left = right ? tokens.find(text.substr(0, cut)) : std::nullopt) {
        merges.push_back({*left, *right, id, rank});
      }
    }
  }
  return merge_table(std::move(merges));
}

tokenizer_definition define_sentencepiece(const gguf_tokenizer_keys& keys) {
  vocabulary tokens = read_vocabulary(keys);
  auto added_tokens = read_added_tokens(keys, tokens);
  merge_table merges = merges_by_score(keys, tokens);
  bpe_options options{.byte_fallback = true, .fuse_unknown = true};
  for (const added_token& token : added_tokens) {
    if (!options.unknown && kind_of(keys, token.id) == token_kind::unknown) {
      options.unknown = token.id;
    }
  }
  tokenizer_definition result{.added_tokens = std::move(added_tokens),
                              .model = bpe_model(std::move(tokens), std::move(merges), options),
                              .frame = read_frame(keys, true),
                              .decoding = {.byte_fallback = true}};
  if (keys.add_space_prefix.value_or(true)) {
    result.normalization.steps.emplace_back(normalizer::prepend{space_mark});
    result.decoding.stripping = {" ", 1};
  }
  result.normalization.steps.emplace_back(normalizer::replace{pattern::literal(" "), space_mark});
  result.decoding.replacing.steps.emplace_back(
      normalizer::replace{pattern::literal(space_mark), " "});
  return result;
}

}  // namespace

tokenizer_definition define_gguf_tokenizer(const gguf_tokenizer_keys& keys) {
  if (keys.model != "gpt2" && keys.model != "llama") {
    throw error(fmt::format("tokenizer.ggml.model is {}, but only gpt2 and llama are supported",
                            in_quotes(keys.model)));
  }
  check_lists(keys);
  return keys.model == "gpt2" ? define_byte_level(keys) : define_sentencepiece(keys);
}

}  // namespace troupe
