#pragma once

#include <cstdint>
#include <span>

#include "base/json.hpp"
#include "engine/answer_rules.hpp"
#include "engine/request.hpp"
#include "engine/served_model.hpp"
#include "text/answers/answer_plan.hpp"

namespace troupe {

/// What the answers to a request may hold beside their content. `tools` are its usable tools, and
/// `prompt_tokens` those of its prompt, which may have opened or closed the reasoning.
answer_plan plan_answer(const served_model& model, const generation_request& request,
                        const json& tools, std::span<const token_id> prompt_tokens,
                        std::uint64_t id_seed);

/// What makes an answer keep to the request's constraint and its choice of tools. The plan learns
/// whether its calls are enforced.
answer_rules rules_for(const served_model& model, const generation_request& request,
                       const json& tools, answer_plan& plan);

}  // namespace troupe
