#include "http/event_backlog.hpp"

#include "http/error_reply.hpp"

namespace troupe {

void event_backlog::add(choice_delta delta) {
  const std::lock_guard lock(mutex_);
  waiting_.emplace_back(std::move(delta));
}

void event_backlog::fail(error_info failure) {
  const std::lock_guard lock(mutex_);
  waiting_.clear();
  waiting_.emplace_back(std::move(failure));
}

bool event_backlog::empty() const {
  const std::lock_guard lock(mutex_);
  return waiting_.empty();
}

written_events event_backlog::write() {
  constexpr std::size_t enough_bytes = std::size_t{1} << 20;
  written_events done;
  try {
    while (!done.is_last && done.text.size() < enough_bytes) {
      const std::optional<stream_event> event = take();
      if (!event) {
        break;
      }
      if (const auto* delta = std::get_if<choice_delta>(&*event)) {
        writer_->write(*delta, done.text);
        ++done.deltas;
        done.is_last = delta->summary.has_value();
      } else {
        writer_->write_failure(std::get<error_info>(*event), done.text);
        done.is_last = true;
      }
    }
  } catch (const std::exception& caught) {
    done = {.is_last = true};
    writer_->write_failure(describe(caught), done.text);
  }
  return done;
}

std::optional<stream_event> event_backlog::take() {
  const std::lock_guard lock(mutex_);
  if (waiting_.empty()) {
    return std::nullopt;
  }
  stream_event oldest = std::move(waiting_.front());
  waiting_.pop_front();
  return oldest;
}

}  // namespace troupe
