#pragma once

// One of `count` matrices whose rows, or columns, take turns in a stored one that has all its own
// columns. Nothing is read until the result is.

#include "base/stored_tensor.hpp"

namespace troupe {

stored_tensor every_nth_row(const stored_tensor& whole, int first, int count);

/// Not for a quantized one.
stored_tensor every_nth_column(const stored_tensor& whole, int first, int count);

}  // namespace troupe
