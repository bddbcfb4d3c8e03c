#pragma once

#include <vector>

#include "base/time.hpp"

namespace troupe {

enum class activity {
  queue,
  reading,  ///< The prompt.
  tokens,
  preempted,
  resumed,  ///< From the first step after a preemption to the next token.
  unread,   ///< It has used up its credit.
  rest,     ///< All that a full track has no room for.
};

/// Times count from the request's arrival.
struct timeline_span {
  activity what = activity::queue;
  duration begin{};
  duration end{};
  int tokens = 0;  ///< That came in it.
  int cached_tokens = 0;
  int recomputed_tokens = 0;
};

struct timeline_track {
  int prompt_tokens = 0;
  std::vector<timeline_span> spans;  ///< In order, and without overlap.
};

/// What became of a request, and when.
struct timeline {
  duration encoded{};
  bool has_beams = false;              ///< The tracks are then those of the beams' sequences.
  std::vector<timeline_track> tracks;  ///< By choice.
};

}  // namespace troupe
