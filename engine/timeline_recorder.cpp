#include "engine/timeline_recorder.hpp"

#include <algorithm>
#include <utility>

namespace troupe {

timeline_recorder::timeline_recorder(std::span<const sequence_spec> sequences, time_point arrival,
                                     time_point now)
    : arrival_(arrival),
      most_track_spans_(std::max(2, most_spans / static_cast<int>(sequences.size()))),
      timeline_{.encoded = now - arrival, .has_beams = sequences.front().beams > 0},
      earlier_tokens_(sequences.size()) {
  for (const sequence_spec& sequence : sequences) {
    timeline_.tracks.push_back(
        {sequence.prompt_length, {{activity::queue, timeline_.encoded, timeline_.encoded}}});
  }
}

/// A beam starts again whenever it forks, which is no pause.
void timeline_recorder::start(const sequence_started& notice, time_point now) {
  const int choice = notice.sequence.choice;
  if (current(choice).what == activity::queue) {
    begin(choice, activity::reading, now).cached_tokens = notice.cached_tokens;
  } else if (current(choice).what == activity::preempted) {
    begin(choice, activity::resumed, now);
  }
  current(choice).recomputed_tokens += notice.recomputed_tokens;
}

void timeline_recorder::preempt(int choice, time_point now) {
  begin(choice, activity::preempted, now);
}

void timeline_recorder::add_token(int choice, time_point now) {
  std::vector<timeline_span>& spans = timeline_.tracks.at(choice).spans;
  timeline_span& span = spans.back();
  // The news of a preemption can overtake the last token before it.
  if (span.what == activity::preempted) {
    ++spans[spans.size() - 2].tokens;
    ++earlier_tokens_[choice];
    return;
  }
  ++span.tokens;
  span.end = now - arrival_;
  // Runs grow with the answer, so that even a long one leaves room on its track.
  const int single_tokens = std::clamp(most_track_spans_ / 16, 1, 256);
  if (span.what != activity::tokens || span.tokens > earlier_tokens_[choice] / single_tokens) {
    begin(choice, activity::tokens, now);
  }
}

void timeline_recorder::note_credit(int choice, bool has_credit, time_point now) {
  if (current(choice).what == (has_credit ? activity::unread : activity::tokens)) {
    begin(choice, has_credit ? activity::tokens : activity::unread, now);
  }
}

timeline timeline_recorder::finish() {
  for (timeline_track& track : timeline_.tracks) {
    while (!track.spans.empty() && track.spans.back().tokens == 0) {
      track.spans.pop_back();
    }
    std::erase_if(track.spans, [](const timeline_span& span) {
      return span.what == activity::tokens && span.tokens == 0;
    });
  }
  return std::move(timeline_);
}

timeline_span& timeline_recorder::begin(int choice, activity what, time_point now) {
  std::vector<timeline_span>& spans = timeline_.tracks.at(choice).spans;
  if (spans.back().what != activity::rest) {
    const duration time = now - arrival_;
    spans.back().end = time;
    earlier_tokens_[choice] += spans.back().tokens;
    spans.push_back(
        {std::ssize(spans) + 1 < most_track_spans_ ? what : activity::rest, time, time});
  }
  return spans.back();
}

}  // namespace troupe
