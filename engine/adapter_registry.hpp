#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "engine/served_adapter.hpp"

namespace troupe {

/// The adapters that requests can name. Any thread may call.
class adapter_registry {
public:
  /// Null if there is none.
  adapter_lease find(std::string_view name) const;
  /// By name.
  std::vector<adapter_lease> list() const;

  /// It takes the place of one with the same name.
  void add(adapter_lease adapter);
  /// Whether there was one.
  bool remove(const std::string& name);

private:
  mutable std::mutex mutex_;
  std::map<std::string, adapter_lease, std::less<>> by_name_;
};

/// Throws `error` unless an adapter may be called so, beside a model with `model_names`.
void check_adapter_name(std::string_view name, const std::vector<std::string>& model_names);

}  // namespace troupe
