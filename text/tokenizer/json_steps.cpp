#include "text/tokenizer/json_steps.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "text/tokenizer/word_patterns.hpp"

namespace troupe {
namespace {

/// For each section, and for the pieces of a template. Published files have fewer than ten.
constexpr std::size_t max_steps = 64;

// The regexes that the tokenizers library has built in.
constexpr std::string_view words_or_symbols = R"([\w\u200C\u200D]+|[^\w\u200C\u200D\s]+)";
constexpr std::string_view punctuation = R"([!-/:-@\[-`{-~\p{P}])";
constexpr std::string_view unprintable = R"((?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\uFFFD])";
constexpr std::string_view ideograph =
    R"([\u3400-\u4DBF\u4E00-\u9FFF\uF900-\uFAFF\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F})"
    R"(\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}])";

/// The decoders that may follow each other. Only Replace may come twice.
constexpr std::array<std::string_view, 6> decoder_order{"Replace",      "Metaspace", "WordPiece",
                                                        "ByteFallback", "Fuse",      "Strip"};

const std::string& type_of(const setting& step) {
  return step.at("type").as_string();
}

[[noreturn]] void refuse(std::string_view section, const setting& step) {
  throw error(fmt::format("the {} {} is not supported", section, in_quotes(type_of(step))));
}

void collect_steps(const setting& step, std::string_view list_key,
                   std::vector<const setting*>& steps) {
  if (type_of(step) != "Sequence") {
    steps.push_back(&step);
    return;
  }
  for (const auto& inner : step.at(list_key).as_array()) {
    collect_steps(inner, list_key, steps);
  }
}

/// A section's steps in order, with every Sequence, whose list is at `list_key`, opened up.
std::vector<const setting*> steps_of(const setting& file, std::string_view section,
                                     std::string_view list_key) {
  std::vector<const setting*> steps;
  if (const auto* top = file.find(section)) {
    collect_steps(*top, list_key, steps);
  }
  if (steps.size() > max_steps) {
    throw error(fmt::format("the {} has more than the limit of {} steps", section, max_steps));
  }
  return steps;
}

pattern read_pattern(const setting& step) {
  const auto& source = step.at("pattern");
  if (const auto* text = source.find("String")) {
    return pattern::literal(text->as_string());
  }
  return pattern::regex(source.at("Regex").as_string());
}

normalizer::step read_normalizer_step(const setting& step) {
  const std::map<std::string_view, normalizer::step> without_settings{
      {"NFC", normal_form::nfc},
      {"NFD", normal_form::nfd},
      {"NFKC", normal_form::nfkc},
      {"NFKD", normal_form::nfkd},
      {"Lowercase", normalizer::lowercase{}},
      {"StripAccents", normalizer::strip_accents{}},
  };
  const auto& type = type_of(step);
  if (const auto known = without_settings.find(type); known != without_settings.end()) {
    return known->second;
  }
  if (type == "Strip") {
    return normalizer::strip{step.flag("strip_left", true), step.flag("strip_right", true)};
  }
  if (type == "Prepend") {
    return normalizer::prepend{step.at("prepend").as_string()};
  }
  if (type == "Replace") {
    return normalizer::replace{read_pattern(step), step.at("content").as_string()};
  }
  if (type == "Precompiled") {
    return character_map(step.at("precompiled_charsmap").as_string());
  }
  refuse("normalizer", step);
}

void add_bert_normalizer(const setting& step, std::vector<normalizer::step>& steps) {
  const auto replace = [&](std::string_view regex, const char* replacement) {
    steps.emplace_back(normalizer::replace{pattern::regex(regex), replacement});
  };
  if (step.flag("clean_text", true)) {
    replace(unprintable, "");
    replace(R"([^\S ])", " ");
  }
  if (step.flag("handle_chinese_chars", true)) {
    replace(fmt::format("(?={})", ideograph), " ");
    replace(fmt::format("(?<={})", ideograph), " ");
  }
  const bool lowercases = step.flag("lowercase", true);
  if (step.flag("strip_accents", lowercases)) {
    steps.emplace_back(normal_form::nfd);
    replace(R"(\p{Mn})", "");
  }
  if (lowercases) {
    steps.emplace_back(normalizer::lowercase{});
  }
}

split_behavior read_behavior(const setting& step) {
  const std::map<std::string_view, split_behavior> behaviors{
      {"Removed", split_behavior::removed},
      {"Isolated", split_behavior::isolated},
      {"MergedWithPrevious", split_behavior::merged_with_previous},
      {"MergedWithNext", split_behavior::merged_with_next},
      {"Contiguous", split_behavior::contiguous},
  };
  const auto* given = step.find("behavior");
  if (given == nullptr) {
    return split_behavior::isolated;
  }
  if (const auto known = behaviors.find(given->as_string()); known != behaviors.end()) {
    return known->second;
  }
  throw error(fmt::format("the split behavior {} is not supported", in_quotes(given->text)));
}

pre_tokenizer::split read_split(const setting& step) {
  const auto& type = type_of(step);
  if (type == "Split") {
    return {read_pattern(step), read_behavior(step), step.flag("invert", false)};
  }
  if (type == "Digits") {
    return {pattern::regex(step.flag("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)")};
  }
  if (type == "Punctuation") {
    return {pattern::regex(punctuation), read_behavior(step)};
  }
  if (type == "Whitespace") {
    return {pattern::regex(words_or_symbols), split_behavior::removed, true};
  }
  if (type == "WhitespaceSplit") {
    return {pattern::regex(R"(\s+)"), split_behavior::removed};
  }
  refuse("pre-tokenizer", step);
}

void add_byte_level(const setting& step, std::vector<pre_tokenizer::step>& steps) {
  if (step.flag("add_prefix_space", true)) {
    steps.emplace_back(pre_tokenizer::add_prefix_space{});
  }
  if (step.flag("use_regex", true)) {
    steps.emplace_back(pre_tokenizer::split{pattern::regex(byte_level_words)});
  }
  steps.emplace_back(pre_tokenizer::to_byte_alphabet{});
}

prepend_scheme read_prepend_scheme(const setting& step) {
  const std::map<std::string_view, prepend_scheme> schemes{{"always", prepend_scheme::always},
                                                           {"first", prepend_scheme::first},
                                                           {"never", prepend_scheme::never}};
  const auto* given = step.find("prepend_scheme");
  const auto known = schemes.find(given == nullptr ? "always" : given->as_string());
  if (known == schemes.end()) {
    throw error(fmt::format("the prepend scheme {} is not supported",
                            in_quotes(step.at("prepend_scheme").text)));
  }
  if (!step.flag("add_prefix_space", true) && known->second != prepend_scheme::never) {
    throw error("a Metaspace without 'add_prefix_space' needs the prepend scheme 'never'");
  }
  return known->second;
}

bool keeps_the_start(const normalizer::step& step) {
  return std::holds_alternative<normal_form>(step) ||
         std::holds_alternative<normalizer::lowercase>(step);
}

void add_metaspace(const setting& step, const normalizer& normalization,
                   std::vector<pre_tokenizer::step>& steps) {
  const auto& mark = step.at("replacement").as_character();
  const auto scheme = read_prepend_scheme(step);
  // The library asks where a piece stood in the original text, which Troupe does not track.
  if (scheme == prepend_scheme::first &&
      !(steps.empty() && std::ranges::all_of(normalization.steps, keeps_the_start))) {
    throw error(
        "the prepend scheme 'first' is not supported after steps other than normal forms and "
        "Lowercase");
  }
  steps.emplace_back(pre_tokenizer::metaspace{mark, scheme});
  if (step.flag("split", true)) {
    steps.emplace_back(
        pre_tokenizer::split{pattern::literal(mark), split_behavior::merged_with_next});
  }
}

void add_decoder_step(const setting& step, bool is_fused, token_decoder& result) {
  const auto& type = type_of(step);
  if (type == "Replace") {
    result.replacing.steps.push_back(read_normalizer_step(step));
  } else if (type == "Metaspace") {
    result.spaces = token_decoder::metaspace{step.at("replacement").as_character(),
                                             read_prepend_scheme(step) != prepend_scheme::never};
  } else if (type == "WordPiece") {
    result.words =
        token_decoder::word_pieces{step.at("prefix").as_string(), step.flag("cleanup", true)};
  } else if (type == "ByteFallback") {
    result.byte_fallback = true;
  } else if (type == "Strip") {
    if (!is_fused || step.at("stop").as_count() > 0) {
      throw error("the decoder 'Strip' is not supported with 'stop', or without Fuse before it");
    }
    result.stripping = {step.at("content").as_character(), step.at("start").as_count()};
  }
}

/// Most models never read a pair, so a template that will not do is refused only at its use.
std::vector<pair_piece> read_pair_template(const setting& step) try {
  std::vector<pair_piece> pieces;
  for (const auto& piece : step.at("pair").as_array()) {
    const auto* special = piece.find("SpecialToken");
    const setting& content = special != nullptr ? *special : piece.at("Sequence");
    const std::string& name = content.at("id").as_string();
    const int type = content.at("type_id").as_token_id();
    if (special == nullptr) {
      pieces.push_back({name == "A" ? pair_piece::first_text : pair_piece::second_text, type});
      continue;
    }
    for (const auto& id : step.at("special_tokens").at(name).at("ids").as_array()) {
      pieces.push_back({id.as_token_id(), type});
    }
    if (pieces.size() > max_steps) {
      return {};
    }
  }
  const auto holds = [&](token_id text) {
    return std::ranges::count(pieces, text, &pair_piece::token) == 1;
  };
  return holds(pair_piece::first_text) && holds(pair_piece::second_text)
             ? pieces
             : std::vector<pair_piece>();
} catch (const error&) {
  return {};
}

token_frame read_template(const setting& step) {
  token_frame frame{.pair = read_pair_template(step)};
  int texts = 0;
  for (const auto& piece : step.at("single").as_array()) {
    const auto* special = piece.find("SpecialToken");
    if (special == nullptr) {
      ++texts;
      continue;
    }
    const auto& entry = step.at("special_tokens").at(special->at("id").as_string());
    for (const auto& id : entry.at("ids").as_array()) {
      (texts == 0 ? frame.before : frame.after).push_back(id.as_token_id());
    }
    if (std::max(frame.before.size(), frame.after.size()) > max_steps) {
      throw error(fmt::format("the post-processor adds over the limit of {} tokens", max_steps));
    }
  }
  if (texts != 1) {
    throw error("a TemplateProcessing that does not hold the text exactly once is not supported");
  }
  return frame;
}

/// From a pair such as ["<s>", 0].
token_id read_named_id(const setting& pair) {
  if (pair.as_array().size() != 2) {
    throw error(fmt::format("expected a token and its id in {}", in_quotes(pair.name)));
  }
  return pair.children[1].as_token_id();
}

token_frame read_frame(const setting& step) {
  const auto& type = type_of(step);
  if (type == "TemplateProcessing") {
    return read_template(step);
  }
  if (type == "RobertaProcessing" || type == "BertProcessing") {
    const token_id opener = read_named_id(step.at("cls"));
    const token_id closer = read_named_id(step.at("sep"));
    const int second = type == "BertProcessing" ? 1 : 0;
    token_frame frame{{opener}, {closer}, {{opener}, {pair_piece::first_text}, {closer}}};
    if (type == "RobertaProcessing") {
      frame.pair.push_back({closer});
    }
    frame.pair.insert(frame.pair.end(), {{pair_piece::second_text, second}, {closer, second}});
    return frame;
  }
  refuse("post-processor", step);
}

}  // namespace

normalizer read_normalizer(const setting& file) {
  normalizer result;
  for (const auto* step : steps_of(file, "normalizer", "normalizers")) {
    if (type_of(*step) == "BertNormalizer") {
      add_bert_normalizer(*step, result.steps);
    } else {
      result.steps.push_back(read_normalizer_step(*step));
    }
  }
  return result;
}

pre_tokenizer read_pre_tokenizer(const setting& file, const normalizer& normalization,
                                 const token_decoder& decoding) {
  pre_tokenizer result;
  int byte_level_steps = 0;
  for (const auto* step : steps_of(file, "pre_tokenizer", "pretokenizers")) {
    if (type_of(*step) == "ByteLevel") {
      ++byte_level_steps;
      add_byte_level(*step, result.steps);
    } else if (type_of(*step) == "Metaspace") {
      add_metaspace(*step, normalization, result.steps);
    } else if (type_of(*step) == "BertPreTokenizer") {
      result.steps.emplace_back(
          pre_tokenizer::split{pattern::regex(R"(\s+)"), split_behavior::removed});
      result.steps.emplace_back(pre_tokenizer::split{pattern::regex(punctuation)});
    } else {
      result.steps.emplace_back(read_split(*step));
    }
  }
  if (byte_level_steps != (decoding.is_byte_level ? 1 : 0)) {
    throw error(
        "ByteLevel is not supported unless the pre-tokenizer and the decoder have it once each");
  }
  return result;
}

token_frame read_post_processor(const setting& file) {
  auto steps = steps_of(file, "post_processor", "processors");
  // ByteLevel only adjusts offsets, which Troupe does not report.
  std::erase_if(steps, [](const setting* step) { return type_of(*step) == "ByteLevel"; });
  if (steps.size() > 1) {
    throw error("more than one post-processor that adds tokens is not supported");
  }
  return steps.empty() ? token_frame{} : read_frame(*steps.front());
}

token_decoder read_decoder(const setting& file) {
  const auto steps = steps_of(file, "decoder", "decoders");
  if (steps.empty()) {
    throw error("a file without a decoder, such as ByteLevel or Metaspace, is not supported");
  }
  if (steps.size() == 1 && type_of(*steps.front()) == "ByteLevel") {
    return {.is_byte_level = true};
  }
  token_decoder result;
  std::string_view previous = decoder_order.front();
  for (const auto* step : steps) {
    const auto& type = type_of(*step);
    const auto* place = std::ranges::find(decoder_order, type);
    if (type == "ByteLevel") {
      throw error("the decoder 'ByteLevel' is not supported beside others");
    }
    if (place == decoder_order.end()) {
      refuse("decoder", *step);
    }
    if (place < std::ranges::find(decoder_order, previous) ||
        (type == previous && type != "Replace")) {
      throw error(fmt::format("the decoder '{}' is not supported after '{}'", type, previous));
    }
    add_decoder_step(*step, previous == "Fuse", result);
    previous = type;
  }
  return result;
}

}  // namespace troupe
