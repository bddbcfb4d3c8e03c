#pragma once

#include "http/field.hpp"

namespace troupe {

/// Throws `error` if the body uses a known field that the server cannot honour: to drop it would
/// silently give another answer than the caller asked for.
void refuse_unsupported_fields(const field& body);

/// For the other routes that take a prompt: the fields that only completions and chat honour.
void refuse_completion_fields(const field& body);

}  // namespace troupe
