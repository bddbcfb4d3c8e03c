#pragma once

#include <cstddef>
#include <deque>
#include <string>

#include "base/time.hpp"

namespace troupe {

/// Writes lines to a descriptor whose reader may stop, and never waits long for that one. What it
/// does not take goes out with later lines. Not thread-safe.
class line_writer {
public:
  static constexpr std::size_t max_waiting_bytes = std::size_t{16} << 20;
  static constexpr duration patience = std::chrono::milliseconds(250);

  explicit line_writer(int target);

  /// Returns false if the line is lost, because too many wait.
  bool write(std::string line);

  /// Writes the lines that wait, for as long as the reader keeps taking them.
  void flush();

private:
  /// Returns whether any bytes went out.
  bool write_piece(duration wait);

  int target_;
  std::size_t piece_bytes_;
  std::deque<std::string> waiting_;
  std::size_t waiting_bytes_ = 0;
  bool is_stalled_ = false;  ///< Then no line waits for the reader, until it has taken some again.
};

}  // namespace troupe
