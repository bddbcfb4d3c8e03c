#include "client/event_reader.hpp"

#include <fmt/core.h>

#include <utility>

#include "base/error.hpp"

namespace troupe {

std::vector<std::string> event_reader::feed(std::string_view piece) {
  std::vector<std::string> events;
  for (const char byte : piece) {
    if (std::exchange(follows_return_, byte == '\r') && byte == '\n') {
      continue;
    }
    if (byte == '\r' || byte == '\n') {
      end_line(events);
    } else {
      line_ += byte;
    }
  }
  if (line_.size() + data_.size() > max_event_bytes) {
    throw error(fmt::format("an event is over the limit of {} MiB", max_event_bytes >> 20));
  }
  return events;
}

void event_reader::end_line(std::vector<std::string>& events) {
  if (constexpr std::string_view field = "data:"; line_.starts_with(field)) {
    data_.append(line_, field.size() + (line_[field.size()] == ' ' ? 1 : 0)).push_back('\n');
  } else if (line_.empty() && !data_.empty()) {
    data_.pop_back();
    events.push_back(std::exchange(data_, {}));
  }
  line_.clear();
}

}  // namespace troupe
