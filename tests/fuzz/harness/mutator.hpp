#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/fuzz/harness/target.hpp"

namespace troupe::fuzz {

/// Changes a target's inputs. Where they hold JSON, it mostly changes whole values and members,
/// since changed bytes rarely get past the syntax.
class mutator {
public:
  explicit mutator(const target& subject) : seeds_(subject.seeds()), words_(subject.words) {}

  const std::vector<std::string>& seeds() const { return seeds_; }

  /// The same arguments give the same result.
  std::string mutated(std::string input, std::uint64_t random_seed) const;

private:
  std::vector<std::string> seeds_;
  std::span<const std::string_view> words_;
};

}  // namespace troupe::fuzz
