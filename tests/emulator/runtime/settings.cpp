#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "base/parse_number.hpp"
#include "tests/emulator/emulator.hpp"

namespace troupe::emulator {

namespace {

template <class Number>
bool read(Number& setting, std::string_view text,
          Number most = std::numeric_limits<Number>::max()) {
  const auto value = parse_number<std::uint64_t>(text);
  if (!value || *value > static_cast<std::uint64_t>(most)) {
    return false;
  }
  setting = static_cast<Number>(*value);
  return true;
}

/// False if the value does not suit the key.
bool set(settings& chosen, std::string_view key, std::string_view value) {
  if (key == "seed" || key == "fail_at") {
    return read(key == "seed" ? chosen.seed : chosen.fail_at, value);
  }
  if (key == "driver" || key == "capability") {
    return read(key == "driver" ? chosen.driver : chosen.capability, value);
  }
  if (key == "devices" || key == "fail_device") {
    return key == "devices" ? read(chosen.devices, value, most_devices)
                            : read(chosen.fail_device, value, most_devices - 1);
  }
  if (key == "memory" || key == "polls") {
    return read(key == "memory" ? chosen.memory : chosen.polls, value);
  }
  if (key == "image" || key == "nccl") {
    return read(key == "image" ? chosen.image : chosen.nccl, value);
  }
  if (key == "traffic") {
    return read(chosen.traffic, value);
  }
  if (key == "blas") {
    chosen.blas = value == "split" ? blas_order::split : blas_order::same;
    return value == "split" || value == "same";
  }
  if (key == "drop_waits") {
    chosen.drop_waits =
        value == "before_nccl" ? dropped_waits::before_nccl : dropped_waits::after_nccl;
    return value == "before_nccl" || value == "after_nccl";
  }
  for (const auto& [name, path] : {std::pair{"fail_when", &chosen.fail_when},
                                   {"nccl_error_when", &chosen.nccl_error_when},
                                   {"hang_when", &chosen.hang_when},
                                   {"report", &chosen.report},
                                   {"trace", &chosen.trace}}) {
    if (key == name) {
      *path = value;
      return !value.empty();
    }
  }
  throw error("TROUPE_EMULATOR has the unknown key \"" + std::string(key) + "\"");
}

/// Removes the text up to the separator, and returns it.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

}  // namespace

settings parse_settings(std::string_view text) {
  settings chosen;
  while (!text.empty()) {
    const std::string_view item = take_until(text, ',');
    std::string_view value = item;
    const std::string_view key = take_until(value, '=');
    if (!item.empty() && !set(chosen, key, value)) {
      throw error("TROUPE_EMULATOR has a wrong value in \"" + std::string(item) + "\"");
    }
  }
  return chosen;
}

}  // namespace troupe::emulator
