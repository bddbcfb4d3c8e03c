#include "gpu/device_adapters.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/assert.hpp"
#include "base/error.hpp"
#include "base/format_bytes.hpp"
#include "gpu/check.hpp"
#include "gpu/device_matrix.hpp"

namespace troupe::gpu {
namespace {

constexpr const char* purpose = "the adapters";
/// Larger products are cut, which bounds the room for their sums.
constexpr int slice_rows = 2048;

number_type type_of(const matrix_update& update) {
  return static_cast<const device_matrix&>(*update.base).weights().type;
}

/// A multiple of 16, as is each piece of it.
std::size_t size_bytes(const matrix_update& update) {
  std::size_t numbers = 0;
  for (const low_rank_update& part : update.parts) {
    numbers += round_up<std::size_t>(part.rank, rank_multiple) * (part.inputs + part.outputs);
  }
  return numbers * size_of(type_of(update));
}

/// Lays an adapter out on the host as it is to lie on the device.
class adapter_image {
public:
  adapter_image(std::size_t bytes, const std::byte* on_device)
      : bytes_(bytes), on_device_(on_device) {}

  std::span<const std::byte> bytes() const { return bytes_; }

  device_update add(const matrix_update& update) {
    const number_type type = type_of(update);
    device_update entry{.shrink = on_device_ + used_};
    for (const low_rank_update& part : update.parts) {
      append(part.shrink, part.shrink.size(),
             round_up<std::size_t>(part.rank, rank_multiple) * part.inputs, type);
    }
    for (const low_rank_update& part : update.parts) {
      TROUPE_ASSERT(entry.part_count < max_matrix_parts);
      const int rank = round_up(part.rank, rank_multiple);
      entry.parts[entry.part_count++] = {
          on_device_ + used_, part.first_output, part.outputs, entry.ranks, rank, part.scale};
      entry.ranks += rank;
      append(part.expand, part.rank, rank, type);
    }
    return entry;
  }

private:
  /// Zeros pad each run of `length` values to `padded_length`.
  void append(std::span<const float> values, std::size_t length, std::size_t padded_length,
              number_type type) {
    for (; !values.empty(); values = values.subspan(length)) {
      for (std::size_t i = 0; i < length; ++i) {
        store_number(type, &bytes_[used_], i, values[i]);
      }
      used_ += padded_length * size_of(type);
    }
  }

  std::vector<std::byte> bytes_;
  const std::byte* on_device_;
  std::size_t used_ = 0;
};

}  // namespace

device_adapters::device_adapters(cudaStream_t stream, const step_limits& limits)
    : stream_(stream),
      table_{.slots = limits.adapters.slots,
             .matrices = matrix_number(limits.kv.layers),
             .most_ranks = max_matrix_parts * round_up(limits.adapters.rank, rank_multiple)},
      sums_(std::min(limits.rows, slice_rows),
            round_up(limits.widest_adapted_matrix, 2 * gate_group), number_type::f32, purpose),
      shrunk_(max_shrink_spans * sums_.view.rows, table_.most_ranks, number_type::f32, purpose),
      slots_(table_.slots) {
  const std::size_t count = static_cast<std::size_t>(table_.slots + 1) * table_.matrices;
  entries_ = make_device_array<device_update>(count, purpose);
  table_.entries = entries_.get();
  check(cudaMemsetAsync(table_.entries, 0, count * sizeof(device_update), stream_),
        "clear the adapters' table");
}

device_adapters::stream_memory device_adapters::allocate(std::size_t bytes) const {
  void* memory = nullptr;
  const cudaError_t status = cudaMallocAsync(&memory, std::max<std::size_t>(bytes, 1), stream_);
  if (status != cudaSuccess) {
    cudaGetLastError();
  }
  if (status == cudaErrorMemoryAllocation) {
    throw error(error_kind::unavailable,
                fmt::format("too little GPU memory: the adapter needs {}, but {} is free; unload "
                            "another, or serve with a lower --gpu-memory-utilization",
                            format_bytes(bytes), format_bytes(device_memory().free_bytes)));
  }
  check(status, "allocate memory for an adapter");
  return {static_cast<std::byte*>(memory), {stream_}};
}

void device_adapters::load(adapter_slot slot, std::span<const matrix_update> updates,
                           uploader& link) {
  TROUPE_ASSERT(slots_.at(slot) == nullptr);
  std::size_t bytes = 0;
  for (const matrix_update& update : updates) {
    bytes += size_bytes(update);
  }
  stream_memory memory = allocate(bytes);
  adapter_image image(bytes, memory.get());
  std::vector<device_update> entries(table_.matrices);
  for (const matrix_update& update : updates) {
    entries.at(update.number()) = image.add(update);
    TROUPE_ASSERT(entries[update.number()].ranks <= table_.most_ranks);
  }
  link.upload(memory.get(), image.bytes());
  link.upload<device_update>(table_.of(slot), entries);
  slots_[slot] = std::move(memory);
}

/// A failure is for the next step to report.
void device_adapters::unload(adapter_slot slot) {
  if (slots_.at(slot) != nullptr) {
    cudaMemsetAsync(table_.of(slot), 0, table_.matrices * sizeof(device_update), stream_);
    slots_[slot].reset();
    // CUDA's pool keeps freed memory until the host next waits.
    cudaStreamSynchronize(stream_);
  }
}

void device_adapters::multiply(multiplier& products, const product_job& job, const step_view& step,
                               const adapter_params& params) const {
  TROUPE_ASSERT(job.weights.rows <= sums_.view.columns && params.matrix < table_.matrices);
  for (int first = 0; first < job.in.rows; first += sums_.view.rows) {
    const int rows = std::min(sums_.view.rows, job.in.rows - first);
    const adapter_job slice{
        step,
        {params.matrix, params.first_row + first, params.counts_outputs},
        table_,
        {job.out.slice(first, rows), job.in.slice(first, rows), job.weights, job.finish},
        {sums_.view.data, rows, job.weights.rows},
        shrunk_.view.row(0)};
    products.multiply({slice.sums, slice.product.in, job.weights});
    enqueue(stream_, slice);
  }
}

}  // namespace troupe::gpu
