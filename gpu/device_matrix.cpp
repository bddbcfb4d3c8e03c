#include "gpu/device_matrix.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/assert.hpp"
#include "base/error.hpp"
#include "gpu/strip_packer.hpp"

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

void upload_strips(const weights_view& to, const matrix_source& source, uploader& link) {
  TROUPE_ASSERT(to.rows == stored_rows(source) && to.columns == source.inputs() &&
                to.type == source.type && source.quantized() == to.layout.format);
  const strip_packer packer(source, to.layout);
  link.upload(to.data, to.strips(), to.layout.size_bytes,
              [&](std::size_t first, std::size_t count, std::byte* into) {
                packer.pack(static_cast<int>(first), static_cast<int>(count), into);
              });
}

/// Without any memory yet.
weights_view view_for(const matrix_source& source) {
  weights_view view{{nullptr, stored_rows(source), source.inputs(), source.type}};
  if (const std::optional<quantization> format = source.quantized()) {
    if (view.columns > max_packed_inputs) {
      throw error(fmt::format(
          "a quantized matrix has {} inputs, and the GPU backend takes at most {} on a rank",
          view.columns, max_packed_inputs));
    }
    view.layout = {*format, view.columns};
  }
  return view;
}

}  // namespace

device_matrix::device_matrix(std::span<const matrix_source> sources, uploader& link,
                             packed_scratch& scratch)
    : count_(static_cast<int>(sources.size())),
      gated_(sources[0].gated),
      weights_(view_for(sources[0])),
      memory_(make_device_array<std::byte>(count_ * weights_.matrix_bytes(), "the weights")) {
  weights_.data = memory_.get();
  if (weights_.is_packed()) {
    upload_orders(sources, link);
    // For the inputs of experts, the mixer has room of its own.
    weights_.room = scratch.room_for(order_ != nullptr && count_ == 1 ? weights_.columns : 0);
  }
  const int rows = weights().rows;
  for (int i = 0; i < count_; ++i) {
    if (weights_.is_packed()) {
      upload_strips(weights_.matrix(i), sources[i], link);
    } else {
      upload_weights(weights_.matrix(i), sources[i], link);
    }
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

void device_matrix::upload_orders(std::span<const matrix_source> sources, uploader& link) {
  if (std::ranges::all_of(sources, [](const auto& each) { return each.input_order().empty(); })) {
    return;
  }
  const int inputs = weights_.columns;
  const std::size_t one_way = sources.size() * inputs;
  std::vector<int> both_ways(2 * one_way);
  for (int i = 0; i < count_; ++i) {
    const std::span<const int> order = sources[i].input_order();
    TROUPE_ASSERT(order.empty() || std::ssize(order) == inputs);
    for (int column = 0; column < inputs; ++column) {
      const int input = order.empty() ? column : order[column];
      both_ways[i * inputs + column] = input;
      both_ways.at(one_way + i * inputs + input) = column;
    }
  }
  order_ = make_device_array<int>(both_ways.size(), "the weights");
  link.upload<int>(order_.get(), both_ways);
  weights_.input_of_column = order_.get();
  weights_.column_of_input = order_.get() + one_way;
}

}  // namespace troupe::gpu
