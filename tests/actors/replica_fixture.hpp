#pragma once

// For the tests of a runtime with several replicas or ranks.

#include <vector>

#include "actors/runtime.hpp"
#include "tests/actors/reader.hpp"
#include "tests/support/async_model.hpp"
#include "tests/support/letter_model.hpp"

namespace troupe::test {

using tokens = std::vector<token_id>;

constexpr scheduler_limits limits{.max_running = 3,
                                  .max_unfinished = 8,
                                  .max_step_tokens = 32,
                                  .block_tokens = 16,
                                  .blocks = 80,
                                  .always_plan_ahead = true};

inline generation_request request_for(tokens prompt, int max_tokens = 5) {
  return {.prompts = {std::move(prompt)}, .max_tokens = max_tokens};
}

/// Gives the cached tokens of a request that has to get its true answer.
inline int ask(generation_service& service, const tokens& prompt, int max_tokens = 5) {
  const auto heard = reader(service, request_for(prompt, max_tokens)).wait();
  CHECK(heard.generated == hashing_model::answer(prompt, max_tokens, 3));
  return heard.cached_tokens;
}

/// Stays unfinished, since nobody acknowledges its tokens.
inline reader occupy(generation_service& service, tokens prompt) {
  return {service, request_for(std::move(prompt), 400)};
}

}  // namespace troupe::test
