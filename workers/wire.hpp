#pragma once

// Messages between two processes of the same program, so plain structs go as they lie in memory.

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/assert.hpp"

namespace troupe {

/// A struct that owns memory has a `members_of`, which ties them. Its structured binding stops the
/// build when a member is added.
template <class Value>
concept has_members = requires(Value& value) { members_of(value); };

class wire_writer {
public:
  template <class... Values>
  explicit wire_writer(const Values&... values) {
    write(values...);
  }

  template <class... Values>
  void write(const Values&... values) {
    (put(values), ...);
  }

  std::span<const std::byte> bytes() const { return bytes_; }

private:
  template <class Value>
  void put(const Value& value) {
    if constexpr (std::ranges::contiguous_range<Value>) {
      put(std::size(value));
      if constexpr (std::is_trivially_copyable_v<std::ranges::range_value_t<Value>>) {
        append(std::as_bytes(std::span(value)));
      } else {
        for (const auto& element : value) {
          put(element);
        }
      }
    } else if constexpr (has_members<Value>) {
      std::apply([this](const auto&... members) { write(members...); },
                 members_of(const_cast<Value&>(value)));
    } else {
      static_assert(std::is_trivially_copyable_v<Value> && !std::is_pointer_v<Value>);
      append(std::as_bytes(std::span(&value, 1)));
    }
  }

  void append(std::span<const std::byte> more) {
    bytes_.insert(bytes_.end(), more.begin(), more.end());
  }

  std::vector<std::byte> bytes_;
};

/// What was written as a span is read as a vector.
class wire_reader {
public:
  explicit wire_reader(std::vector<std::byte> bytes) : bytes_(std::move(bytes)) {}

  template <class... Values>
  void read(Values&... values) {
    (get(values), ...);
  }

  template <class Value>
  Value take() {
    Value value{};
    get(value);
    return value;
  }

  /// Reads elements that were written as a span of just this length.
  template <class Element>
  void read_into(std::span<Element> elements) {
    const auto count = take<std::size_t>();
    TROUPE_ASSERT(count == elements.size());
    fill(std::as_writable_bytes(elements));
  }

private:
  template <class Value>
  void get(Value& value) {
    if constexpr (std::ranges::contiguous_range<Value>) {
      value.resize(take<std::size_t>());
      if constexpr (std::is_trivially_copyable_v<std::ranges::range_value_t<Value>>) {
        fill(std::as_writable_bytes(std::span(value)));
      } else {
        for (auto& element : value) {
          get(element);
        }
      }
    } else if constexpr (has_members<Value>) {
      std::apply([this](auto&... members) { read(members...); }, members_of(value));
    } else {
      static_assert(std::is_trivially_copyable_v<Value> && !std::is_pointer_v<Value>);
      fill(std::as_writable_bytes(std::span(&value, 1)));
    }
  }

  void fill(std::span<std::byte> into) {
    TROUPE_ASSERT(into.size() <= bytes_.size() - used_);
    std::copy_n(bytes_.data() + used_, into.size(), into.data());
    used_ += into.size();
  }

  std::vector<std::byte> bytes_;
  std::size_t used_ = 0;
};

}  // namespace troupe
