#pragma once

#include "cpu/kernels/unpack.hpp"

namespace troupe::kernels {

/// The ways to sum a run's products, all of them exact.
enum class byte_sum {
  /// For levels of up to 5 bits, or 6 in half a block, whose sum fits 16 bits. Sums of the unsigned
  /// bytes may wrap on the way, since they start from what cancels the centre.
  in_halves,
  /// Two products of whole bytes fit 16 bits only if neither is unsigned, so the weights' signs
  /// move to the inputs, which are never -128.
  with_signs,
  /// The same, but an input's bits are flipped in place of its sign, which more of a core's ports
  /// can do. It needs `run_signs`, and so pays only for many rows.
  with_flips,
  by_dot,
};

template <class V>
constexpr byte_sum byte_sum_for(bool is_wide, byte_sum wide_sum) {
  if (V::has_byte_dot) {
    return byte_sum::by_dot;
  }
  return is_wide ? wide_sum : byte_sum::in_halves;
}

template <class V, int Steps>
struct run_signs {
  word_pair<V> masks[Steps];  ///< A negative weight's byte is all ones.
  /// A flipped x is -x - 1, so the sums start from the sizes of the negative weights.
  word_pair<V> start;

  /// Leaves the weights' sizes.
  [[gnu::always_inline]] void take_from(word_pair<V>* weights) {
    word_pair<V> negatives = {};
    const auto take = [](words_of<V>& bytes, words_of<V>& mask, words_of<V>& sum) {
      mask = V::negative_bytes(bytes);
      bytes = V::byte_sizes(bytes);
      sum = V::add_halves(sum, V::multiply_bytes(bytes, mask));
    };
    TROUPE_UNROLL
    for (int step = 0; step < Steps; ++step) {
      take(weights[step].first, masks[step].first, negatives.first);
      take(weights[step].second, masks[step].second, negatives.second);
    }
    start.first = -V::join_halves(negatives.first);
    start.second = -V::join_halves(negatives.second);
  }
};

/// A run's integer sums for `Rows` rows and two vectors of columns, held in registers.
template <class V, byte_sum Sum, int Steps, int Rows>
struct integer_tile {
  word_pair<V> sums[Rows];

  /// `weights(step)` gives unpacked bytes.
  template <class Weights>
  [[gnu::always_inline]] integer_tile(const rounded_run<Steps>* rows, Weights weights,
                                      const run_signs<V, Steps>* signs = nullptr) {
    TROUPE_UNROLL
    for (int row = 0; row < Rows; ++row) {
      if constexpr (Sum == byte_sum::with_flips) {
        copy_pair(sums[row], signs->start);
      } else {
        const words_of<V> start = splat(Sum == byte_sum::with_signs ? 0 : rows[row].start);
        sums[row] = {start, start};
      }
    }
    TROUPE_UNROLL
    for (int step = 0; step < Steps; ++step) {
      const word_pair<V> bytes = weights(step);
      const word_pair<V> masks =
          Sum == byte_sum::with_flips ? copy_of(signs->masks[step]) : word_pair<V>{};
      TROUPE_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const words_of<V> inputs = splat(rows[row].codes[step]);
        sums[row].first = add_products(sums[row].first, bytes.first, inputs ^ masks.first);
        sums[row].second = add_products(sums[row].second, bytes.second, inputs ^ masks.second);
      }
    }
  }

  /// Each total takes its runs in order, so a row's bits do not depend on its tile.
  [[gnu::always_inline]] void add_to(vector_pair<V>* totals, const rounded_run<Steps>* rows,
                                     const vector_pair<V>& scales) const {
    TROUPE_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const auto scale = V::splat(rows[row].scale);
      auto& [first, second] = totals[row];
      first = V::multiply_add(value_of(sums[row].first), scales.first * scale, first);
      second = V::multiply_add(value_of(sums[row].second), scales.second * scale, second);
    }
  }

  [[gnu::always_inline]] static void add_offsets(vector_pair<V>* totals,
                                                 const rounded_run<Steps>* rows,
                                                 const vector_pair<V>& addends) {
    TROUPE_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const auto sum = V::splat(rows[row].sum);
      auto& [first, second] = totals[row];
      first = V::multiply_add(addends.first, sum, first);
      second = V::multiply_add(addends.second, sum, second);
    }
  }

private:
  [[gnu::always_inline]] static words_of<V> splat(std::uint32_t word) {
    return words_of<V>{} + word;
  }

  [[gnu::always_inline]] static words_of<V> add_products(words_of<V> sum, words_of<V> weights,
                                                         words_of<V> inputs) {
    if constexpr (Sum == byte_sum::by_dot) {
      sum = V::dot_bytes(sum, weights, inputs);
    } else if constexpr (Sum == byte_sum::in_halves) {
      sum = V::add_halves(sum, V::multiply_bytes(weights, inputs));
    } else if constexpr (Sum == byte_sum::with_flips) {
      sum += V::join_halves(V::multiply_bytes(weights, inputs));
    } else {
      sum += V::join_halves(
          V::multiply_bytes(V::byte_sizes(weights), V::times_signs(inputs, weights)));
    }
    // Otherwise g++ reorders the sums of integers, and spills their terms to the stack.
#if defined(__aarch64__)
    asm("" : "+w"(sum));
#else
    asm("" : "+v"(sum));
#endif
    return sum;
  }

  [[gnu::always_inline]] static vector_of<V> value_of(words_of<V> sum) {
    if constexpr (Sum == byte_sum::in_halves) {
      sum = V::join_halves(sum);
    }
    return to_floats<V>(sum);
  }
};

}  // namespace troupe::kernels
