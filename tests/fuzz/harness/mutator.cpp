#include "tests/fuzz/harness/mutator.hpp"

#include <algorithm>
#include <array>

#include "base/keyed_random.hpp"

namespace troupe::fuzz {
namespace {

constexpr auto odd_numbers = std::to_array<std::string_view>({"0",
                                                              "1",
                                                              "2",
                                                              "3",
                                                              "16",
                                                              "32",
                                                              "255",
                                                              "256",
                                                              "65536",
                                                              "16777216",
                                                              "2147483647",
                                                              "2147483648",
                                                              "4294967295",
                                                              "9223372036854775807",
                                                              "18446744073709551615",
                                                              "-1",
                                                              "-2147483648",
                                                              "-9223372036854775808",
                                                              "0.5",
                                                              "1e-300",
                                                              "1e39",
                                                              "1e308"});

constexpr auto odd_values =
    std::to_array<std::string_view>({"null", "true", "false", "[]", "{}", "[[]]", "[{}]", "[null]",
                                     R"("")", R"(" ")", R"([""])", R"("\u0000")", R"("é🦩")"});

constexpr auto odd_words = std::to_array<std::uint32_t>(
    {0, 1, 0x100, 0x10000, 0x1000000, 0x7f800000, 0x7fffffff, 0x80000000, 0xffffffff});

class dice {
public:
  explicit dice(std::uint64_t seed) : state_(mix_bits(seed)) {}

  std::size_t below(std::size_t limit) { return mix_bits(++state_) % limit; }
  const auto& among(const auto& list) { return list[below(list.size())]; }

private:
  std::uint64_t state_;
};

/// A value in an array, or a member of an object.
struct json_part {
  std::size_t begin = 0;
  std::size_t value = 0;  ///< After a member's colon.
  std::size_t end = 0;

  std::string_view key_in(std::string_view text) const { return text.substr(begin, value - begin); }
  std::string value_in(std::string_view text) const {
    return std::string(text.substr(value, end - value));
  }
};

/// It goes by brackets and commas alone, so that it also finds JSON within other text.
std::vector<json_part> json_parts(std::string_view text) {
  std::vector<json_part> parts;
  std::vector<json_part> open;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (in_string) {
      at += byte == '\\' ? 1 : 0;
      in_string = byte != '"';
    } else if (byte == '{' || byte == '[') {
      open.push_back({at + 1, at + 1});
    } else if (open.empty()) {
      continue;
    } else if (byte == ':') {
      open.back().value = at + 1;
    } else if (byte == ',' || byte == '}' || byte == ']') {
      parts.push_back({open.back().begin, open.back().value, at});
      open.pop_back();
      if (byte == ',') {
        open.push_back({at + 1, at + 1});
      }
    } else {
      in_string = byte == '"';
    }
  }
  return parts;
}

/// Puts a value that holds `inner` in the place of `inner`, again and again.
void nest(std::string& text, std::vector<json_part> parts, const json_part& inner, dice& random) {
  std::erase_if(parts, [&](const json_part& outer) {
    return outer.value > inner.value || outer.end < inner.end;
  });
  const json_part outer = random.among(parts);
  const std::string before = text.substr(outer.value, inner.value - outer.value);
  const std::string after = text.substr(inner.end, outer.end - inner.end);
  std::string value = inner.value_in(text);
  for (auto times = 1 + random.below(std::size_t{1} << random.below(8));
       times > 0 && value.size() < max_input_bytes; --times) {
    value.insert(0, before).append(after);
  }
  text.replace(inner.value, inner.end - inner.value, value);
}

/// False if either text has no JSON.
bool change_json(std::string& text, std::string_view donor, dice& random) {
  const std::vector<json_part> parts = json_parts(text);
  std::vector<json_part> offers = json_parts(donor);
  if (parts.empty() || offers.empty()) {
    return false;
  }
  const json_part part = random.among(parts);
  const auto replace = [&](std::string_view value) {
    text.replace(part.value, part.end - part.value, value);
  };
  const auto keep_offers = [&](const auto& fits) {
    if (std::ranges::any_of(offers, fits)) {
      std::erase_if(offers, [&](const json_part& offer) { return !fits(offer); });
    }
  };
  const std::string_view key = part.key_in(text);
  const std::size_t kind = random.below(11);
  if (kind < 3) {
    keep_offers([&](const json_part& offer) { return offer.key_in(donor).empty() == key.empty(); });
    const json_part offer = random.among(offers);
    text.insert(part.begin, std::string(donor.substr(offer.begin, offer.end - offer.begin)) + ',');
  } else if (kind < 5) {
    keep_offers([&](const json_part& offer) { return kind == 3 || offer.key_in(donor) == key; });
    replace(random.among(offers).value_in(donor));
  } else if (kind < 7) {
    replace(random.among(kind == 5 ? std::span<const std::string_view>(odd_values) : odd_numbers));
  } else if (kind == 7) {
    replace('[' + part.value_in(text) + ']');
  } else if (kind == 8) {
    text.insert(part.begin, text.substr(part.begin, part.end - part.begin) + ',');
  } else if (kind == 9) {
    nest(text, parts, part, random);
  } else if (text[part.end] == ',') {
    text.erase(part.begin, part.end - part.begin + 1);
  } else {
    const std::size_t begin = part.begin - (text[part.begin - 1] == ',' ? 1 : 0);
    text.erase(begin, part.end - begin);
  }
  return true;
}

void change_bytes(std::string& text, std::string_view donor, dice& random) {
  constexpr const char* digits = "0123456789";
  const std::size_t at = random.below(text.size() + 1);
  const std::size_t size = 1 + random.below(std::size_t{2} << random.below(6));
  switch (random.below(6)) {
    case 0:
      text.replace(at, 1, 1, static_cast<char>(random.below(256)));
      break;
    case 1:
      text.erase(at, size);
      break;
    case 2:
      text.insert(at, donor.substr(random.below(donor.size() + 1), size));
      break;
    case 3:
      text.replace(at, 4, reinterpret_cast<const char*>(&random.among(odd_words)), 4);
      break;
    case 4:
      if (const std::size_t first = text.find_first_of(digits, at); first != std::string::npos) {
        text.replace(first, text.find_first_not_of(digits, first) - first,
                     random.among(odd_numbers));
      }
      break;
    default:
      // Long runs find deep recursion and slow loops.
      std::string run = text.substr(at, size);
      for (auto doublings = random.below(random.below(12) + 1); doublings > 0; --doublings) {
        run += run;
      }
      text.insert(at, run);
  }
}

}  // namespace

std::string mutator::mutated(std::string input, std::uint64_t random_seed) const {
  dice random(random_seed);
  const std::string& donor = random.among(seeds_);
  const std::size_t kind = random.below(8);
  if (kind == 0 && !words_.empty()) {
    const std::string_view word = random.among(words_);
    input.insert(random.below(input.size() + 1), word);
  } else if (kind < 3 || !change_json(input, donor, random)) {
    change_bytes(input, donor, random);
  }
  input.resize(std::min(input.size(), max_input_bytes));
  return input;
}

}  // namespace troupe::fuzz
