#pragma once

#include <span>
#include <vector>

#include "engine/sequence.hpp"
#include "engine/timeline.hpp"

namespace troupe {

/// Makes a request's timeline from what its stream hears.
class timeline_recorder {
public:
  /// The tracks share them equally.
  static constexpr int most_spans = 16'384;

  timeline_recorder(std::span<const sequence_spec> sequences, time_point arrival, time_point now);

  void start(const sequence_started& notice, time_point now);
  void preempt(int choice, time_point now);
  void add_token(int choice, time_point now);
  void note_credit(int choice, bool has_credit, time_point now);

  /// Each track ends with its last token.
  timeline finish();

private:
  timeline_span& current(int choice) { return timeline_.tracks.at(choice).spans.back(); }
  timeline_span& begin(int choice, activity what, time_point now);

  time_point arrival_;
  int most_track_spans_;
  timeline timeline_;
  std::vector<int> earlier_tokens_;  ///< By choice: those before its current span.
};

}  // namespace troupe
