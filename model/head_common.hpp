#pragma once

// What the readers of both kinds of draft head have in common.

#include <string_view>

#include "model/config.hpp"
#include "model/model_spec.hpp"

namespace troupe {

/// Whether one of the config's `architectures` has `part` in its name.
bool names_architecture(const config& model, std::string_view part);

/// Throws `error` if the head's value for `key` is not the target's.
void require_same(const config& model, std::string_view key, int own, int targets);

/// Makes a head of a family's spec. A head's names are whole ones.
model_spec as_head(model_spec spec, const model_spec& target, draft_head_spec head);

}  // namespace troupe
