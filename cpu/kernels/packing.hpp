#pragma once

// `transpose_units` and `round_block` are all shuffles, so each architecture has its own.

#if defined(__aarch64__)
#include "cpu/kernels/neon_packing.hpp"
#else
#include "cpu/kernels/avx2_packing.hpp"
#endif
