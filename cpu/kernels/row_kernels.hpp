#pragma once

#include <cmath>
#include <cstring>

#include "base/scaled_row.hpp"
#include "cpu/kernels/kernel_set.hpp"
#include "cpu/kernels/vector_math.hpp"

namespace troupe::kernels {

template <class V>
void add(float* to, const float* from, int size) {
  for (int i = 0; i < size; i += V::lanes) {
    V::store_first(to + i, size - i,
                   V::load_first(to + i, size - i) + V::load_first(from + i, size - i));
  }
}

template <class V>
void normalize(float* out, const float* in, int size, const norm_params& norm) {
  float mean = 0;
  if (norm.kind == norm_kind::layer) {
    auto sums = V::splat(0);
    for (int i = 0; i < size; i += V::lanes) {
      sums += V::load_first(in + i, size - i);
    }
    mean = sum_of_lanes<V>(sums) / static_cast<float>(size);
  }
  const auto centered = [&](int i) { return V::load_first(in + i, size - i, mean) - mean; };
  auto squares = V::splat(0);
  for (int i = 0; i < size; i += V::lanes) {
    squares = V::multiply_add(centered(i), centered(i), squares);
  }
  const float scale = 1 / sqrtf(sum_of_lanes<V>(squares) / static_cast<float>(size) + norm.epsilon);
  for (int i = 0; i < size; i += V::lanes) {
    const auto bias = norm.bias != nullptr ? V::load_first(norm.bias + i, size - i) : V::splat(0);
    const auto weight = V::load_first(norm.weight + i, size - i);
    V::store_first(out + i, size - i, V::multiply_add(centered(i) * scale, weight, bias));
  }
}

template <class V>
void soft_cap(float* values, int size, float limit) {
  const float inverse = 1 / limit;
  for (int i = 0; i < size; i += V::lanes) {
    V::store_first(values + i, size - i,
                   limit * tanh<V>(V::load_first(values + i, size - i) * inverse));
  }
}

template <class V>
void rotate(float* head, int size, const float* rotation) {
  const int half = size / 2;
  for (int i = 0; i < half; i += V::lanes) {
    const auto cosine = V::load_first(rotation + i, half - i);
    const auto sine = V::load_first(rotation + half + i, half - i);
    const auto x = V::load_first(head + i, half - i);
    const auto y = V::load_first(head + half + i, half - i);
    V::store_first(head + i, half - i, x * cosine - y * sine);
    V::store_first(head + half + i, half - i, y * cosine + x * sine);
  }
}

/// Values beyond f16's range saturate: an infinite key would turn every later score into NaN.
template <class V>
void narrow(std::byte* to, number_type type, const float* from, int size) {
  if (type == number_type::f32) {
    std::memcpy(to, from, sizeof(float) * size);
    return;
  }
  if (type == number_type::bf16) {
    for (int i = 0; i < size; ++i) {
      store_number(type, to, i, from[i]);
    }
    return;
  }
  for (int i = 0; i < size; i += V::lanes) {
    V::store_f16(to + 2 * i,
                 V::max(V::splat(-largest_f16), V::min(V::splat(largest_f16), V::load(from + i))));
  }
}

template <class V>
void store_head(const kv_pages& pages, number_type type, int position, const float* key,
                const float* value, int size) {
  const std::size_t number_bytes = size_of(type);
  const int page = position / page_tokens;
  const int place = position % page_tokens;
  if (is_scaled(type)) {
    store_scaled_row(type, {key, key + size}, pages.keys(page) + place, page_tokens,
                     pages.key_scale(position));
    if (value != nullptr) {
      store_scaled_row(type, {value, value + size}, pages.values(page) + place * size, 1,
                       pages.value_scale(position));
    }
    return;
  }
  if (value != nullptr) {
    narrow<V>(pages.values(page) + number_bytes * place * size, type, value, size);
  }

  std::byte narrowed[max_head_size * sizeof(float)];
  narrow<V>(narrowed, type, key, size);
  std::byte* column = pages.keys(page) + number_bytes * place;
  for (int i = 0; i < size; ++i) {
    // Two calls, because only a constant size compiles to a plain move.
    number_bytes == 2 ? std::memcpy(column + 2 * page_tokens * i, narrowed + 2 * i, 2)
                      : std::memcpy(column + 4 * page_tokens * i, narrowed + 4 * i, 4);
  }
}

template <class V>
float maximum(const float* values, int count) {
  auto best = V::splat(-INFINITY);
  // A maximum forgets a NaN. A sum keeps it, and without positive terms makes none of its own.
  auto negatives = V::splat(0);
  for (int i = 0; i < count; i += V::lanes) {
    const auto next = V::load_first(values + i, count - i, -INFINITY);
    best = V::max(next, best);
    negatives += V::min(V::splat(0), next);
  }
  return sum_of_lanes<V>(negatives) <= 0 ? max_of_lanes<V>(best) : NAN;
}

template <class V>
float exponentiate(float* out, const float* values, int count, float shift, float scale) {
  // Tens of thousands of tiny terms would be lost beside a large one in a single f32 sum.
  constexpr int stretch = 32 * V::lanes;
  double total = 0;
  for (int first = 0; first < count; first += stretch) {
    auto sums = V::splat(0);
    for (int i = first; i < count && i < first + stretch; i += V::lanes) {
      const auto weights =
          exp<V>((V::load_first(values + i, count - i, -INFINITY) - shift) * scale);
      V::store_first(out + i, count - i, weights);
      sums += weights;
    }
    total += sum_of_lanes<V>(sums);
  }
  return static_cast<float>(total);
}

}  // namespace troupe::kernels
