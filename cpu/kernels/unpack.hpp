#pragma once

#include <cstring>
#include <type_traits>

#include "cpu/kernels/coded_layout.hpp"
#include "cpu/kernels/tile.hpp"

// With a sanitizer's checks in each copy, unrolling would take minutes to compile.
#ifdef __SANITIZE_ADDRESS__
#define TROUPE_UNROLL
#else
#define TROUPE_UNROLL _Pragma("GCC unroll 8")
#endif

namespace troupe::kernels {

template <class V>
using words_of = typename V::words;

template <class V>
struct word_pair {
  words_of<V> first;
  words_of<V> second;
};

template <class V>
[[gnu::always_inline]] inline vector_of<V> to_floats(words_of<V> integers) {
  return __builtin_convertvector(reinterpret_cast<typename V::signed_words>(integers),
                                 vector_of<V>);
}

/// Unpacks a block's codes to bytes.
template <class V, int Bits, level_kind Levels = level_kind::centred>
struct code_unpacker {
  static constexpr bool is_wide = Bits == 8 || Levels == level_kind::nonlinear;
  /// Of the runs of such codes in the files that people have.
  static constexpr int usual_steps = Bits < 4 || Bits == 6 ? block_steps / 2 : block_steps;
  static constexpr std::size_t step_bytes = sizeof(word_pair<V>);
  static constexpr std::size_t block_bytes = Bits * step_bytes;

  [[gnu::always_inline]] static word_pair<V> step(const coded_layout& layout,
                                                  const std::byte* block, int index) {
    return {bytes(layout, block, index), bytes(layout, block + sizeof(words_of<V>), index)};
  }

private:
  static constexpr std::uint32_t each_byte = 0x01010101;

  [[gnu::always_inline]] static words_of<V> bytes(const coded_layout& layout,
                                                  const std::byte* block, int index) {
    const words_of<V> codes = plane<8>(block, index) | plane<4>(block, index) |
                              plane<2>(block, index) | plane<1>(block, index);
    if constexpr (Levels != level_kind::centred) {
      return V::look_up(layout.table, codes);
    } else {
      return Bits == 8 ? codes ^ (layout.flip * each_byte) : codes;
    }
  }

  /// Gives the plane's bits in their place within the codes.
  template <int Width>
  [[gnu::always_inline]] static words_of<V> plane(const std::byte* block, int index) {
    words_of<V> stored = {};
    if constexpr ((Bits & Width) != 0) {
      constexpr int lower_bits = Bits & -(2 * Width);
      std::memcpy(&stored, block + (lower_bits + index * Width / 8) * step_bytes, sizeof(stored));
      const int shift = index * Width % 8 - lower_bits;
      stored = shift >= 0 ? stored >> shift : stored << -shift;
      stored &= (((1U << Width) - 1) << lower_bits) * each_byte;
    }
    return stored;
  }
};

/// Calls `action` with the format's `code_unpacker`.
template <class V, class Action>
void with_unpacker(const quantization& format, const Action& action) {
  if (format.levels == level_kind::nonlinear) {
    return action(code_unpacker<V, 4, level_kind::nonlinear>());
  }
  if (format.levels == level_kind::fp4) {
    return action(code_unpacker<V, 4, level_kind::fp4>());
  }
  switch (format.bits) {
    case 2:
      return action(code_unpacker<V, 2>());
    case 3:
      return action(code_unpacker<V, 3>());
    case 4:
      return action(code_unpacker<V, 4>());
    case 5:
      return action(code_unpacker<V, 5>());
    case 6:
      return action(code_unpacker<V, 6>());
    default:
      return action(code_unpacker<V, 8>());
  }
}

/// Walks along a panel. Its branches on the format go the same way each time, and cost less than
/// memory takes to deliver a block.
template <class V>
struct panel_cursor {
  const std::byte* at;
  // Of the run at hand, whose weights are scale * (byte - centre) + addend.
  vector_pair<V> scales = {};
  vector_pair<V> addends = {};

  vector_pair<V> span_scales = {};
  vector_pair<V> span_offsets = {};
  int runs_left = 0;    ///< Of the group.
  int inputs_left = 0;  ///< Of the span.

  [[gnu::always_inline]] const std::byte* take(std::size_t size_bytes) {
    at += size_bytes;
    return at - size_bytes;
  }

