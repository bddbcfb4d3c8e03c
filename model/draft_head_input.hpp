#pragma once

#include "model/decoder_pass.hpp"

namespace troupe {

/// Stands in a draft head's pass for the embedding: makes the residual from the step's tokens and
/// `parts.states`. Its calls depend on those, so the step must not be a replayed one.
void make_draft_head_input(const decoder_parts& parts, int rows);

/// Each row's normed embedding beside its normed state, as that call has left them.
tensor_view joined_rows(const decoder_parts& parts, int rows);

}  // namespace troupe
