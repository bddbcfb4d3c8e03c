#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::fuzz {

/// No input is longer.
constexpr std::size_t max_input_bytes = 16 << 10;

/// One parser, and what it takes to fuzz it. Paths are relative to the checkout's root.
struct target {
  std::string_view name;
  /// Throws `error` if the input is refused, and stops at an assertion if a result is wrong.
  void (*run)(std::string_view input);
  /// Inputs that are accepted.
  std::vector<std::string> (*seeds)();
  /// Parts of inputs that the seeds lack, and that chance would take long to spell.
  std::span<const std::string_view> words;
};

extern const target requests, jinja_templates, tokenizers, safetensors, gguf, exports, tool_calls;

inline constexpr std::array all_targets{&requests, &jinja_templates, &tokenizers, &safetensors,
                                        &gguf,     &exports,         &tool_calls};

/// False if the input is refused with an error that blames it. Any other exception is a finding,
/// and passes through.
bool accepts(const target& subject, std::string_view input);

/// Takes the input's first byte as a choice among `count`.
std::size_t take_choice(std::string_view& input, std::size_t count);

/// The bytes that make these choices.
std::string choices(std::initializer_list<std::size_t> indices);

}  // namespace troupe::fuzz
