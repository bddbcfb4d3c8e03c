#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// Reads server-sent events, however their bytes are cut into pieces.
class event_reader {
public:
  static constexpr std::size_t max_event_bytes = 16 << 20;

  /// The data of the events that `piece` completes. Throws `error` for one over the limit.
  std::vector<std::string> feed(std::string_view piece);

private:
  void end_line(std::vector<std::string>& events);

  std::string line_;
  std::string data_;  ///< With a line feed after each of its lines.
  bool follows_return_ = false;
};

}  // namespace troupe
