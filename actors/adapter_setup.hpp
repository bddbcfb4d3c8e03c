#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/adapter_weights.hpp"
#include "base/error.hpp"
#include "model/adapter_files.hpp"
#include "model/model_spec.hpp"

namespace troupe {

struct found_adapter {
  std::string name;
  std::string source;  ///< The folder or id, as it was given.
  adapter_files files;
};

struct adapter_setup {
  model_spec spec;
  adapter_limits limits;
  int most_named = 0;
  bool is_held_in_f32 = false;  ///< Whatever the type of the model's weights.
  std::vector<found_adapter> at_start;
  std::filesystem::path folder;  ///< That clients may load from. If it is empty, they may not.
};

inline error refusal_of_adapter(const std::string& name, const error& cause) {
  return {cause.info().kind, "cannot load the adapter '" + name + "': " + cause.what()};
}

}  // namespace troupe
