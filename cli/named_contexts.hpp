#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "http/model_set.hpp"

namespace troupe {

/// The contexts of `--contexts`. Both calls throw `error` with the file and the entry at fault.
class named_contexts {
public:
  /// Needs no model yet, so that a bad file does not cost a download. An empty path is no file.
  named_contexts(std::filesystem::path file, const std::vector<std::string>& model_names);

  /// One after the other, so that each finds what it shares with the earlier ones. Gives the
  /// models with their `named_contexts`.
  model_set make(const model_set& models) const;

private:
  std::filesystem::path file_;
  std::string text_ = "[]";
};

}  // namespace troupe
