#include "text/tokenizer/token_decoder.hpp"

#include <array>
#include <utility>

#include "text/tokenizer/byte_alphabet.hpp"
#include "text/tokenizer/byte_tokens.hpp"
#include "text/tokenizer/pattern.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 11> cleanups{{
    {" .", "."},
    {" ?", "?"},
    {" !", "!"},
    {" ,", ","},
    {" ' ", "'"},
    {" n't", "n't"},
    {" 'm", "'m"},
    {" do not", " don't"},
    {" 's", "'s"},
    {" 've", "'ve"},
    {" 're", "'re"},
}};

std::string as_word_piece(const token_decoder::word_pieces& step, std::string text, bool is_first) {
  if (!is_first) {
    text = text.starts_with(step.prefix) ? text.substr(step.prefix.size()) : " " + text;
  }
  if (step.cleans_up) {
    for (const auto& [loose, tight] : cleanups) {
      text = with_all_replaced(text, loose, tight);
    }
  }
  return text;
}

/// The steps before byte fallback.
std::string rewrite(const token_decoder& steps, std::string_view spelling, bool is_first) {
  auto text = steps.replacing.apply(spelling);
  if (const auto& spaces = steps.spaces) {
    text = with_all_replaced(text, spaces->mark, is_first && spaces->drops_first ? "" : " ");
  }
  return steps.words ? as_word_piece(*steps.words, std::move(text), is_first) : text;
}

/// As in the tokenizers library, one bad byte spoils its whole run.
void append_byte_run(std::string& text, std::string_view run) {
  if (is_valid_utf8(run)) {
    text += run;
    return;
  }
  for (std::size_t i = 0; i < run.size(); ++i) {
    append_utf8(text, replacement_character);
  }
}

}  // namespace

std::string token_decoder::bytes_of(std::string_view spelling) const {
  if (is_byte_level || spelling.empty()) {
    return bytes_spelled_by(spelling);
  }
  const auto text = rewrite(*this, spelling, false);
  const auto byte = byte_fallback ? byte_of_token(text) : std::nullopt;
  return byte ? std::string(1, *byte) : text;
}

std::string token_decoder::join(std::span<const std::string_view> spellings) const {
  std::string text;
  std::string byte_run;
  bool is_first = true;
  for (const auto spelling : spellings) {
    const auto piece = rewrite(*this, spelling, std::exchange(is_first, false));
    if (const auto byte = byte_fallback ? byte_of_token(piece) : std::nullopt) {
      byte_run += *byte;
    } else {
      append_byte_run(text, std::exchange(byte_run, {}));
      text += piece;
    }
  }
  append_byte_run(text, byte_run);

  std::string_view rest = text;
  for (std::size_t i = 0; i < stripping.most && rest.starts_with(stripping.character); ++i) {
    rest.remove_prefix(stripping.character.size());
  }
  return std::string(rest);
}

}  // namespace troupe
