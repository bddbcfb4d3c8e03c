#include "model/vision/vision_weights.hpp"

#include <algorithm>

#include "base/assert.hpp"

namespace troupe {
namespace {

/// An axis that consists of runs of `size`, each of which is padded.
struct padded_axis {
  int size = 0;

  std::int64_t padded_length(std::int64_t length) const { return length / size * padded(size); }
  bool is_padding(std::int64_t index) const { return index % padded(size) >= size; }
  std::int64_t unpadded(std::int64_t index) const {
    return index / padded(size) * size + index % padded(size);
  }
};

/// Stands for an axis that stays as it is.
constexpr padded_axis as_it_is{0};

class padded_matrix final : public byte_source {
public:
  padded_matrix(stored_tensor matrix, padded_axis rows, padded_axis columns)
      : matrix_(std::move(matrix)), rows_(rows), columns_(columns) {}

  std::vector<std::int64_t> shape() const {
    return {rows_.size > 0 ? rows_.padded_length(matrix_.shape[0]) : matrix_.shape[0],
            columns_.size > 0 ? columns_.padded_length(matrix_.shape[1]) : matrix_.shape[1]};
  }

  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    const std::size_t number_bytes = size_of(matrix_.type);
    const std::size_t row_bytes = number_bytes * shape()[1];
    TROUPE_ASSERT(offset % row_bytes == 0 && into.size() % row_bytes == 0);
    std::vector<std::byte> stored(matrix_.row_bytes());
    const std::size_t run_bytes = columns_.size > 0 ? number_bytes * columns_.size : row_bytes;
    const std::size_t runs = stored.size() / run_bytes;
    std::ranges::fill(into, std::byte{});
    for (std::size_t done = 0; done < into.size(); done += row_bytes) {
      const auto row = static_cast<std::int64_t>((offset + done) / row_bytes);
      if (rows_.size > 0 && rows_.is_padding(row)) {
        continue;
      }
      matrix_.read_rows(rows_.size > 0 ? rows_.unpadded(row) : row, 1, stored.data());
      for (std::size_t run = 0; run < runs; ++run) {
        std::copy_n(&stored[run * run_bytes], run_bytes, &into[done + run * (row_bytes / runs)]);
      }
    }
  }

private:
  stored_tensor matrix_;
  padded_axis rows_;
  padded_axis columns_;
};

void pad(matrix_source& matrix, padded_axis rows, padded_axis columns) {
  if (padded(rows.size) == rows.size && padded(columns.size) == columns.size) {
    return;
  }
  for (stored_tensor& part : matrix.parts) {
    const auto source = std::make_shared<padded_matrix>(part, rows, columns);
    part = {part.type, source->shape(), source};
  }
  if (rows.size > 0 && !matrix.bias.empty()) {
    std::vector<float> bias(matrix.rows());
    for (int row = 0; row < matrix.rows(); ++row) {
      bias[row] = rows.is_padding(row) ? 0 : matrix.bias[rows.unpadded(row)];
    }
    matrix.bias = std::move(bias);
  }
}

/// `shape` begins with the outputs.
matrix_source find_module(const tensor_store& files, const std::string& module, bool has_bias,
                          const std::vector<std::int64_t>& shape, std::optional<number_type> type) {
  stored_tensor weight = shaped_tensor(files, module + ".weight", shape);
  weight.shape = {shape[0], 1};
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    weight.shape[1] *= shape[axis];
  }
  matrix_source matrix{.parts = {weight}, .type = type.value_or(weight.type)};
  if (has_bias) {
    matrix.bias = read_floats(shaped_tensor(files, module + ".bias", {shape[0]}));
  }
  return matrix;
}

}  // namespace

std::size_t vision_sources::size_bytes() const {
  std::size_t total = patches.size_bytes() + tower.size_bytes();
  for (const matrix_source& matrix : connector) {
    total += matrix.size_bytes();
  }
  return total;
}

vision_sources find_vision_weights(const tensor_store& files, const vision_spec& spec,
                                   std::optional<number_type> type) {
  const model_spec& tower = spec.tower;
  std::vector<std::int64_t> kernel{tower.hidden_size, color_channels, spec.patch_side,
                                   spec.patch_side};
  if (spec.frames > 1) {
    kernel.insert(kernel.begin() + 2, spec.frames);
  }
  vision_sources found{find_module(files, spec.patch_module, spec.patch_has_bias, kernel, type),
                       find_weights(files, tower, type)};
  pad(found.patches, as_it_is, {spec.patch_numbers()});
  for (weight_sources::layer& layer : found.tower.layers) {
    pad(layer.qkv, {tower.head_size}, as_it_is);
    pad(layer.attention_output, as_it_is, {tower.head_size});
    pad(layer.up, {tower.feed_forward_size}, as_it_is);
    pad(layer.down, as_it_is, {tower.feed_forward_size});
  }
  std::int64_t inputs = std::int64_t{tower.hidden_size} * spec.token_patches();
  for (const connector_step& step : spec.connector) {
    found.connector.push_back(
        find_module(files, step.module, step.has_bias, {step.outputs, inputs}, type));
    inputs = step.outputs;
  }
  return found;
}

}  // namespace troupe
