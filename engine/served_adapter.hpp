#pragma once

#include <memory>
#include <string>

#include "base/ids.hpp"

namespace troupe {

/// A LoRA adapter that all ranks hold.
struct served_adapter {
  std::string name;
  std::string source;  ///< The folder or id, as it was given.
  std::string digest;  ///< Of its contents.
  adapter_slot slot = no_adapter;
};

/// The adapter keeps its slot for as long as one of these is left, whatever becomes of its name.
using adapter_lease = std::shared_ptr<const served_adapter>;

}  // namespace troupe
