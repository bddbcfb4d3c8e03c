#include "text/tokenizer/setting.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "text/tokenizer/vocabulary.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

void expect(const setting& value, setting::kind type, std::string_view description) {
  if (value.type != type) {
    throw error(fmt::format("expected {} in {}", description, in_quotes(value.name)));
  }
}

}  // namespace

bool is_token_id(double number) {
  return number >= 0 && number <= max_token_id && number == std::floor(number);
}

const setting* setting::find(std::string_view key) const {
  expect(*this, kind::object, "an object");
  const auto member = std::ranges::find(children, key, &setting::name);
  return member == children.end() || member->type == kind::null ? nullptr : &*member;
}

const setting& setting::at(std::string_view key) const {
  if (const auto* member = find(key)) {
    return *member;
  }
  throw error(fmt::format("{} is missing from {}", in_quotes(key), in_quotes(name)));
}

bool setting::flag(std::string_view key, bool if_absent) const {
  const auto* member = find(key);
  if (member == nullptr) {
    return if_absent;
  }
  expect(*member, kind::boolean, "true or false");
  return member->number != 0;
}

const std::string& setting::as_string() const {
  expect(*this, kind::string, "a string");
  return text;
}

const std::vector<setting>& setting::as_array() const {
  expect(*this, kind::array, "an array");
  return children;
}

double setting::as_number() const {
  expect(*this, kind::number, "a number");
  return number;
}

std::size_t setting::as_count() const {
  if (as_number() < 0 || number != std::floor(number)) {
    throw error(fmt::format("expected a whole number from 0 in {}", in_quotes(name)));
  }
  // No text has that many of anything.
  return static_cast<std::size_t>(std::min(number, 1e12));
}

const std::string& setting::as_character() const {
  if (count_characters(as_string()) != 1) {
    throw error(fmt::format("expected one character in {}", in_quotes(name)));
  }
  return text;
}

token_id setting::as_token_id() const {
  if (type != kind::number || !is_token_id(number)) {
    throw error(
        fmt::format("expected a token id from 0 to {} in {}", max_token_id, in_quotes(name)));
  }
  return static_cast<token_id>(number);
}

}  // namespace troupe
