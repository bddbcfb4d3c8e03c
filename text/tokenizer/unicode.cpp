#include "text/tokenizer/unicode.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/assert.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

using code_point = utf8proc_int32_t;

template <class Visit>
void for_each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const auto character = first_character(text);
    visit(static_cast<code_point>(character.code));
    text.remove_prefix(character.size_bytes);
  }
}

bool has_category(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const auto category = utf8proc_category(static_cast<code_point>(code));
  return category >= first && category <= last;
}

bool is_white_space(char32_t code) {
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         has_category(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

int combining_class(code_point code) {
  return utf8proc_get_property(code)->combining_class;
}

std::vector<code_point> decompose(std::string_view text, bool compatibility) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0));
  std::vector<code_point> codes;
  codes.reserve(text.size());
  std::array<code_point, 18> parts{};  // U+FDFA has the longest decomposition.
  for_each_character(text, [&](code_point code) {
    const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), options, nullptr);
    TROUPE_ASSERT(count >= 0 && count <= std::ssize(parts));
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  });
  return codes;
}

/// utf8proc's own ordering takes quadratic time on a long run of marks.
void order_marks(std::vector<code_point>& codes) {
  for (auto run = codes.begin(); run != codes.end();) {
    run = std::find_if(run, codes.end(), combining_class);
    const auto run_end = std::find_if_not(run, codes.end(), combining_class);
    if (run_end - run > 1) {
      std::ranges::stable_sort(run, run_end, {}, combining_class);
    }
    run = run_end;
  }
}

void compose(std::vector<code_point>& codes) {
  // utf8proc 2.8 swallows this vowel after a Hangul syllable. It composes with nothing, so the
  // text can be cut before it.
  constexpr code_point hangul_o_yae = 0x11A7;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  std::size_t kept = 0;
  for (auto part = codes.begin(); part != codes.end();) {
    const auto part_end = std::find(part + 1, codes.end(), hangul_o_yae);
    const auto count = utf8proc_normalize_utf32(&*part, part_end - part, options);
    std::for_each_n(part, count, [&](code_point code) { codes[kept++] = code; });
    part = part_end;
  }
  codes.resize(kept);
}

}  // namespace

std::string to_normal_form(std::string_view text, normal_form form) {
  if (is_ascii(text)) {
    return std::string(text);
  }
  auto codes = decompose(text, form == normal_form::nfkc || form == normal_form::nfkd);
  order_marks(codes);
  if (form == normal_form::nfc || form == normal_form::nfkc) {
    compose(codes);
  }
  std::string result;
  result.reserve(text.size());
  for (const auto code : codes) {
    append_utf8(result, code);
  }
  return result;
}

std::string to_lowercase(std::string_view text) {
  std::string result;
  for_each_character(text, [&](code_point code) {
    append_utf8(result, utf8proc_tolower(code));
    // The one letter whose lowercase is two characters: "İ" keeps its dot.
    if (code == 0x130) {
      append_utf8(result, 0x307);
    }
  });
  return result;
}

std::string without_combining_marks(std::string_view text) {
  std::string result;
  for_each_character(text, [&](code_point code) {
    if (!has_category(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME)) {
      append_utf8(result, code);
    }
  });
  return result;
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && is_white_space(first_character(text).code)) {
    text.remove_prefix(first_character(text).size_bytes);
  }
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty() && is_white_space(last_character(text).code)) {
    text.remove_suffix(last_character(text).size_bytes);
  }
  return text;
}

std::string_view first_grapheme(std::string_view text) {
  auto last = first_character(text);
  auto size_bytes = last.size_bytes;
  utf8proc_int32_t state = 0;
  while (size_bytes < text.size()) {
    const auto next = first_character(text.substr(size_bytes));
    if (utf8proc_grapheme_break_stateful(static_cast<code_point>(last.code),
                                         static_cast<code_point>(next.code), &state)) {
      break;
    }
    size_bytes += next.size_bytes;
    last = next;
  }
  return text.substr(0, size_bytes);
}

bool is_word_character(char32_t code) {
  const auto within = [code](char32_t first, char32_t last) {
    return code >= first && code <= last;
  };
  const bool is_enclosed_letter = within(0x24B6, 0x24E9) || within(0x1F130, 0x1F149) ||
                                  within(0x1F150, 0x1F169) || within(0x1F170, 0x1F189);
  const bool is_joiner = within(0x200C, 0x200D);
  // From Lu to Nl lie the letters, the marks, the decimal digits and the letter-like numbers.
  return has_category(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         has_category(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PC) || is_enclosed_letter ||
         is_joiner;
}

character_kind kind_of(char32_t code) {
  if (has_category(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO)) {
    return character_kind::letter;
  }
  if (has_category(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO)) {
    return character_kind::number;
  }
  return is_white_space(code) ? character_kind::space : character_kind::other;
}

}  // namespace troupe
