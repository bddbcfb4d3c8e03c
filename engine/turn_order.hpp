#pragma once

#include <optional>
#include <vector>

#include "base/time.hpp"

namespace troupe {

/// Decides which of several models may use a device: one at a time, and first the one that has had
/// it least. A model earns nothing while it is idle.
class turn_order {
public:
  /// A model plans between two steps. Unless the device is kept for it that long, the models would
  /// alternate, and share by the number of steps instead of by time.
  static constexpr duration grace = std::chrono::milliseconds(2);
  /// How far a model may get ahead before it gives way. Each change wakes threads and cools caches.
  static constexpr duration slice = std::chrono::milliseconds(10);
  /// A model that hangs holds up the others no longer than this.
  static constexpr duration longest_turn = std::chrono::seconds(5);

  explicit turn_order(int models) : seats_(models) {}

  /// Nothing if the model has the device now. Otherwise it waits, and has to ask again at that
  /// time, or as soon as another has left.
  std::optional<time_point> ask(int model, time_point now);
  void leave(int model, time_point now);

private:
  struct seat {
    duration served{};
    bool waits = false;
    std::optional<time_point> began;
    time_point kept_until;
  };

  int most_deserving(time_point now) const;

  std::vector<seat> seats_;
  int last_ = -1;     ///< The model that got the latest turn.
  duration floor_{};  ///< The least that a busy model has been served.
};

}  // namespace troupe
