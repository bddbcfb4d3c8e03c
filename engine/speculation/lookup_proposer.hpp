#pragma once

#include <memory>

#include "engine/speculation/proposer.hpp"

namespace troupe {

enum class lookup_text {
  sequence,    ///< The prompt, and the answer so far.
  prediction,  ///< The request's.
};

/// Guesses that an answer goes on as a text does where that has the answer's last tokens.
std::unique_ptr<proposer> make_lookup_proposer(lookup_text text);

}  // namespace troupe
