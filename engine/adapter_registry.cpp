#include "engine/adapter_registry.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/excerpt.hpp"

namespace troupe {

adapter_lease adapter_registry::find(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

std::vector<adapter_lease> adapter_registry::list() const {
  const std::scoped_lock lock(mutex_);
  std::vector<adapter_lease> all;
  all.reserve(by_name_.size());
  for (const auto& [name, adapter] : by_name_) {
    all.push_back(adapter);
  }
  return all;
}

void adapter_registry::add(adapter_lease adapter) {
  const std::scoped_lock lock(mutex_);
  by_name_[adapter->name].swap(adapter);
}

bool adapter_registry::remove(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  return by_name_.erase(name) > 0;
}

void check_adapter_name(std::string_view name, const std::vector<std::string>& model_names) {
  constexpr std::size_t max_bytes = 256;
  if (name.empty() || name.size() > max_bytes ||
      !std::ranges::all_of(name, [](char mark) { return mark > ' ' && mark <= '~'; })) {
    throw error(fmt::format("{} is no name for an adapter; use 1 to {} ASCII letters, digits or "
                            "punctuation marks",
                            in_quotes(name), max_bytes),
                "lora_name");
  }
  if (std::ranges::find(model_names, name) != model_names.end()) {
    throw error(fmt::format("'{}' is the model's own name; give the adapter another", name),
                "lora_name");
  }
}

}  // namespace troupe
