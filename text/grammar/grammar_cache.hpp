#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "base/time.hpp"
#include "text/grammar/compiled_grammar.hpp"

namespace troupe {

constexpr std::size_t max_constraint_bytes = std::size_t{256} << 10;

struct grammar_limits {
  std::size_t kept_bytes = std::size_t{128} << 20;  ///< Of the grammars that nobody holds.
  std::size_t kept_grammars = 1024;
  duration compile_time = std::chrono::seconds(30);
  /// XGrammar cannot be interrupted, so one that is past its time still counts here until it ends.
  int compilations = 4;
  /// Of the processor, to read one token or to make one mask. Usual grammars take milliseconds.
  duration token_time = std::chrono::seconds(2);
};

/// Compiles each constraint once. Any thread may use it, and it costs nothing until one does.
class grammar_cache {
public:
  /// For the tokens below `vocabulary`.
  grammar_cache(tokenizer tokens, int vocabulary, grammar_limits limits = {})
      : tokens_(std::move(tokens)), vocabulary_(vocabulary), limits_(limits) {}

  /// Throws an `error` that names the constraint's `param`. While anyone holds the result, the
  /// same constraint is found at once.
  std::shared_ptr<const compiled_grammar> find(const output_constraint& constraint);

  const grammar_limits& limits() const { return limits_; }

private:
  struct entry;

  std::shared_ptr<entry> find_or_start(const output_constraint& constraint);
  void make_room();

  tokenizer tokens_;
  int vocabulary_;
  grammar_limits limits_;
  std::once_flag has_compiler_;
  std::shared_ptr<const grammar_compiler> compiler_;
  std::mutex mutex_;
  std::map<std::pair<constraint_kind, std::string>, std::shared_ptr<entry>> entries_;
  std::uint64_t uses_ = 0;
};

}  // namespace troupe
