// The product with a quantized matrix on tensor cores. A sum is cut into stretches at places that
// depend on its length alone, and their sums are added in order. With few tiles each stretch gets a
// block, so that all multiprocessors read weights, and the bits stay the same.

#include <algorithm>
#include <type_traits>

#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/product_tile.cuh"
#include "gpu/kernels/unpacking.cuh"

namespace troupe::gpu {
namespace {

/// Two use each input twice, and halve what a round costs beside its weights.
constexpr int warp_strips = 2;
constexpr int tile_strips = warp_strips * tile_threads / warp_threads;

/// In slices. A shorter stretch would move about as many bytes of sums as of weights.
constexpr int least_stretch = 4;
constexpr int most_stretches = 16;

/// What the smallest supported GPU grants a block. The stages of the largest format fit it.
constexpr std::size_t most_shared_bytes = 99 << 10;

template <int Rows, int Stages, int Blocks>
struct packed_tiling {
  static constexpr int sums = tile_strips * strip_rows;
  static constexpr int rows = Rows;
  static constexpr int stages = Stages;
  static constexpr int blocks = Blocks;  ///< That the registers of a multiprocessor suffice for.
  static constexpr int weight_parts = warp_strips;
  static constexpr int input_parts = Rows / 8;
  /// The highest tile's two sets of sums leave few, so it works out again what others keep.
  static constexpr bool is_short_of_registers = Rows > 32;

  using input_tile = shared_tile<Rows, slice_columns>;
  using input_sources =
      std::conditional_t<!is_short_of_registers,
                         typename input_tile::template own_sources<tile_threads>,
                         typename input_tile::template pooled_sources<tile_threads>>;
  using warp_sums = float[weight_parts][input_parts][4];

  /// The inputs, and then a slice of each strip.
  static constexpr int stage_bytes(const strip_layout& layout) {
    return static_cast<int>(sizeof(input_tile)) + tile_strips * layout.slice_bytes;
  }
};

/// Without a table of tiles, all rows are one group.
struct packed_job {
  grouped_job products;
  byte_rule rule;
  int stretch;       ///< In slices.
  int block_slices;  ///< A stretch, or all.
};

template <class Tiling, class Action>
__device__ void for_each_part(Action action) {
#pragma unroll
  for (int j = 0; j < Tiling::input_parts; ++j) {
#pragma unroll
    for (int i = 0; i < warp_strips; ++i) {
      action(i, j);
    }
  }
}

/// Half of a warp copies a piece that has at most `Most` bytes.
template <int Most>
__device__ void copy_piece(std::byte* to, const std::byte* from, int bytes) {
  constexpr int at_once = 16 * warp_threads / warp_strips;
#pragma unroll
  for (int done = 0; done < Most; done += at_once) {
    ptx::copy_async_if(done < bytes, to + done, from + done);
  }
}

/// A warp's strips on their way through shared memory. Those beyond the matrix repeat its last.
template <number_type Type, class Tiling>
class strip_multiplier {
public:
  using input_tile = typename Tiling::input_tile;
  using warp_sums = typename Tiling::warp_sums;

  __device__ strip_multiplier(const packed_job& job, const weights_view& weights, int first_sum)
      : layout_(job.products.all.weights.layout), rule_(job.rule) {
    const auto strip = [&](int index) {
      return weights.strip(min(first_sum / strip_rows + index, weights.strips() - 1));
    };
    source_ = strip(lane_index() / 16) + own_byte();
#pragma unroll
    for (int i = 0; i < warp_strips; ++i) {
      const float2 units = load_own_pair(number_type::f32, strip(i) + layout_.units_start, 0);
      per_unit_[i] = {inverse_power(units.x), inverse_power(units.y)};
    }
  }

  __device__ void fetch(std::byte* stage, int slice) const {
    std::byte* to = own_slices(stage) + lane_index() / 16 * layout_.slice_bytes + own_byte();
    const int column = slice * slice_columns;
    constexpr int most_groups = slice_columns / least_group;
    copy_piece<slice_turns * plane_bytes(8)>(to, source_ + slice * layout_.slice_code_bytes,
                                             layout_.slice_code_bytes);
    to += layout_.slice_code_bytes;
    copy_piece<most_groups * 2 * strip_rows * sizeof(float)>(
        to, source_ + layout_.numbers_of(column), layout_.slice_number_bytes - own_byte());
    to += layout_.slice_number_bytes;
    copy_piece<most_groups * 2 * strip_rows>(to, source_ + layout_.steps_of(column),
                                             layout_.slice_step_bytes - own_byte());
  }

