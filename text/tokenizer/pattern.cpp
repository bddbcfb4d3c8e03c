#include "text/tokenizer/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/core.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "base/assert.hpp"
#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "text/tokenizer/regex_dialect.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_source_bytes = 64 << 10;

/// A repeated group saves a few words for each turn; a repeated class, as in every common
/// tokenizer, saves none.
constexpr std::size_t max_backtracking_bytes = 256 << 20;

/// Enough to go back over the whole text many times, and far too little for exponential search.
std::uint32_t max_backtracking_steps(std::size_t text_bytes) {
  return std::min<std::size_t>(10'000'000 + 16 * text_bytes,
                               std::numeric_limits<std::uint32_t>::max());
}

template <class Object>
using pcre2_owner = std::unique_ptr<Object, void (*)(Object*)>;

/// What a search writes to. Each thread has one, so that a search allocates nothing.
struct search_state {
  search_state() {
    TROUPE_ASSERT(result && context);
    pcre2_set_heap_limit(context.get(), max_backtracking_bytes >> 10);
  }

  pcre2_owner<pcre2_match_data> result{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  pcre2_owner<pcre2_match_context> context{pcre2_match_context_create(nullptr),
                                           pcre2_match_context_free};
};

PCRE2_SPTR code_units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

std::string describe(int status) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(status, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

struct pattern::program {
  pcre2_owner<pcre2_code> code;
};

pattern pattern::regex(std::string_view source) {
  pattern made(oniguruma_to_pcre2(source.substr(0, max_source_bytes)), false, source);
  made.scanner_ = scanner_for(source);
  made.is_one_number_ = source == R"(\p{N})";
  return made;
}

pattern pattern::literal(std::string_view text) {
  return {text, true, text};
}

pattern::pattern(std::string_view pcre2_source, bool is_literal, std::string_view shown_as) {
  if (shown_as.size() > max_source_bytes) {
    throw error(fmt::format("a pattern is longer than the limit of {} bytes", max_source_bytes));
  }
  // In Oniguruma, ^ and $ always match at line breaks.
  const auto options = PCRE2_UTF | (is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE);
  int status = 0;
  PCRE2_SIZE offset = 0;
  pcre2_owner<pcre2_code> code{pcre2_compile(code_units(pcre2_source), pcre2_source.size(), options,
                                             &status, &offset, nullptr),
                               pcre2_code_free};
  if (!code) {
    throw error(
        fmt::format("the regex {} cannot be used: {}", in_quotes(shown_as), describe(status)));
  }
  // Where the system forbids generated code this fails, and the interpreter does the work.
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  program_ = std::make_shared<const program>(program{std::move(code)});
}

std::optional<byte_range> pattern::find_next(std::string_view text,
                                             const std::optional<byte_range>& previous) const {
  const auto offset = previous ? previous->end : 0;
  const auto match = find_from(text, offset);
  if (!previous || !match || match->end > offset) {
    return match;
  }
  if (offset == text.size()) {
    return std::nullopt;
  }
  return find_from(text, offset + first_character(text.substr(offset)).size_bytes);
}

std::optional<byte_range> pattern::find_from(std::string_view text, std::size_t offset) const {
  if (is_one_number_) {
    const std::size_t at = offset + find_number(text.substr(offset));
    if (at == text.size()) {
      return std::nullopt;
    }
    return byte_range{at, at + first_character(text.substr(at)).size_bytes};
  }
  thread_local const search_state state;
  pcre2_set_match_limit(state.context.get(), max_backtracking_steps(text.size()));
  const auto search = [&] {
    // The check for UTF-8 would read the rest of the text again for every match.
    return pcre2_match(program_->code.get(), code_units(text), text.size(), offset,
                       PCRE2_NO_UTF_CHECK, state.result.get(), state.context.get());
  };
  int status = search();
  if (status == PCRE2_ERROR_JIT_STACKLIMIT) {
    const pcre2_owner<pcre2_jit_stack> stack{
        pcre2_jit_stack_create(1 << 20, max_backtracking_bytes, nullptr), pcre2_jit_stack_free};
    pcre2_jit_stack_assign(state.context.get(), nullptr, stack.get());
    status = search();
    pcre2_jit_stack_assign(state.context.get(), nullptr, nullptr);
  }
  if (status == PCRE2_ERROR_NOMATCH) {
    return std::nullopt;
  }
  if (status < 0) {
    throw error(
        fmt::format("the tokenizer's regex gave up on this text ({}); break up its long runs",
                    describe(status)));
  }
  const auto* bounds = pcre2_get_ovector_pointer(state.result.get());
  return byte_range{bounds[0], bounds[1]};
}

std::string with_all_replaced(std::string_view text, std::string_view target,
                              std::string_view replacement) {
  std::string result;
  for (auto found = text.find(target); found != std::string_view::npos; found = text.find(target)) {
    result.append(text, 0, found).append(replacement);
    text.remove_prefix(found + target.size());
  }
  return result.append(text);
}

}  // namespace troupe
