#pragma once

#include <filesystem>
#include <memory>

#include "base/number_type.hpp"
#include "base/page_table.hpp"
#include "cli/memory_division.hpp"

namespace troupe {

/// Loads what requests need of a model while the devices load its weights, perhaps in another
/// process. The calls come in this order, and throw `error`.
class load_partner {
public:
  virtual ~load_partner() = default;

  virtual memory_divisions divisions() const = 0;
  /// Returns once any vision tower has taken its memory, with the bytes of the first adapters.
  virtual std::size_t hear_of_files(const std::filesystem::path& place,
                                    number_type weight_type) = 0;
  virtual void hear_that_it_fits() = 0;
  /// Waits for the tokenizer.
  virtual int vocabulary() = 0;
  /// One that the cache manager can write.
  virtual std::shared_ptr<page_table> make_page_table(int replica, int groups, int blocks) = 0;
};

}  // namespace troupe
