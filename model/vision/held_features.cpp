#include "model/vision/held_features.hpp"

#include <fmt/core.h>

#include <map>
#include <mutex>
#include <span>

#include "base/error.hpp"
#include "base/format_bytes.hpp"

namespace troupe {

struct held_features::ledger {
  explicit ledger(std::size_t most) : most_bytes(most) {}

  void check_room(std::size_t size_bytes) const {
    if (held_bytes + size_bytes > most_bytes) {
      throw error(error_kind::queue_full,
                  fmt::format("the images of open requests fill the {} that they may take; try "
                              "again shortly",
                              format_bytes(static_cast<std::int64_t>(most_bytes))));
    }
  }

  void add(const std::vector<float>& features) {
    const std::scoped_lock lock(mutex);
    if (!holders.contains(&features)) {
      check_room(std::span(features).size_bytes());
      held_bytes += std::span(features).size_bytes();
    }
    ++holders[&features];
  }

  void remove(const std::vector<float>& features) {
    const std::scoped_lock lock(mutex);
    if (--holders[&features] == 0) {
      holders.erase(&features);
      held_bytes -= std::span(features).size_bytes();
    }
  }

  std::mutex mutex;
  std::size_t most_bytes;
  std::size_t held_bytes = 0;
  std::map<const std::vector<float>*, int> holders;
};

held_features::held_features(std::size_t most_bytes)
    : ledger_(std::make_shared<ledger>(most_bytes)) {}

void held_features::check_room(std::size_t size_bytes) const {
  const std::scoped_lock lock(ledger_->mutex);
  ledger_->check_room(size_bytes);
}

image_features held_features::hold(const image_features& features) {
  ledger_->add(*features);
  return {features.get(), [book = ledger_, features](const std::vector<float>* /*same*/) {
            book->remove(*features);
          }};
}

}  // namespace troupe
