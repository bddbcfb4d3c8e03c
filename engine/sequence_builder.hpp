#pragma once

#include <cstdint>
#include <stop_token>
#include <vector>

#include "cache/context_command.hpp"
#include "engine/request.hpp"
#include "engine/sequence.hpp"
#include "engine/served_model.hpp"
#include "text/answers/answer_plan.hpp"

namespace troupe {

struct encoded_request {
  std::vector<sequence_spec> sequences;
  std::vector<context_commit> drafts;  ///< One if the request is to be kept, without its answer.
  answer_plan plan;
};

std::size_t prompt_bytes(const prompt& input);

/// Checks a request against the model and makes a sequence of each choice, or throws `error`.
/// `fresh_seed` serves a request that brings no seed. `context` is the one that it names.
/// Images take long, and are given up once the request is `abandoned`.
encoded_request build_sequences(const served_model& model, const generation_request& request,
                                stream_id stream, std::uint64_t fresh_seed,
                                const context_snapshot& context = {},
                                const std::stop_token& abandoned = {});

}  // namespace troupe