  /// Which inputs meet in an instruction is ours to choose. A lane takes consecutive ones, so no
  /// two lanes work out the factors of the same 32 weights.
  __device__ void multiply(warp_sums& sums, std::byte* stage, int slice) const {
    const std::uint16_t* own_row =
        reinterpret_cast<const input_tile*>(stage)->numbers + lane_index() / 4 * input_tile::pitch;
    const std::byte* codes = own_slices(stage);
    int column = swap_halves(lane_index() % 4 * lane_columns);
    lane_factors factors[warp_strips] = {};
#pragma unroll 1
    for (int turn = 0; turn < slice_turns; ++turn) {
      if (turn == 0 || layout_.format.group == turn_columns) {
        load_own_factors(factors, stage, slice * slice_columns, column);
      }
      lane_bytes bytes[warp_strips];
      unpack_codes(bytes, codes, layout_.slice_bytes, layout_.format.bits, rule_);
      if (rule_.kind == byte_kind::narrow) {
        multiply_turn<byte_kind::narrow>(sums, bytes, factors, own_row + column);
      } else if (Type == number_type::f16 || rule_.kind == byte_kind::fp8) {
        multiply_turn<byte_kind::fp8>(sums, bytes, factors, own_row + column);
      } else {
        multiply_turn<byte_kind::wide>(sums, bytes, factors, own_row + column);
      }
      codes += plane_bytes(1) * layout_.format.bits;
      column ^= turn_columns;
    }
  }

  __device__ void leave_units(warp_sums& sums) const {
    if constexpr (Type == number_type::f16) {
      for_each_part<Tiling>([&](int i, int j) {
#pragma unroll
        for (int k = 0; k < 4; ++k) {
          sums[i][j][k] *= inverse_power(k < 2 ? per_unit_[i].x : per_unit_[i].y);
        }
      });
    }
  }

private:
  __device__ static int own_byte() { return lane_index() % 16 * 16; }

  __device__ static float inverse_power(float power) {
    return __uint_as_float(2 * __float_as_uint(1) - __float_as_uint(power));
  }

  __device__ std::byte* own_slices(std::byte* stage) const {
    return stage + sizeof(input_tile) + warp_index() * warp_strips * layout_.slice_bytes;
  }

  __device__ void load_own_factors(lane_factors (&factors)[warp_strips], std::byte* stage,
                                   int first, int column) const {
    const int group = layout_.group_of(first + column) - layout_.group_of(first);
    const std::byte* numbers = own_slices(stage) + layout_.slice_code_bytes;
    const std::byte* steps = numbers + layout_.slice_number_bytes + group * layout_.step_bytes;
    numbers += layout_.format.has_spans ? 0 : group * layout_.number_bytes;
    load_factors<Type>(factors, numbers, steps, layout_.slice_bytes, layout_.format, rule_.middle,
                       per_unit_);
  }

  template <byte_kind Kind>
  __device__ void multiply_turn(warp_sums& sums, const lane_bytes (&bytes)[warp_strips],
                                const lane_factors (&factors)[warp_strips],
                                const std::uint16_t* own_inputs) const {
#pragma unroll
    for (int column = 0; column < turn_columns; column += chunk_numbers) {
      std::uint32_t operands[warp_strips][2][4];
#pragma unroll
      for (int k = 0; k < 2 * warp_strips; ++k) {
        make_operand<Type, Kind>(operands[k / 2][k % 2], bytes[k / 2], column / 4 + k % 2,
                                 factors[k / 2], rule_.zero_byte);
      }
      for_each_part<Tiling>([&](int i, int j) {
        const uint4 inputs =
            *reinterpret_cast<const uint4*>(own_inputs + 8 * j * input_tile::pitch + column);
        ptx::multiply_add<Type>(sums[i][j], operands[i][0], inputs.x, inputs.y);
        ptx::multiply_add<Type>(sums[i][j], operands[i][1], inputs.z, inputs.w);
      });
    }
  }

