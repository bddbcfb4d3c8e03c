#include "tests/engine/simulated_requests.hpp"

#include <algorithm>
#include <array>

namespace troupe::test {

simulated_requests::generation simulated_requests::draw_generation(time_point now) {
  generation_request request{.max_tokens = 1 + below(below(3) == 0 ? 450 : 40), .arrival = now};
  if (scenario_.bug == planted_bug::credit_ignored) {
    request.max_tokens = 450;  // It shows only in a long answer.
  }
  for (int prompts = below(5) == 0 ? 3 : 1; prompts > 0; --prompts) {
    request.prompts.emplace_back(draw_prompt(request));
  }
  request.cache_salt = below(6) == 0 ? "other" : "";
  request.split = static_cast<split_choice>(below(3));
  if (below(4) == 0) {
    request.stop = {"ab"};
  }
  if (below(6) == 0) {
    request.stop_token_ids = {3};
  }
  if (below(6) == 0) {
    request.timeout = std::chrono::milliseconds(below(500));
  }
  // Its masks depend on the token of the step ahead.
  if (clients_.size() % 5 == 4) {
    request.bad_words = {"ab"};
  }
  const context_snapshot context = draw_context(request);
  request.owner = context.scope.owner.empty() ? next_key(request) : context.scope.owner;
  draw_owner_and_choices(request);
  draw_scores(request, context);
  return {request, context};
}

generation_request simulated_requests::draw_pooling(time_point now) {
  generation_request request{.pooling = pooling_request{}, .max_tokens = 1, .arrival = now};
  for (int prompts = 1 + below(6); prompts > 0; --prompts) {
    request.prompts.emplace_back(draw_prompt(request));
  }
  if (scenario_.use == model_use::whole_inputs) {
    request.kept_prompt_tokens = 1 + below(scenario_.limits.max_step_tokens);
  }
  if (below(6) == 0) {
    request.timeout = std::chrono::milliseconds(below(100));
  }
  draw_owner(request);
  return request;
}

context_command simulated_requests::draw_context_change() {
  constexpr std::array verbs = {context_verb::fork, context_verb::rewind, context_verb::remove};
  return {.verb = verbs.at(below(3)),
          .id = draw_context_id(),
          .label = {draw_context_id()},
          .tokens = below(40)};
}

/// Most begin like an earlier prompt with its answer, or like another of the same request.
std::vector<token_id> simulated_requests::draw_prompt(const generation_request& request) {
  std::vector<token_id> tokens;
  if (!request.prompts.empty() && below(2) == 0) {
    tokens = std::get<std::vector<token_id>>(request.prompts.back());
  } else if (!clients_.empty() && below(4) > 0) {
    simulated_client& earlier = clients_[below(static_cast<int>(clients_.size()))];
    tokens = earlier.sequences[0].tokens;
    tokens.insert(tokens.end(), earlier.received[0].begin(), earlier.received[0].end());
  }
  if (below(2) == 0) {
    tokens.resize(below(static_cast<int>(tokens.size()) + 1));
  }
  const int most = scenario_.slides() ? 250 : 70;  // Often more than a window and a step.
  tokens.insert(tokens.end(), below(3) > 0 || tokens.empty() ? 1 + below(most) : 0, 1 + below(8));
  tokens.resize(
      std::min<std::size_t>(tokens.size(), scenario::max_model_len - *request.max_tokens));
  return tokens;
}

std::string simulated_requests::draw_context_id() {
  return below(3) == 0 ? "one" : "two";
}

/// Has half of the requests, or most, make a context or continue one.
context_snapshot simulated_requests::draw_context(generation_request& request) {
  const std::string id = draw_context_id();
  const context_reply found = command_({.verb = context_verb::show, .id = id});
  if (request.prompts.size() > 1 || below(scenario_.has_windows ? 5 : 2) == 0) {
    return {};
  }
  auto& tokens = std::get<std::vector<token_id>>(request.prompts.front());
  tokens.resize(std::min<std::size_t>(tokens.size(), 40));
  if (found.contexts.empty()) {
    request.new_context = {id, std::chrono::milliseconds(500 * below(3))};
    request.max_tokens = 1;
    if (scenario_.has_windows && below(5) > 0) {
      const int keep = below(2) == 0 ? below(5) : below(40);
      request.new_context->lifetime *= 10;
      request.new_window = {keep, keep + 2 + below(70)};
    }
  } else if (found.snapshot.content.window.is_set()) {
    request.context = id;
    request.appends = below(4) > 0;
    request.cache_salt = found.snapshot.scope.salt;
    request.max_tokens = 1 + below(below(4) == 0 ? 600 : 20);
    tokens.resize(below(4) == 0 ? 400 + below(300) : tokens.size(), 2);
    return found.snapshot;
  } else if (found.contexts.front().tokens < 400) {
    request.context = id;
    request.appends = below(3) > 0;
    request.cache_salt = found.snapshot.scope.salt;
    request.max_tokens = 1 + below(40);
    return found.snapshot;
  }
  return {};
}

/// Half of the new contexts are the operator's.
std::string simulated_requests::next_key(const generation_request& request) const {
  if (!scenario_.has_keys || (request.new_context && clients_.size() % 2 == 0)) {
    return "";
  }
  return clients_.size() % 3 == 0 ? "one key" : "another key";
}

void simulated_requests::draw_owner(generation_request& request) {
  if (scenario_.has_rivals) {
    request.priority = below(2) == 0 ? below(3) - 1 : 0;
    request.tenant = std::to_string(below(3));
  }
}

void simulated_requests::draw_owner_and_choices(generation_request& request) {
  draw_owner(request);
  const bool takes_one = request.new_context || !request.context.empty();
  request.choices_per_prompt = !takes_one && below(4) == 0 ? 2 + below(3) : 1;
  if (!takes_one && request.bad_words.empty() && clients_.size() % 4 == 2) {
    request.searches_beams = true;
    request.choices_per_prompt = 1 + below(4);
    request.max_tokens = std::min(*request.max_tokens, 24);
    request.stop.clear();
  }
}

void simulated_requests::draw_scores(generation_request& request, const context_snapshot& context) {
  if (!scenario_.has_scores || request.new_context || below(2) == 0) {
    return;
  }
  request.max_tokens = below(3) == 0 && !request.searches_beams ? 0 : request.max_tokens;
  if (!context.content.window.is_set()) {
    request.scores = {.echoes = true,
                      .prompt_logprobs = 0,
                      .readouts = {.hidden_state = below(2) == 0 && !request.searches_beams},
                      .is_streamed = true};
  }
}

}  // namespace troupe::test
