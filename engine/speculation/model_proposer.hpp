#pragma once

#include <functional>
#include <memory>

#include "base/draft_model.hpp"
#include "base/time.hpp"
#include "engine/speculation/proposer.hpp"

namespace troupe {

/// Drafts with a model, a token of every sequence in each pass. If it `is_adaptive`, it makes a
/// pass only while that is likely to save more time than it takes.
std::unique_ptr<proposer> make_model_proposer(draft_model& model, bool is_adaptive,
                                              std::function<time_point()> now);

}  // namespace troupe