  const strip_layout& layout_;
  const byte_rule& rule_;
  const std::byte* source_;
  float2 per_unit_[warp_strips];
};

template <class Tiling>
__device__ void end_stretch(typename Tiling::warp_sums& totals, typename Tiling::warp_sums& sums) {
  for_each_part<Tiling>([&](int i, int j) {
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      totals[i][j][k] += sums[i][j][k];
      sums[i][j][k] = 0;
    }
  });
}

/// Whether this is the last of its tile's blocks, and so sees what they have all written.
__device__ bool arrives_last(int* arrivals, int blocks) {
  __threadfence();
  __syncthreads();
  const bool is_last = thread_index() == 0 && atomicAdd(arrivals, 1) == blocks - 1;
  if (is_last) {
    *arrivals = 0;
    __threadfence();
  }
  return __syncthreads_or(is_last ? 1 : 0) != 0;
}

/// Gives one block the totals of all that share its tile, of which `rows` count. The others end.
template <class Tiling>
__device__ bool join_stretches(typename Tiling::warp_sums& totals, const packed_room& room,
                               int rows) {
  const auto stretches = static_cast<int>(gridDim.y);
  const auto place = [&](int stretch, int i, int j) {
    const int block = block_index() * stretches + stretch;
    const int part = (block * Tiling::input_parts + j) * warp_strips + i;
    return reinterpret_cast<float4*>(room.partial_sums) + part * tile_threads + thread_index();
  };
  const auto counts = [&](int j) { return 8 * j + lane_index() % 4 * 2 < rows; };
  for_each_part<Tiling>([&](int i, int j) {
    float(&four)[4] = totals[i][j];
    if (counts(j)) {
      *place(static_cast<int>(blockIdx.y), i, j) = {four[0], four[1], four[2], four[3]};
    }
    four[0] = four[1] = four[2] = four[3] = 0;
  });
  if (!arrives_last(room.arrivals + block_index(), stretches)) {
    return false;
  }
  // Small tiles take several stretches at once, and so wait for memory less often.
  constexpr int at_once = 8 / Tiling::input_parts;
  for (int first = 0; first < stretches; first += at_once) {
#pragma unroll
    for (int stretch = first; stretch < first + at_once; ++stretch) {
      for_each_part<Tiling>([&](int i, int j) {
        const float4 four =
            stretch < stretches && counts(j) ? __ldcg(place(stretch, i, j)) : float4{};
        totals[i][j][0] += four.x;
        totals[i][j][1] += four.y;
        totals[i][j][2] += four.z;
        totals[i][j][3] += four.w;
      });
    }
  }
  return true;
}

/// A tile of the table may be higher than ours, and then takes several blocks.
template <class Tiling>
constexpr int blocks_per_tile(const grouped_job& job) {
  return divide_up(job.tiles.rows, Tiling::rows) * divide_up(job.all.weights.rows, Tiling::sums);
}

__device__ row_group group_of_tile(const grouped_job& job, int tile) {
  return job.tiles.groups != nullptr ? job.tiles.groups[tile] : row_group{.rows = job.all.in.rows};
}

struct own_tile {
  row_group group;  ///< Without rows if the block is left over.
  int first_row = 0;
  int first_sum = 0;  ///< Of the warp.
};

template <class Tiling>
__device__ own_tile find_tile(const grouped_job& job) {
  const int blocks = blocks_per_tile<Tiling>(job);
  const row_group group = group_of_tile(job, block_index() / blocks);
  if (group.rows == 0) {
    return {};
  }
  const tile_place place = place_of<Tiling>(block_index() - group.first_tile * blocks, group.rows);
  if (place.sum >= job.all.weights.rows) {
    return {};
  }
  return {group, place.row, place.sum + warp_index() * warp_strips * strip_rows};
}

/// Adds up the block's stretches.
template <number_type Type, class Tiling>
__device__ void multiply_stretches(typename Tiling::warp_sums& totals, const packed_job& job,
                                   const own_tile& tile,
                                   const strip_multiplier<Type, Tiling>& strips) {
  using input_tile = typename Tiling::input_tile;
  const weights_view& weights = job.products.all.weights;
  const gathered_inputs<input_tile, typename Tiling::input_sources> fetch_inputs(
      job.products, tile.group, tile.first_row);
  const auto memory_of = [&](int stage) {
    return ptx::shared_memory() + stage * Tiling::stage_bytes(weights.layout);
  };
  const int first_slice = static_cast<int>(blockIdx.y) * job.block_slices;
  typename Tiling::warp_sums sums = {};
  int stretch_end = job.stretch;
  run_rounds<Tiling::stages>(
      min(job.block_slices, weights.layout.slices - first_slice),
      [&](int round, int stage) {
        strips.fetch(memory_of(stage), first_slice + round);
        fetch_inputs(*reinterpret_cast<input_tile*>(memory_of(stage)),
                     (first_slice + round) * slice_columns);
      },
      [&](int round, int stage) {
        if (round == stretch_end) {
          end_stretch<Tiling>(totals, sums);
          stretch_end += job.stretch;
        }
        if (tile.first_sum < weights.rows) {
          strips.multiply(sums, memory_of(stage), first_slice + round);
        }
      });
  end_stretch<Tiling>(totals, sums);
}

template <number_type Type, class Tiling>
__global__ void __launch_bounds__(tile_threads, Tiling::blocks) packed_product(packed_job job) {
  const weights_view& weights = job.products.all.weights;
  own_tile tile = find_tile<Tiling>(job.products);
  if (tile.group.rows == 0) {
    return;
  }
  const strip_multiplier<Type, Tiling> strips(job, weights.matrix(tile.group.matrix),
                                              tile.first_sum);
  typename Tiling::warp_sums totals = {};
  multiply_stretches(totals, job, tile, strips);
  if constexpr (Tiling::is_short_of_registers) {
    tile = find_tile<Tiling>(job.products);
  }
  if (gridDim.y == 1 ||
      join_stretches<Tiling>(totals, weights.room, tile.group.rows - tile.first_row)) {
    strips.leave_units(totals);
    store_sums<Tiling>(job.products.part(tile.group), totals, tile.first_sum, tile.first_row);
  }
}

template <class Tiling>
void launch_tiles(cudaStream_t stream, const grouped_job& products) {
  const weights_view& weights = products.all.weights;
  const int slices = weights.layout.slices;
  const int stretch = std::max(int{least_stretch}, divide_up(slices, most_stretches));
  const int stretches = divide_up(slices, stretch);
  const int tiles = products.tiles.count * blocks_per_tile<Tiling>(products);
  const bool splits = tiles <= weights.room.tiles &&
                      parked_bytes<Tiling> * tiles * stretches <= weights.room.partial_bytes;
  const std::size_t ring_bytes = Tiling::stages * Tiling::stage_bytes(weights.layout);
  launch(weights.type == number_type::f16 ? packed_product<number_type::f16, Tiling>
                                          : packed_product<number_type::bf16, Tiling>,
         {dim3(tiles, splits ? stretches : 1), tile_threads,
          std::max(ring_bytes, std::size_t{parked_bytes<Tiling>}), most_shared_bytes},
         stream,
         packed_job{products, byte_rule(weights.layout.format, weights.type), stretch,
                    splits ? stretch : slices});
}

__global__ void reorder_inputs(reorder_job job) {
  const grouped_job& products = job.products;
  const row_group group = group_of_tile(products, block_index() / products.tiles.rows);
  const int row = block_index() - group.first_tile * products.tiles.rows;
  const int column = static_cast<int>(blockIdx.y) * tile_threads + thread_index();
  if (row >= group.rows || column >= job.out.columns) {
    return;
  }
  const tensor_view from = products.all.in.slice(products.input_row(group, row), 1);
  const int input = products.all.weights.matrix(group.matrix).input_of_column[column];
  static_cast<std::uint16_t*>(job.out.slice(group.first_row + row, 1).data)[column] =
      static_cast<const std::uint16_t*>(from.data)[input];
}

void enqueue_in_order(cudaStream_t stream, const product_job& job) {
  const int height = std::min(tile_rows_for(job.in.rows), 64);
  enqueue_packed(stream, grouped_job{job, {nullptr, divide_up(job.in.rows, height), height}});
}

}  // namespace

