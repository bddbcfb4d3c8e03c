#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "cache/context_command.hpp"
#include "engine/request.hpp"
#include "tests/engine/scenario.hpp"
#include "tests/engine/simulated_client.hpp"

namespace troupe::test {

/// Draws what the next client asks for, which often builds on what the earlier ones have got.
class simulated_requests {
public:
  struct generation {
    generation_request request;
    context_snapshot context;  ///< The one that it continues.
  };

  simulated_requests(scenario& setting, std::deque<simulated_client>& clients,
                     std::function<context_reply(const context_command&)> command)
      : scenario_(setting), clients_(clients), command_(std::move(command)) {}

  generation draw_generation(time_point now);
  generation_request draw_pooling(time_point now);
  context_command draw_context_change();

private:
  int below(int limit) { return scenario_.below(limit); }

  std::vector<token_id> draw_prompt(const generation_request& request);
  std::string draw_context_id();
  context_snapshot draw_context(generation_request& request);
  std::string next_key(const generation_request& request) const;
  void draw_owner(generation_request& request);
  void draw_owner_and_choices(generation_request& request);
  void draw_scores(generation_request& request, const context_snapshot& context);

  scenario& scenario_;
  std::deque<simulated_client>& clients_;
  std::function<context_reply(const context_command&)> command_;
};

}  // namespace troupe::test
