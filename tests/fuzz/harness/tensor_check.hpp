#pragma once

#include "base/stored_tensor.hpp"

namespace troupe::fuzz {

/// Reads the first and the last row, as a backend would. Asserts that a tensor which was handed
/// out lies within its file.
void check_tensor(stored_tensor tensor);

}  // namespace troupe::fuzz
