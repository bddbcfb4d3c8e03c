#include "text/tokenizer/pre_tokenizer.hpp"

#include <span>
#include <string>

#include "base/error.hpp"
#include "text/tokenizer/byte_alphabet.hpp"

namespace troupe {
namespace {

/// Keeps the positions in a word within 32 bits.
constexpr std::size_t max_marked_bytes = 1 << 30;

bool joins(split_behavior behavior, bool left_is_delimiter, bool right_is_delimiter) {
  switch (behavior) {
    case split_behavior::merged_with_previous:
      return !left_is_delimiter && right_is_delimiter;
    case split_behavior::merged_with_next:
      return left_is_delimiter && !right_is_delimiter;
    case split_behavior::contiguous:
      return left_is_delimiter == right_is_delimiter;
    default:
      return false;
  }
}

/// Pieces may be empty.
template <class Sink>
void for_each_piece(const pre_tokenizer::split& step, std::string_view text, const Sink& sink) {
  const word_scanner scan = step.delimiter.scanner();
  if (scan != nullptr && step.behavior == split_behavior::isolated) {
    while (!text.empty()) {
      const std::size_t size = scan(text);
      sink(text.substr(0, size));
      text.remove_prefix(size);
    }
    return;
  }
  byte_range piece;
  bool ends_in_delimiter = false;
  const auto finish_piece = [&] {
    if (!(ends_in_delimiter && step.behavior == split_behavior::removed)) {
      sink(piece.of(text));
    }
    piece.begin = piece.end;
  };
  const auto extend_to = [&](std::size_t end, bool is_match) {
    const bool is_delimiter = is_match != step.invert;
    if (!joins(step.behavior, ends_in_delimiter, is_delimiter)) {
      finish_piece();
    }
    piece.end = end;
    ends_in_delimiter = is_delimiter;
  };

  std::optional<byte_range> match;
  while ((match = step.delimiter.find_next(text, match))) {
    if (match->begin > piece.end) {
      extend_to(match->begin, false);
    }
    extend_to(match->end, true);
  }
  if (piece.end < text.size()) {
    extend_to(text.size(), false);
  }
  finish_piece();
}

std::string with_marks(const pre_tokenizer::metaspace& step, std::string_view text,
                       bool begins_text) {
  auto marked = with_all_replaced(text, " ", step.mark);
  if (marked.size() > max_marked_bytes) {
    throw error("the tokenizer's Metaspace step makes this text longer than the limit of 1 GiB");
  }
  const bool prepends = step.prepends == prepend_scheme::always ||
                        (step.prepends == prepend_scheme::first && begins_text);
  return prepends && !marked.starts_with(step.mark) ? step.mark + marked : marked;
}

/// Depth first, so that no step has to store its pieces.
void run_steps(std::span<const pre_tokenizer::step> steps, std::string_view text, bool begins_text,
               const pre_tokenizer::word_sink& sink) {
  if (text.empty()) {
    return;
  }
  if (steps.empty()) {
    sink(text);
    return;
  }
  const auto pass_on = [&](std::string_view piece) {
    if (steps.size() == 1 && !piece.empty()) {
      sink(piece);  // Spares each word a call.
    } else {
      run_steps(steps.subspan(1), piece, false, sink);
    }
  };
  if (const auto* split = std::get_if<pre_tokenizer::split>(&steps.front())) {
    for_each_piece(*split, text, pass_on);
  } else if (std::holds_alternative<pre_tokenizer::to_byte_alphabet>(steps.front())) {
    pass_on(spell_bytes(text));
  } else if (const auto* metaspace = std::get_if<pre_tokenizer::metaspace>(&steps.front())) {
    pass_on(with_marks(*metaspace, text, begins_text));
  } else {
    pass_on(std::string(text.starts_with(' ') ? "" : " ").append(text));
  }
}

}  // namespace

void pre_tokenizer::for_each_word(std::string_view text, bool begins_text,
                                  const word_sink& sink) const {
  run_steps(std::span(steps).first(steps.size() - (spells_last() ? 1 : 0)), text, begins_text,
            sink);
}

}  // namespace troupe