  /// Comes after the codes of the run's block are taken.
  [[gnu::always_inline]] void begin_run(const coded_layout& layout) {
    if (runs_left == 0) {
      runs_left = layout.runs_per_group;
      begin_group(layout);
    }
    --runs_left;
  }

private:
  [[gnu::always_inline]] void begin_group(const coded_layout& layout) {
    const quantization& format = layout.format;
    const bool is_free = format.offsets == offset_kind::free;
    if (format.has_spans) {
      if (inputs_left == 0) {
        inputs_left = span_inputs;
        span_scales = take_numbers(format.scale_type);
        span_offsets = is_free ? take_numbers(format.scale_type) : vector_pair<V>{};
      }
      inputs_left -= format.group;
      scales = take_steps(span_scales);
    } else {
      scales = take_numbers(format.scale_type);
    }
    if (!layout.has_offsets) {
      return;
    }
    vector_pair<V> offsets = {};
    if (is_free) {
      offsets = format.has_spans ? take_steps(span_offsets) : take_numbers(format.scale_type);
    } else if (format.offsets == offset_kind::zero_points) {
      offsets = take_steps(scales);
    }
    addends = {V::multiply_add(scales.first, V::splat(layout.lift), -offsets.first),
               V::multiply_add(scales.second, V::splat(layout.lift), -offsets.second)};
  }

  [[gnu::always_inline]] vector_pair<V> take_numbers(number_type type) {
    constexpr std::size_t half_bytes = 2 * V::lanes;
    if (type == number_type::f16) [[likely]] {
      return {V::load_f16(take(half_bytes)), V::load_f16(take(half_bytes))};
    }
    if (type == number_type::bf16) {
      return {V::load_bf16(take(half_bytes)), V::load_bf16(take(half_bytes))};
    }
    const auto* numbers = reinterpret_cast<const float*>(take(sizeof(vector_pair<V>)));
    return {V::load(numbers), V::load(numbers + V::lanes)};
  }

  [[gnu::always_inline]] vector_pair<V> take_steps(const vector_pair<V>& factors) {
    return {factors.first * V::load_int8(take(V::lanes)),
            factors.second * V::load_int8(take(V::lanes))};
  }
};

/// Asks memory for a share of each run's bytes, at a distance.
template <class V>
struct run_prefetcher {
  const std::byte* next = nullptr;
  int lines = 0;
  int stride_bytes = 0;

  /// `passes` over the same runs share the work, so that memory stays busy during them all.
  run_prefetcher(const coded_layout& layout, const std::byte* first, int passes) : next(first) {
    const int shares = layout.blocks * (block_steps / layout.run_steps) * passes;
    const int share_bytes = (static_cast<int>(layout.panel_bytes) + shares - 1) / shares;
    lines = (share_bytes - 1) / static_cast<int>(cache_line_bytes) + 1;
    stride_bytes = (share_bytes + lines - 1) / lines;
  }

  [[gnu::always_inline]] void advance() {
    int left = lines;
    do {
      __builtin_prefetch(next);
      next += stride_bytes;
    } while (--left > 0);
  }
};

/// As much of a panel, unpacked, as stays in L1 while all tiles of rows pass by.
template <class V>
struct unpacked_blocks {
  static constexpr int most_blocks = 256 / V::lanes;

  word_pair<V> bytes[most_blocks * block_steps];
  // By run.
  vector_pair<V> scales[2 * most_blocks];
  vector_pair<V> addends[2 * most_blocks];  ///< Only with offsets.

  [[gnu::noinline]] void fill(const coded_layout& shared_layout, panel_cursor<V>& shared_cursor,
                              int blocks, run_prefetcher<V>& shared_ahead) {
    with_unpacker<V>(shared_layout.format, [&]<class Unpacker>(Unpacker) {
      // Copies, which the compiler knows that no store of a vector changes.
      const coded_layout layout = shared_layout;
      panel_cursor<V> cursor = shared_cursor;
      run_prefetcher<V> ahead = shared_ahead;
      for (int block = 0, run = 0, end = blocks; block < end; ++block) {
        const std::byte* codes = cursor.take(Unpacker::block_bytes);
        TROUPE_UNROLL
        for (int step = 0; step < block_steps; ++step) {
          copy_pair(bytes[block * block_steps + step], Unpacker::step(layout, codes, step));
        }
        for (int step = 0; step < block_steps; step += layout.run_steps, ++run) {
          ahead.advance();
          cursor.begin_run(layout);
          copy_pair(scales[run], cursor.scales);
          if (layout.has_offsets) {
            copy_pair(addends[run], cursor.addends);
          }
        }
      }
      shared_cursor = cursor;
      shared_ahead = ahead;
    });
  }
};

}  // namespace troupe::kernels
