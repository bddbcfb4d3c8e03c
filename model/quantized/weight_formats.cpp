#include "model/quantized/weight_formats.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "base/error.hpp"
#include "base/quantized_source.hpp"

namespace troupe {
namespace {

class widened_source final : public quantized_source {
public:
  widened_source(std::shared_ptr<const quantized_source> narrow, const quantization& format)
      : narrow_(std::move(narrow)), format_(format) {}

  quantization format() const override { return format_; }
  std::span<const int> input_order() const override { return narrow_->input_order(); }

  void read(std::int64_t first_row, int count, quantized_rows& into) const override {
    quantized_rows rows;
    narrow_->read(first_row, count, rows);
    into.reshape(format_, count, rows.inputs());
    into.copy(0, rows);
  }

private:
  std::shared_ptr<const quantized_source> narrow_;
  quantization format_;
};

void unify_stack(std::vector<matrix_source>& stack, std::size_t layer) {
  if (std::ranges::none_of(stack, [](auto& expert) { return expert.quantized().has_value(); })) {
    return;
  }
  std::optional<quantization> common = stack.front().quantized();
  for (const matrix_source& expert : stack) {
    const auto own = expert.quantized();
    common = common && own ? common_quantization(*common, *own) : std::nullopt;
  }
  if (!common) {
    throw error(
        fmt::format("the experts of layer {} are quantized in ways that no one format holds, or "
                    "only some of them are; choose another copy of the model",
                    layer));
  }
  for (matrix_source& expert : stack) {
    for (stored_tensor& part : expert.parts) {
      if (part.quantized->format() != *common) {
        part.quantized = std::make_shared<widened_source>(part.quantized, *common);
      }
    }
  }
}

}  // namespace

bool has_quantized_parts(const matrix_source& matrix) {
  return std::ranges::any_of(matrix.parts, [](auto& part) { return part.quantized != nullptr; });
}

bool has_quantized_parts(const weight_sources& weights) {
  bool found = false;
  for_each_matrix(weights, [&](const matrix_source& matrix, matrix_place) {
    found |= has_quantized_parts(matrix);
  });
  return found;
}

weight_sources quantize_share(weight_sources share) {
  if (!share.to_quantize) {
    return share;
  }
  const load_quantization method = *share.to_quantize;
  for_each_matrix(share, [&](matrix_source& matrix, matrix_place place) {
    if (place.role != matrix_role::sensitive) {
      quantize_on_load(
          matrix, place.role == matrix_role::logits ? method.output_format : method.format,
          place.layer ? fmt::format("a matrix of layer {}", *place.layer) : "a table of tokens");
    }
  });
  return share;
}

void unify_experts(weight_sources& weights) {
  for (std::size_t layer = 0; layer < weights.layers.size(); ++layer) {
    unify_stack(weights.layers[layer].experts_up, layer);
    unify_stack(weights.layers[layer].experts_down, layer);
  }
}

std::string name_of_weights(const weight_sources& weights) {
  if (!has_quantized_parts(weights)) {
    return std::string(name_of(weights.type()));
  }
  std::map<std::string, std::size_t> bytes_of_name;
  for_each_matrix(weights, [&](const matrix_source& matrix, matrix_place) {
    const auto format = matrix.quantized();
    bytes_of_name[format ? name_of(*format) : std::string(name_of(matrix.type))] +=
        matrix.size_bytes();
  });
  std::vector<std::pair<std::string, std::size_t>> names(bytes_of_name.begin(),
                                                         bytes_of_name.end());
  std::ranges::stable_sort(names, std::greater(), [](const auto& name) { return name.second; });
  std::string text = names.front().first;
  for (std::size_t index = 1; index < names.size(); ++index) {
    text += (index + 1 < names.size() ? ", " : " and ") + names[index].first;
  }
  return text;
}

std::string quantization_digest(std::span<const weight_sources* const> shares) {
  if (std::ranges::none_of(shares, [](auto* share) { return has_quantized_parts(*share); })) {
    return {};
  }
  std::string formats;
  for (const weight_sources* share : shares) {
    for_each_matrix(*share, [&](const matrix_source& matrix, matrix_place) {
      const auto format = matrix.quantized();
      formats += fmt::format("{} {};", format ? full_name_of(*format) : "", name_of(matrix.type));
    });
  }
  std::string text = fmt::format("{:016x}", XXH3_64bits(formats.data(), formats.size()));
  if (const auto& method = shares.front()->to_quantize) {
    text += fmt::format(" by {} version {}", method->name, load_quantization_version);
  }
  return text;
}

}  // namespace troupe
