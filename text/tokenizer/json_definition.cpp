#include "text/tokenizer/json_definition.hpp"

#include <fmt/core.h>

#include <unordered_map>
#include <utility>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "text/tokenizer/byte_alphabet.hpp"
#include "text/tokenizer/json_scan.hpp"
#include "text/tokenizer/json_steps.hpp"

namespace troupe {
namespace {

/// Old files, GPT-2's among them, leave the type out.
std::string model_type(const setting& model) {
  if (const auto* type = model.find("type")) {
    return type->as_string();
  }
  if (model.find("merges") != nullptr) {
    return "BPE";
  }
  return model.at("vocab").type == setting::kind::array ? "Unigram" : "WordPiece";
}

void check_model(const setting& model) {
  const auto type = model_type(model);
  if (type == "WordPiece" || type == "Unigram") {
    return;
  }
  if (type != "BPE") {
    throw error(fmt::format("the model type {} is not supported", in_quotes(type)));
  }
  for (const auto* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (const auto* affix = model.find(key); affix != nullptr && !affix->as_string().empty()) {
      throw error(fmt::format("BPE with \"{}\" is not supported", key));
    }
  }
  if (const auto* dropout = model.find("dropout"); dropout != nullptr && dropout->as_number() > 0) {
    throw error("BPE with \"dropout\" is not supported");
  }
  // The scan has taken the entries, but only from an array.
  model.at("merges").as_array();
}

bool has_every_byte(const vocabulary& tokens) {
  for (int byte = 0; byte < 256; ++byte) {
    if (!tokens.find(spell_bytes(std::string(1, static_cast<char>(byte))))) {
      return false;
    }
  }
  return true;
}

token_id read_unknown(const setting& model, const vocabulary& tokens) {
  const auto& spelling = model.at("unk_token").as_string();
  if (const auto token = tokens.find(spelling)) {
    return *token;
  }
  throw error(fmt::format("the unknown token {} is not in the vocabulary", in_quotes(spelling)));
}

bpe_options read_bpe_options(const setting& model, const vocabulary& tokens, bool is_byte_level) {
  bpe_options options{.ignore_merges = model.flag("ignore_merges", false),
                      .byte_fallback = model.flag("byte_fallback", false),
                      .fuse_unknown = model.flag("fuse_unk", false)};
  if (const auto* unknown = model.find("unk_token")) {
    // Published files name one that does not exist, where no text can ever need it.
    options.unknown = is_byte_level && has_every_byte(tokens) ? tokens.find(unknown->as_string())
                                                              : read_unknown(model, tokens);
  }
  return options;
}

word_model read_model(tokenizer_document& document, vocabulary tokens, bool is_byte_level) {
  const setting& model = document.settings.at("model");
  const auto type = model_type(model);
  if (type == "Unigram") {
    return unigram_model(std::move(tokens), std::move(document.scores),
                         {model.at("unk_id").as_token_id(), model.flag("byte_fallback", false)});
  }
  if (type == "WordPiece") {
    word_piece_options options{read_unknown(model, tokens),
                               model.at("continuing_subword_prefix").as_string(),
                               model.at("max_input_chars_per_word").as_count()};
    return word_piece_model(std::move(tokens), std::move(options));
  }
  const auto options = read_bpe_options(model, tokens, is_byte_level);
  return bpe_model(std::move(tokens), document.merge_halves, options);
}

added_token read_added_token(const setting& entry) {
  const bool special = entry.flag("special", false);
  return {.content = entry.at("content").as_string(),
          .special = special,
          .normalized = entry.flag("normalized", !special),
          .single_word = entry.flag("single_word", false),
          .lstrip = entry.flag("lstrip", false),
          .rstrip = entry.flag("rstrip", false)};
}

/// The tokenizers library disregards the ids in this list. A token keeps the id that the model has
/// for it, and the others are numbered on from the model's count.
std::vector<added_token> read_added_tokens(const setting& file, const vocabulary& tokens) {
  std::vector<added_token> added;
  const auto* list = file.find("added_tokens");
  if (list == nullptr) {
    return added;
  }
  std::unordered_map<std::string, std::size_t> places;
  token_id next_id = tokens.count();
  for (const auto& entry : list->as_array()) {
    auto token = read_added_token(entry);
    if (token.content.empty()) {
      continue;
    }
    if (const auto [place, is_new] = places.emplace(token.content, added.size()); !is_new) {
      token.id = added[place->second].id;
      added[place->second] = std::move(token);
      continue;
    }
    const auto known = tokens.find(token.content);
    token.id = known ? *known : next_id++;
    added.push_back(std::move(token));
  }
  return added;
}

}  // namespace

tokenizer_definition read_tokenizer_json(std::string_view text) {
  auto document = scan_tokenizer_json(text);
  const setting& file = document.settings;
  // These two tell the kind of tokenizer, which is the most useful reason to give for a refusal.
  check_model(file.at("model"));
  auto decoding = read_decoder(file);

  vocabulary tokens(std::move(document.spellings), std::move(document.ids));
  auto added_tokens = read_added_tokens(file, tokens);
  auto normalization = read_normalizer(file);
  auto splitting = read_pre_tokenizer(file, normalization, decoding);
  auto model = read_model(document, std::move(tokens), decoding.is_byte_level);
  return {.added_tokens = std::move(added_tokens),
          .normalization = std::move(normalization),
          .splitting = std::move(splitting),
          .model = std::move(model),
          .frame = read_post_processor(file),
          .decoding = std::move(decoding)};
}

}  // namespace troupe
