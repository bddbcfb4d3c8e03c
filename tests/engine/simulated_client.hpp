#pragma once

#include <map>
#include <vector>

#include "cache/context_command.hpp"
#include "engine/stream_state.hpp"
#include "tests/engine/simulated_tiers.hpp"
#include "tests/engine/simulation.hpp"

namespace troupe::test {

/// A request's stream and its reader, who checks all that comes against the request alone.
struct simulated_client {
  void read(const choice_delta& delta, simulation_report& report);

  context_snapshot context;  ///< As it was when the request came.
  std::vector<sequence_spec> sequences;
  stream_state stream;
  mailbox inbox;
  std::map<int, std::vector<token_id>> received;
  bool is_reading = true;
  int unread = 0;
  int endings = 0;
  bool has_answers = true;
  std::map<int, std::vector<sampled_token>> scores;
};

}  // namespace troupe::test