void enqueue(cudaStream_t stream, const reorder_job& job) {
  const tile_table& tiles = job.products.tiles;
  const dim3 blocks(tiles.count * tiles.rows, divide_up(job.out.columns, tile_threads));
  launch(reorder_inputs, {blocks, tile_threads}, stream, job);
}

void enqueue_packed(cudaStream_t stream, const grouped_job& job) {
  if (job.tiles.rows == 8) {
    launch_tiles<packed_tiling<8, 3, 4>>(stream, job);
  } else if (job.tiles.rows == 32) {
    launch_tiles<packed_tiling<32, 3, 2>>(stream, job);
  } else {
    launch_tiles<packed_tiling<64, 2, 2>>(stream, job);
  }
}

void enqueue_packed(cudaStream_t stream, const product_job& job) {
  const weights_view& weights = job.weights;
  if (weights.input_of_column == nullptr) {
    enqueue_in_order(stream, job);
    return;
  }
  for (int first = 0; first < job.in.rows; first += reordered_rows) {
    const int rows = std::min(int{reordered_rows}, job.in.rows - first);
    const product_job part{job.out.slice(first, rows), job.in.slice(first, rows), weights};
    const tensor_view reordered{weights.room.reordered, rows, job.in.columns, job.in.type};
    enqueue(stream, reorder_job{reordered, grouped_job{part, {nullptr, rows, 1}}});
    enqueue_in_order(stream, {part.out, reordered, weights, job.finish});
  }
}

}  // namespace troupe::gpu
