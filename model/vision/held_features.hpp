#pragma once

#include <cstddef>
#include <memory>

#include "base/image_reader.hpp"

namespace troupe {

/// Bounds the features that unfinished requests hold. Those that several share count once.
/// Thread-safe. Both calls throw an `error` of the kind `queue_full` where the room is lacking.
class held_features {
public:
  explicit held_features(std::size_t most_bytes);

  /// Spares the work of encoding an image that could not be held.
  void check_room(std::size_t size_bytes) const;

  /// The same features, which count until the last copy of the result is gone.
  image_features hold(const image_features& features);

private:
  struct ledger;

  std::shared_ptr<ledger> ledger_;
};

}  // namespace troupe
