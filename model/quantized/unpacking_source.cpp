#include "model/quantized/unpacking_source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/excerpt.hpp"

namespace troupe {
namespace {

quantization format_of(const packed_module& module) {
  const int inputs = module.codes.fields();
  const int group =
      module.block.inputs >= inputs ? round_up(inputs, 2 * least_group) : module.block.inputs;
  return {.bits = module.bits,
          .levels = module.levels,
          .group = group % (2 * least_group) == 0 ? group : least_group,
          .scale_type = module.scale_type.value_or(number_type::bf16),
          .offsets = module.zero_points && !module.is_symmetric ? offset_kind::zero_points
                                                                : offset_kind::none};
}

error unsound(const packed_fields& tensor, std::string_view problem) {
  return error(fmt::format("tensor {} holds {}; the checkpoint is damaged, or its config is wrong",
                           in_quotes(tensor.name()), problem));
}

class unpacking_source final : public quantized_source {
public:
  explicit unpacking_source(packed_module module)
      : module_(std::move(module)), format_(format_of(module_)) {}

  quantization format() const override { return format_; }
  std::span<const int> input_order() const override { return module_.input_order; }

  void read(std::int64_t first_row, int count, quantized_rows& into) const override {
    into.reshape(format_, count, module_.codes.fields());
    if (count > 0) {
      read_codes(first_row, into);
      read_by_group(module_.scales, first_row, into, &unpacking_source::put_scale);
    }
    if (count > 0 && module_.zero_points) {
      read_by_group(*module_.zero_points, first_row, into, &unpacking_source::put_zero_point);
    }
  }

private:
  using row = quantized_rows::row_to_write;
  using put_field = void (unpacking_source::*)(std::uint32_t, const row&, int) const;

  int middle_code() const { return 1 << (module_.bits - 1); }

  void read_codes(std::int64_t first_row, quantized_rows& into) const {
    const fetched_fields fetched = module_.codes.fetch(first_row, into.rows());
    std::vector<std::uint8_t> by_input(module_.input_order.size());
    for (int index = 0; index < into.rows(); ++index) {
      const std::span<std::uint8_t> codes = into.row(index).codes;
      fetched.unpack(index, by_input.empty() ? codes : std::span(by_input));
      std::ranges::transform(module_.input_order, codes.begin(),
                             [&](int input) { return by_input[input]; });
      if (module_.has_signed_codes) {
        centre(codes);
      } else if (module_.levels == level_kind::fp8 &&
                 std::ranges::any_of(codes, [](auto code) { return (code & 0x7fU) == 0x7f; })) {
        throw unsound(module_.codes, "NaN");
      }
    }
  }

  void centre(std::span<std::uint8_t> levels) const {
    const int middle = middle_code();
    unsigned all_bits = 0;
    for (std::uint8_t& code : levels) {
      code += middle;
      all_bits |= code;
    }
    if (all_bits >> module_.bits != 0) {
      throw unsound(module_.codes, fmt::format("a weight of more than {} bits", module_.bits));
    }
  }

  /// The blocks of each matrix of a stack begin anew.
  std::int64_t block_row_of(std::int64_t output) const {
    return output / module_.outputs * divide_up(module_.outputs, module_.block.outputs) +
           output % module_.outputs / module_.block.outputs;
  }

  void read_by_group(const packed_fields& tensor, std::int64_t first_row, quantized_rows& into,
                     put_field put) const {
    const std::int64_t first = block_row_of(first_row);
    const std::int64_t last = block_row_of(first_row + into.rows() - 1);
    const fetched_fields fetched = tensor.fetch(first, static_cast<int>(last - first + 1));
    std::vector<std::uint32_t> fields(tensor.fields());
    const int groups = format_.groups(into.inputs());
    for (int index = 0; index < into.rows(); ++index) {
      fetched.unpack(static_cast<int>(block_row_of(first_row + index) - first), std::span(fields));
      const row target = into.row(index);
      for (int group = 0; group < groups; ++group) {
        (this->*put)(fields[group * format_.group / module_.block.inputs], target, group);
      }
    }
  }

  void put_scale(std::uint32_t field, const row& target, int group) const {
    float scale = NAN;
    if (module_.scale_type) {
      scale = load_number(*module_.scale_type, std::as_bytes(std::span(&field, 1)).data(), 0);
    } else if (field != 0xff) {
      // The exponent has a bias of 127, and the levels are twice the E2M1 numbers.
      scale = std::ldexp(1.0F, static_cast<int>(field) - 128);
    }
    if (!std::isfinite(scale)) {
      throw unsound(module_.scales, "a scale that is not finite");
    }
    target.scales[group] = scale;
  }

  void put_zero_point(std::uint32_t field, const row& target, int group) const {
    const int code = (static_cast<int>(field) + module_.zero_point_shift) & (2 * middle_code() - 1);
    if (!module_.is_symmetric) {
      target.offset_steps[group] = static_cast<std::int8_t>(code - middle_code());
    } else if (code != middle_code()) {
      throw unsound(*module_.zero_points,
                    fmt::format("the zero point {}, where a symmetric checkpoint has {}", code,
                                middle_code()));
    }
  }

  packed_module module_;
  quantization format_;
};

}  // namespace

std::shared_ptr<const quantized_source> unpack_on_load(packed_module module) {
  return std::make_shared<unpacking_source>(std::move(module));
}

}  // namespace troupe
