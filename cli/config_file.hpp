#pragma once

#include <string>
#include <vector>

#include "base/error.hpp"
#include "cli/command_outline.hpp"

namespace troupe {

struct yaml_value;

/// The file that `--config` names, which holds flags of `troupe serve` as vLLM's YAML files do.
class config_file {
public:
  /// `arguments`, which begin with the command, with the file's flags in place of `--config FILE`.
  /// A flag that is among the arguments is not taken from the file.
  std::vector<std::string> expand(std::vector<std::string> arguments, const command_outline& serve);

  /// Keys that are no flags here, but were set to nothing or to false; with their dashes.
  const std::vector<std::string>& unset_strangers() const { return unset_strangers_; }

  /// An error of the parser, with the file, line and key before it if it is about a flag of theirs.
  error locate(const error& failure) const;

private:
  struct setting {
    flag_outline flag;
    std::string place;
    std::vector<std::string> values;
  };

  std::vector<std::string> arguments_for(const yaml_value& entry, const flag_outline& flag);
  std::string place_of(const yaml_value& entry) const;

  std::string path_;
  std::string hint_;      ///< For an error in reading it.
  bool is_read_ = false;  ///< Earlier errors are its own, and have their place.
  std::vector<setting> settings_;
  std::vector<std::string> unset_strangers_;
};

}  // namespace troupe
