#pragma once

#include <numbers>

#include "base/operation_params.hpp"

namespace troupe::kernels {

template <class V>
using vector_of = typename V::vector;

template <class V>
float sum_of_lanes(vector_of<V> value) {
#pragma GCC unroll 4
  for (int distance = V::lanes / 2; distance > 0; distance /= 2) {
    value += V::exchange(value, distance);
  }
  return value[0];
}

template <class V>
float max_of_lanes(vector_of<V> value) {
#pragma GCC unroll 4
  for (int distance = V::lanes / 2; distance > 0; distance /= 2) {
    value = V::max(value, V::exchange(value, distance));
  }
  return value[0];
}

/// Within 2 ulp, and exactly 1 at 0. It is 0 below -60, which no sum can notice and which keeps
/// slow subnormal numbers out of the products that follow.
template <class V>
[[gnu::always_inline]] inline vector_of<V> exp(vector_of<V> x) {
  const auto lowest = V::splat(-60);
  const auto clamped = V::max(lowest, V::min(V::splat(88), x));
  // Adding this rounds to an integer n, and leaves n + 127 in the lowest bits.
  const auto rounder = V::splat(0x1.8p23F + 127);
  const auto shifted = V::multiply_add(clamped, V::splat(std::numbers::log2e_v<float>), rounder);
  const auto n = shifted - rounder;
  // x = n ln 2 + r, with ln 2 in two parts so that the first product is exact.
  constexpr float ln2_high = 0x1.62ep-1F;
  constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);
  const auto r =
      V::multiply_add(n, V::splat(-ln2_low), V::multiply_add(n, V::splat(-ln2_high), clamped));
  auto series = V::splat(1.0F / 720);
  series = V::multiply_add(series, r, V::splat(1.0F / 120));
  series = V::multiply_add(series, r, V::splat(1.0F / 24));
  series = V::multiply_add(series, r, V::splat(1.0F / 6));
  series = V::multiply_add(series, r, V::splat(1.0F / 2));
  series = V::multiply_add(series, r, V::splat(1));
  series = V::multiply_add(series, r, V::splat(1));
  return V::zero_where_less(series * V::template shift_left<23>(shifted), x, lowest);
}

/// Within 3 ulp. Near 0, where exp(2 x) - 1 cancels, Lambert's continued fraction takes over.
template <class V>
[[gnu::always_inline]] inline vector_of<V> tanh(vector_of<V> x) {
  const auto square = x * x;
  const auto border = V::splat(0.5F);
  // On the border both fractions count, and their mediant lies between them.
  const auto either = [&](vector_of<V> near, vector_of<V> far) {
    return V::zero_where_less(near, border, square) + V::zero_where_less(far, square, border);
  };
  const auto growth = exp<V>(x + x);
  return either(V::multiply_add(x * square, square * (1.0F / 945) + 1.0F / 9, x), growth - 1.0F) /
         either(V::multiply_add(square, square * (1.0F / 63) + 4.0F / 9, V::splat(1)),
                growth + 1.0F);
}

/// x times the normal distribution, which is max(x, 0) less |x| times the tail beyond |x|. That
/// needs no division. The tail's logarithm is fitted for the least error of the tail: 1.2e-7.
template <class V>
[[gnu::always_inline]] inline vector_of<V> gelu(vector_of<V> x) {
  const auto size = V::min(V::splat(12), V::max(x, -x));  // From there on the tail is 0.
  auto series = V::splat(1.32890345e-5F);
  series = V::multiply_add(series, size, V::splat(-4.56495764e-4F));
  series = V::multiply_add(series, size, V::splat(5.37490612e-3F));
  series = V::multiply_add(series, size, V::splat(-3.67127582e-2F));
  series = V::multiply_add(series, size, V::splat(-0.318196356F));
  series = V::multiply_add(series, size, V::splat(-0.797896981F));
  series = V::multiply_add(series, size, V::splat(-std::numbers::ln2_v<float> + 0x1p-22F));
  return V::multiply_add(-size, exp<V>(series), V::max(V::splat(0), x));
}

template <class V>
[[gnu::always_inline]] inline vector_of<V> times_sigmoid(vector_of<V> x, vector_of<V> argument) {
  return x / (1.0F + exp<V>(V::min(V::splat(60), -argument)));
}

template <class V>
[[gnu::always_inline]] inline vector_of<V> activate(activation function, vector_of<V> x) {
  constexpr float twice_root_2_over_pi = 1.5957691216F;
  switch (function) {
    case activation::none:
      break;
    case activation::silu:
      return times_sigmoid<V>(x, x);
    case activation::gelu_tanh:  // (1 + tanh y) / 2 = sigmoid(2 y)
      return times_sigmoid<V>(x, twice_root_2_over_pi * (x + 0.044715F * x * x * x));
    case activation::gelu:
      return gelu<V>(x);
    case activation::tanh:
      return tanh<V>(x);
    case activation::clamped_swiglu:
      x = V::min(V::splat(swiglu_limit), x);
      return times_sigmoid<V>(x, swiglu_slope * x);
  }
  return x;
}

/// What an activated gate multiplies.
template <class V>
[[gnu::always_inline]] inline vector_of<V> gated_value(activation function, vector_of<V> value) {
  if (function != activation::clamped_swiglu) {
    return value;
  }
  return V::max(V::splat(-swiglu_limit), V::min(V::splat(swiglu_limit), value)) + 1.0F;
}

}  // namespace troupe::kernels
