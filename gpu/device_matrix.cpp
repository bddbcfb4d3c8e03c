#include "gpu/device_matrix.hpp"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/assert.hpp"

namespace troupe::gpu {
namespace {

int stored_rows(const matrix_source& source) {
  return source.gated ? 2 * round_up(source.outputs(), gate_group) : source.rows();
}

/// Calls `copy(source_row, count, place)` for the runs that fill `count` stored rows from `first`
/// on, where `place` counts from `first`. Padding is left out.
template <class Copy>
void for_each_run(const matrix_source& source, int first, int count, Copy copy) {
  if (!source.gated) {
    copy(first, count, 0);
    return;
  }
  for (int row = first; row < first + count; row = round_up(row + 1, gate_group)) {
    const int output = row / (2 * gate_group) * gate_group + row % gate_group;
    const bool is_value = row / gate_group % 2 == 1;
    const int length =
        std::min({gate_group - row % gate_group, first + count - row, source.outputs() - output});
    if (length > 0) {
      copy(output + (is_value ? source.outputs() : 0), length, row - first);
    }
  }
}

void upload_weights(tensor_view to, const matrix_source& source, uploader& link) {
  const int rows = stored_rows(source);
  TROUPE_ASSERT(to.rows == rows && to.columns == source.inputs() && to.type == source.type);
  const std::size_t row_bytes = size_of(source.type) * source.inputs();
  const matrix_reader reader(source);
  link.upload(to.data, rows, row_bytes, [&](std::size_t first, std::size_t count, std::byte* into) {
    if (rows > source.rows()) {
      std::memset(into, 0, count * row_bytes);
    }
    for_each_run(source, static_cast<int>(first), static_cast<int>(count),
                 [&](int row, int length, int place) {
                   reader.read_rows(row, length, into + place * row_bytes, row_bytes);
                 });
  });
}

}  // namespace

device_matrix::device_matrix(std::span<const matrix_source> sources, uploader& link)
    : count_(static_cast<int>(sources.size())),
      gated_(sources[0].gated),
      weights_(count_ * stored_rows(sources[0]), sources[0].inputs(), sources[0].type,
               "the weights") {
  const int rows = weights().rows;
  for (int i = 0; i < count_; ++i) {
    upload_weights(weights_.view.slice(i * rows, rows), sources[i], link);
  }
  if (!sources[0].bias.empty()) {
    std::vector<float> bias(static_cast<std::size_t>(count_) * rows);
    for (int i = 0; i < count_; ++i) {
      TROUPE_ASSERT(std::ssize(sources[i].bias) == sources[i].rows());
      for_each_run(sources[i], 0, rows, [&](int row, int length, int place) {
        std::copy_n(sources[i].bias.begin() + row, length, bias.begin() + i * rows + place);
      });
    }
    bias_ = make_device_array<float>(bias.size(), "the weights");
    link.upload<float>(bias_.get(), bias);
  }
}

}  // namespace troupe::gpu
