#pragma once

#include <string>
#include <string_view>

// Unicode's tables as the tokenizers library applies them. All text here is valid UTF-8.

namespace troupe {

enum class normal_form { nfc, nfd, nfkc, nfkd };

std::string to_normal_form(std::string_view text, normal_form form);

/// Character by character, with no regard to context: a final sigma is like any other.
std::string to_lowercase(std::string_view text);

std::string without_combining_marks(std::string_view text);

/// Both remove what has Unicode's White_Space property.
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

/// The extended grapheme cluster at the start of `text`, which must not be empty.
std::string_view first_grapheme(std::string_view text);

/// `\w` as Unicode defines it.
bool is_word_character(char32_t code);

/// As `\p{L}`, `\p{N}` and `\s` tell them apart.
enum class character_kind : unsigned char { unknown, letter, number, space, other };

character_kind kind_of(char32_t code);

}  // namespace troupe
