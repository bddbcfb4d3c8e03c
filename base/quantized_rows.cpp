#include "base/quantized_rows.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/assert.hpp"
#include "base/error.hpp"

namespace troupe {
namespace {

template <class Vector>
auto part_of(Vector& all, int row, int rows) {
  const std::size_t size = all.size() / rows;
  return std::span(all.data() + row * size, size);
}

}  // namespace

void quantized_rows::reshape(const quantization& format, int rows, int inputs) {
  format_ = format;
  rows_ = rows;
  inputs_ = inputs;
  const auto count = static_cast<std::size_t>(rows);
  codes_.resize(count * inputs);
  scales_.resize(count * format.scales(inputs));
  scale_steps_.resize(count * format.scale_steps(inputs));
  offsets_.resize(count * format.free_offsets(inputs));
  offset_steps_.resize(count * format.offset_steps(inputs));
}

quantized_rows::row_to_write quantized_rows::row(int index) {
  return {part_of(codes_, index, rows_), part_of(scales_, index, rows_),
          part_of(scale_steps_, index, rows_), part_of(offsets_, index, rows_),
          part_of(offset_steps_, index, rows_)};
}

quantized_rows::row_to_read quantized_rows::row(int index) const {
  return {part_of(codes_, index, rows_), part_of(scales_, index, rows_),
          part_of(scale_steps_, index, rows_), part_of(offsets_, index, rows_),
          part_of(offset_steps_, index, rows_)};
}

float quantized_rows::scale(int row, int group) const {
  const auto scales = part_of(scales_, row, rows_);
  if (!format_.has_spans) {
    return scales[group];
  }
  return scales[group * format_.group / span_inputs] *
         static_cast<float>(part_of(scale_steps_, row, rows_)[group]);
}

float quantized_rows::offset(int row, int group) const {
  if (format_.offsets == offset_kind::none) {
    return 0;
  }
  const auto step = [&] { return static_cast<float>(part_of(offset_steps_, row, rows_)[group]); };
  if (format_.offsets == offset_kind::zero_points) {
    return scale(row, group) * step();
  }
  const auto offsets = part_of(offsets_, row, rows_);
  return format_.has_spans ? offsets[group * format_.group / span_inputs] * step() : offsets[group];
}

void quantized_rows::dequantize(int row, std::span<float> weights) const {
  TROUPE_ASSERT(std::ssize(weights) == inputs_);
  const auto codes = part_of(codes_, row, rows_);
  for (int group = 0; group < format_.groups(inputs_); ++group) {
    const float factor = scale(row, group);
    const float less = offset(row, group);
    const int end = std::min(inputs_, (group + 1) * format_.group);
    for (int input = group * format_.group; input < end; ++input) {
      weights[input] = factor * format_.level(codes[input]) - less;
    }
  }
}

void quantized_rows::copy(int first_row, const quantized_rows& from, int first_input) {
  TROUPE_ASSERT(first_row + from.rows_ <= rows_ && first_input + inputs_ <= from.inputs_);
  for (int index = 0; index < from.rows_; ++index) {
    copy_codes(first_row + index, from, index, first_input);
    copy_factors(first_row + index, from, index, first_input);
  }
}

void quantized_rows::copy_codes(int row, const quantized_rows& from, int from_row,
                                int first_input) {
  const auto codes = from.row(from_row).codes.subspan(first_input, inputs_);
  const auto into = this->row(row).codes.begin();
  if (from.format_.levels == format_.levels && from.format_.bits == format_.bits) {
    std::ranges::copy(codes, into);
    return;
  }
  std::array<std::uint8_t, 256> recoded{};
  for (int code = 0; code < 1 << from.format_.bits; ++code) {
    recoded[code] =
        static_cast<std::uint8_t>(from.format_.integer_level(code) - format_.integer_level(0));
  }
  std::ranges::transform(codes, into, [&](std::uint8_t code) { return recoded[code]; });
}

void quantized_rows::copy_factors(int row, const quantized_rows& from, int from_row,
                                  int first_input) {
  const row_to_read source = from.row(from_row);
  const row_to_write target = this->row(row);
  for (int group = 0; group < format_.groups(inputs_); ++group) {
    const int from_group = (first_input + group * format_.group) / from.format_.group;
    if (format_.has_spans) {
      target.scale_steps[group] = source.scale_steps[from_group];
    } else {
      target.scales[group] = from.scale(from_row, from_group);
    }
    if (!target.offset_steps.empty()) {
      target.offset_steps[group] =
          source.offset_steps.empty() ? std::int8_t{0} : source.offset_steps[from_group];
    } else if (!target.offsets.empty()) {
      target.offsets[group] = from.offset(from_row, from_group);
    }
  }
  for (int span = 0; format_.has_spans && span < format_.scales(inputs_); ++span) {
    const int from_span = first_input / span_inputs + span;
    target.scales[span] = source.scales[from_span];
    if (!target.offsets.empty()) {
      target.offsets[span] = source.offsets.empty() ? 0 : source.offsets[from_span];
    }
  }
}

quantization cut_quantization(const quantization& format, int first, int count) {
  quantization cut = format;
  if (format.has_spans && first % span_inputs != 0) {
    cut.has_spans = false;
    cut.scale_type = number_type::f32;
  }
  const bool is_within_a_group = first % format.group + count <= format.group;
  if (is_within_a_group) {
    return cut;
  }
  if (first % least_group != 0) {
    throw error(fmt::format(
        "quantized weights can be cut only at multiples of {} inputs, and a rank's share would "
        "begin at {}; use fewer ranks",
        least_group, first));
  }
  cut.group = std::gcd(format.group, first);
  if (cut.group % (2 * least_group) != 0) {
    cut.group = least_group;
  }
  return cut;
}

}  // namespace troupe
