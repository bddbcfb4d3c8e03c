#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "model/gguf/gguf_file.hpp"

namespace troupe {

/// The metadata under an architecture's name, such as "llama.". It notes which keys have been asked
/// for, since any other may change the mathematics.
class architecture_keys {
public:
  architecture_keys(const gguf_file& file, const std::string& architecture)
      : file_(file), all_(file.metadata()), prefix_(architecture + ".") {}

  const gguf_file& file() const { return file_; }

  // As those of `config`.
  bool has(std::string_view key) const { return all_.has(whole(key)); }
  int size(std::string_view key, std::optional<int> usual = {}) {
    return all_.size(note(key), usual);
  }
  int integer(std::string_view key, int usual) { return all_.integer(note(key), usual); }
  double number(std::string_view key, double usual) { return all_.number(note(key), usual); }
  double positive(std::string_view key, std::optional<double> usual = {}) {
    return all_.positive(note(key), usual);
  }
  bool flag(std::string_view key, bool usual) { return all_.flag(note(key), usual); }
  std::string text(std::string_view key, const char* usual) { return all_.text(note(key), usual); }
  error fault(std::string_view key, std::string_view complaint) const {
    return all_.fault(whole(key), complaint);
  }

  bool has_list(std::string_view key) const { return file_.has_list(whole(key)); }
  std::span<const double> numbers(std::string_view key) { return file_.numbers(note(key)); }

  /// Throws `error` if the key is there with another value.
  void require(std::string_view key, int value);
  void refuse_unasked() const;

private:
  std::string whole(std::string_view key) const { return prefix_ + std::string(key); }
  const std::string& note(std::string_view key) { return *asked_.insert(whole(key)).first; }

  const gguf_file& file_;
  const config& all_;
  std::string prefix_;
  std::set<std::string> asked_;
};

}  // namespace troupe
