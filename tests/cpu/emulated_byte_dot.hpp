#pragma once

#include "cpu/kernels/kernel_set.hpp"

namespace troupe::test {

/// The AVX2 kernels with VNNI's way of summing bytes, and its instruction spelled out. It tests
/// that path on processors that lack it.
kernel_set emulated_byte_dot_kernels();

}  // namespace troupe::test
