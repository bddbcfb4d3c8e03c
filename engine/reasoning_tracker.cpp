#include "engine/reasoning_tracker.hpp"

#include <algorithm>
#include <utility>

namespace troupe {
namespace {

void drop_leading_space(std::string& text) {
  text.erase(0, text.find_first_not_of(" \t\r\n"));
}

}  // namespace

reasoning_tracker::reasoning_tracker(reasoning_spec spec) : spec_(std::move(spec)) {
  drop_leading_space(spec_.open);
  if (spec_.closing_tokens.empty()) {
    return;
  }
  if (spec_.is_open) {
    phase_ = spec_.budget_tokens == 0 ? reasoning_phase::closing : reasoning_phase::inside;
  } else if (!spec_.open.empty()) {
    phase_ = reasoning_phase::before;
  }
}

std::string reasoning_tracker::read(std::span<const token_id> answer, std::string_view text) {
  std::string beyond;
  if (phase_ == reasoning_phase::before) {
    read_opening(text);
  } else if (phase_ == reasoning_phase::inside) {
    beyond = read_reasoning(answer, text);
  } else if (phase_ == reasoning_phase::closing &&
             ++closed_tokens_ == spec_.closing_tokens.size()) {
    phase_ = reasoning_phase::after;
  }
  if (phase_ == reasoning_phase::inside && std::cmp_equal(tokens_, spec_.budget_tokens)) {
    phase_ = reasoning_phase::closing;
    closed_tokens_ = closing_overlap(answer);
  }
  return beyond;
}

std::optional<token_id> reasoning_tracker::forced_token() const {
  if (phase_ != reasoning_phase::closing) {
    return std::nullopt;
  }
  return spec_.closing_tokens[closed_tokens_];
}

std::string_view reasoning_tracker::rest_of_opening() const {
  return std::string_view(spec_.open).substr(tail_.size());
}

std::vector<std::string_view> reasoning_tracker::rests_of_closing() const {
  const std::string_view close = spec_.close;
  std::vector<std::string_view> rests;
  for (std::size_t length = 1; length < close.size(); ++length) {
    if (tail_.ends_with(close.substr(0, length))) {
      rests.push_back(close.substr(length));
    }
  }
  return rests;
}

void reasoning_tracker::read_opening(std::string_view text) {
  tail_ += text;
  drop_leading_space(tail_);
  if (tail_.starts_with(spec_.open)) {
    phase_ = reasoning_phase::inside;
    tail_.erase(0, spec_.open.size());
  } else if (!spec_.open.starts_with(tail_)) {
    phase_ = reasoning_phase::after;
  }
}

std::string reasoning_tracker::read_reasoning(std::span<const token_id> answer,
                                              std::string_view text) {
  ++tokens_;
  tail_ += text;
  if (const std::size_t found = tail_.find(spec_.close);
      !spec_.close.empty() && found != std::string::npos) {
    phase_ = reasoning_phase::after;
    return tail_.substr(found + spec_.close.size());
  }
  if (closing_overlap(answer) == spec_.closing_tokens.size()) {
    phase_ = reasoning_phase::after;
  }
  tail_.erase(0, tail_.size() - std::min(tail_.size(), spec_.close.size()));
  return {};
}

std::size_t reasoning_tracker::closing_overlap(std::span<const token_id> answer) const {
  const std::span<const token_id> closing = spec_.closing_tokens;
  std::size_t length = std::min(tokens_, closing.size());
  while (!std::ranges::equal(answer.last(length), closing.first(length))) {
    --length;
  }
  return length;
}

}  // namespace troupe
