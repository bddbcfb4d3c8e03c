#pragma once

#include <optional>
#include <vector>

#include "actors/metrics.hpp"

namespace troupe {

/// Records what one stream's events mean for the metrics.
class stream_meter {
public:
  stream_meter(metrics& into, time_point arrival) : metrics_(into), arrival_(arrival) {}

  void observe(const stream_event& event, time_point now);
  void observe_limit(const sequence_spec& first);
  void observe_draft(const token_report& report);

private:
  struct choice {
    int prompt_tokens = 0;
    std::optional<time_point> last_token;
    int answer_tokens = 0;
    int draft_position = 0;  ///< Of its next guess.
  };

  void observe_delta(const choice_delta& delta, time_point now);

  metrics& metrics_;
  time_point arrival_;
  std::vector<choice> choices_;
  request_tally tally_;
};

}  // namespace troupe
