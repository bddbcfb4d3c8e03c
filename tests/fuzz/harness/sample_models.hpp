#pragma once

#include <vector>

#include "engine/served_model.hpp"

namespace troupe::fuzz {

/// Models that generate, with templates that treat tools and reasoning in different ways. They
/// refuse to compile a grammar, with `queue_full`: that is XGrammar's work, and takes seconds.
const std::vector<served_model>& chat_models();

/// A model for embeddings, and a cross-encoder.
const std::vector<served_model>& pooling_models();

}  // namespace troupe::fuzz
