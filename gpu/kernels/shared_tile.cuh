#pragma once

#include <cstdint>

#include "gpu/kernels/threads.cuh"

namespace troupe::gpu {

/// The 16-bit numbers in one asynchronous copy, and in one row of `ptx::load_matrices`.
constexpr int chunk_numbers = 8;

/// Rows of 16-bit numbers in shared memory.
template <int Rows, int Columns>
struct shared_tile {
  /// One more chunk puts the eight rows of a matrix into different banks.
  static constexpr int pitch = Columns + chunk_numbers;

  static constexpr int row_chunks = Columns / chunk_numbers;

  std::uint16_t numbers[Rows * pitch];

  /// The first that this thread fetches. Eight lanes write at once, and if they fill two rows,
  /// those have different banks only four rows apart.
  __device__ static int own_row() {
    const int row = thread_index() / row_chunks;
    return row_chunks == 4 ? row / 8 * 8 + row % 2 * 4 + row / 2 % 4 : row;
  }

  /// The block starts to fill `Count` rows, of which the first `present_rows` come from `from`, as
  /// far as `present_columns`. All else becomes zero.
  template <int Threads, int Count = Rows>
  __device__ void fetch(int first_row, const std::uint16_t* from, int stride, int present_rows,
                        int present_columns) {
    constexpr int rows_at_once = Threads / row_chunks;
    static_assert(Threads % row_chunks == 0 && Count % rows_at_once == 0);
    const int column = thread_index() % row_chunks * chunk_numbers;
    const int row = own_row();
    const int rows_left = column < present_columns ? present_rows - row : 0;
    from += row * stride + column;
    std::uint16_t* to = numbers + (first_row + row) * pitch + column;
#pragma unroll
    for (int down = 0; down < Count; down += rows_at_once) {
      ptx::copy_async(to + down * pitch, from, down < rows_left);
      from += rows_at_once * stride;
    }
  }

  /// As `fetch`, for rows of any width that follow each other. Further columns stay as they are.
  template <int Threads, int Count>
  __device__ void fetch_wide(int first_row, const std::uint16_t* from, int width,
                             int present_rows) {
#pragma unroll 1
    for (int row = warp_index(); row < Count; row += Threads / warp_threads) {
#pragma unroll
      for (int done = 0; done < Columns; done += warp_threads * chunk_numbers) {
        if (const int column = done + lane_index() * chunk_numbers; column < width) {
          ptx::copy_async(numbers + (first_row + row) * pitch + column, from + row * width + column,
                          row < present_rows);
        }
      }
    }
  }

  /// Where the rows that a thread fetches come from. A negative one becomes zeros.
  template <int Threads>
  struct own_sources {
    static constexpr int rows_at_once = Threads / row_chunks;
    static constexpr int count = Rows / rows_at_once;

    template <class SourceOf>
    __device__ explicit own_sources(SourceOf source_of) {
#pragma unroll
      for (int i = 0; i < count; ++i) {
        rows[i] = source_of(own_row() + i * rows_at_once);
      }
    }

    __device__ int row(int index) const { return rows[index]; }

    int rows[count];
  };

  /// The same in one register: the lanes that fetch the same rows know one each.
  template <int Threads>
  struct pooled_sources {
    static_assert(own_sources<Threads>::count <= row_chunks && row_chunks <= warp_threads);

    template <class SourceOf>
    __device__ explicit pooled_sources(SourceOf source_of)
        : known(source_of(own_row() + thread_index() % own_sources<Threads>::count *
                                          own_sources<Threads>::rows_at_once)) {}

    __device__ int row(int index) const {
      return __shfl_sync(whole_warp, known, index, row_chunks);
    }

    int known;
  };

  /// As `fetch`, for rows that lie anywhere.
  template <int Threads, class Sources>
  __device__ void gather(const Sources& sources, const std::uint16_t* from, int stride,
                         int present_columns) {
    const int column = thread_index() % row_chunks * chunk_numbers;
    std::uint16_t* to = numbers + own_row() * pitch + column;
#pragma unroll
    for (int i = 0; i < own_sources<Threads>::count; ++i) {
      const int row = sources.row(i);
      ptx::copy_async(to + i * own_sources<Threads>::rows_at_once * pitch,
                      from + static_cast<std::size_t>(max(row, 0)) * stride + column,
                      row >= 0 && column < present_columns);
    }
  }

  /// A 16 x 16 square, as its 8 x 8 quarters: top left, bottom left, top right, bottom right.
  __device__ const std::uint16_t* square(int row, int column) const {
    return numbers + (lane_index() % 16 * pitch + lane_index() / 16 * 8) + (row * pitch + column);
  }

  /// 8 rows of 32 numbers, as 8 x 8 parts from left to right.
  __device__ const std::uint16_t* strip(int row, int column) const {
    return numbers + (lane_index() % 8 * pitch + lane_index() / 8 * 8) + (row * pitch + column);
  }
};

}  // namespace troupe::gpu
