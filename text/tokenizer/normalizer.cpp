#include "text/tokenizer/normalizer.hpp"

#include "base/error.hpp"

namespace troupe {
namespace {

/// Applies one step to `text`.
struct rewriter {
  std::string operator()(normal_form form) const { return to_normal_form(text, form); }
  std::string operator()(normalizer::lowercase /*step*/) const { return to_lowercase(text); }
  std::string operator()(normalizer::strip_accents /*step*/) const {
    return without_combining_marks(text);
  }

  std::string operator()(normalizer::strip step) const {
    const auto rest = step.left ? without_leading_space(text) : text;
    return std::string(step.right ? without_trailing_space(rest) : rest);
  }

  std::string operator()(const normalizer::prepend& step) const {
    return step.prefix + std::string(text);
  }

  std::string operator()(const normalizer::replace& step) const {
    std::string result;
    std::size_t copied = 0;
    std::optional<byte_range> match;
    while (result.size() <= max_bytes && (match = step.target.find_next(text, match))) {
      result.append(text, copied, match->begin - copied).append(step.replacement);
      copied = match->end;
    }
    return result.append(text, copied);
  }

  std::string operator()(const character_map& step) const { return step.apply(text, max_bytes); }

  std::string_view text;
  std::size_t max_bytes;
};

}  // namespace

std::string normalizer::apply(std::string_view text) const {
  // Unicode's own forms grow text 11 times at most.
  const auto max_bytes = 16 * text.size() + 1024;
  std::string result(text);
  for (const auto& next : steps) {
    // No step makes something of nothing, not even `prepend`.
    if (result.empty()) {
      break;
    }
    result = std::visit(rewriter{result, max_bytes}, next);
    if (result.size() > max_bytes) {
      throw error("the tokenizer's normalizer makes this text over 16 times as long");
    }
  }
  return result;
}

}  // namespace troupe
