#pragma once

#include "http/field.hpp"

namespace troupe {

/// Throws `error` if the body uses a known field that the server cannot honour: to drop it would
/// silently give another answer than the caller asked for.
void refuse_unsupported_fields(const field& body);

/// For the routes that take a prompt and can neither continue a context nor score.
void refuse_context_fields(const field& body);

}  // namespace troupe
