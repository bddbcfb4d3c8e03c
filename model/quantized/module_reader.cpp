#include "model/quantized/module_reader.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "model/config.hpp"

namespace troupe {
namespace {

using extents = std::vector<std::int64_t>;

constexpr std::int64_t word_bits = 32;

error misshapen(const raw_tensor& tensor, std::string_view wanted) {
  return error(fmt::format("tensor {} has the shape [{}], but its quantization calls for {}",
                           in_quotes(tensor.name), fmt::join(tensor.shape, ", "), wanted));
}

void require_shape(const raw_tensor& tensor, const extents& wanted) {
  if (tensor.shape != wanted) {
    throw misshapen(tensor, fmt::format("[{}]", fmt::join(wanted, ", ")));
  }
}

bool has_axes(const extents& shape, std::size_t least, std::size_t most) {
  return shape.size() >= least && shape.size() <= most &&
         std::ranges::all_of(shape, [](auto size) { return size > 0 && size <= config::max_size; });
}

/// This keeps all counts that follow from its extents within an int.
void require_axes(const raw_tensor& tensor, std::size_t least, std::size_t most) {
  if (!has_axes(tensor.shape, least, most)) {
    throw misshapen(tensor, fmt::format("{} axes of 1 to {}", least, config::max_size));
  }
}

/// Tools differ in the axes of size 1 that they keep.
void require_squeezed_shape(const raw_tensor& tensor, const extents& wanted) {
  const auto squeezed = [](extents shape) {
    std::erase(shape, 1);
    return shape;
  };
  if (squeezed(tensor.shape) != squeezed(wanted)) {
    require_shape(tensor, wanted);
  }
}

extents with_last_two(extents shape, std::int64_t rows, std::int64_t columns) {
  shape.end()[-2] = rows;
  shape.back() = columns;
  return shape;
}

std::int64_t rows_of(const extents& shape) {
  return std::accumulate(shape.begin(), shape.end() - 1, std::int64_t{1}, std::multiplies());
}

std::int64_t words_of(std::int64_t fields, int bits) {
  return divide_up(fields * bits, word_bits);
}

scale_block block_of(const weight_scheme& scheme, int outputs, int inputs) {
  return {scheme.block_outputs == weight_scheme::all ? outputs : scheme.block_outputs,
          scheme.block_inputs == weight_scheme::all ? inputs : scheme.block_inputs};
}

number_type type_of_scales(const raw_tensor& scales) {
  if (scales.dtype == "F32") {
    return number_type::f32;
  }
  return scales.dtype == "F16" ? number_type::f16 : number_type::bf16;
}

int bits_of_scales(const raw_tensor& scales) {
  return static_cast<int>(8 * size_of(type_of_scales(scales)));
}

template <class Integer>
std::vector<Integer> read_integers(const raw_tensor& list) {
  std::vector<Integer> values(list.shape.front());
  list.source->read(list.offset_bytes, std::as_writable_bytes(std::span(values)));
  return values;
}

extents read_integer_list(const raw_tensor& list) {
  if (list.dtype == "I64") {
    return read_integers<std::int64_t>(list);
  }
  const auto narrow = read_integers<std::int32_t>(list);
  return {narrow.begin(), narrow.end()};
}

}  // namespace

module_reader::module_reader(const checkpoint& files, const checkpoint_quantization& settings,
                             std::string name)
    : files_(files), settings_(settings), name_(std::move(name)) {}

bool module_reader::is_quantized() const {
  if (settings_.packing != module_packing::scaled) {
    return has(settings_.packing == module_packing::mxfp4 ? "_blocks" : ".qweight");
  }
  // One-byte weights without scales count, so that the error names what they lack.
  const std::string dtype = has(".weight") ? files_.raw(name_ + ".weight").dtype : "";
  return has(".weight_packed") || has(".weight_scale") || has(".weight_scale_inv") ||
         dtype == "I8" || dtype.starts_with("F8");
}

stored_tensor module_reader::weight() const {
  if (settings_.packing == module_packing::mxfp4) {
    return as_mxfp4();
  }
  std::vector<std::string> misfits;
  for (const weight_scheme& scheme : settings_.schemes) {
    try {
      return settings_.packing == module_packing::scaled ? as_scaled(scheme)
                                                         : as_awq_or_gptq(scheme);
    } catch (const error& misfit) {
      if (misfits.size() < 3 && std::ranges::count(misfits, misfit.info().message) == 0) {
        misfits.push_back(misfit.info().message);
      }
    }
  }
  throw error(misfits.empty()
                  ? fmt::format("{} is quantized, but config.json does not say how", name_)
                  : fmt::format("{}", fmt::join(misfits, "; or else ")));
}

stored_tensor module_reader::as_awq_or_gptq(const weight_scheme& scheme) const {
  const bool is_awq = settings_.packing == module_packing::awq;
  const raw_tensor codes = find(".qweight", {"I32"});
  const raw_tensor zero_points = find(".qzeros", {"I32"});
  const raw_tensor scales = find_scales(".scales");
  require_axes(codes, 2, 2);
  const int bits = scheme.bits;
  const auto outputs = static_cast<int>(codes.shape[1] * word_bits / (is_awq ? bits : word_bits));
  const auto inputs = static_cast<int>(codes.shape[0] * word_bits / (is_awq ? word_bits : bits));
  const scale_block block = block_of(scheme, outputs, inputs);
  const int groups = divide_up(inputs, block.inputs);
  require_shape(scales, {groups, outputs});
  require_shape(zero_points, {groups, words_of(outputs, bits)});
  if (std::int64_t{outputs} * bits % word_bits != 0) {
    throw misshapen(scales, "outputs whose zero points fill whole words");
  }
  return {.shape = {outputs, inputs},
          .quantized = unpack_on_load(
              {.outputs = outputs,
               .bits = bits,
               .block = block,
               .codes = {codes, is_awq ? field_layout::awq_columns : field_layout::word_columns,
                         bits, outputs, inputs},
               .scales = {scales, field_layout::columns, bits_of_scales(scales), outputs, groups},
               .scale_type = type_of_scales(scales),
               .zero_points = packed_fields(
                   zero_points, is_awq ? field_layout::awq_columns : field_layout::columns, bits,
                   outputs, groups),
               .zero_point_shift = settings_.lowers_zero_points ? 1 : 0,
               .is_symmetric = scheme.is_symmetric,
               .input_order = read_input_order(".g_idx", inputs, block.inputs)})};
}

stored_tensor module_reader::as_scaled(const weight_scheme& scheme) const {
  const bool is_packed = !scheme.is_float && has(".weight_packed");
  const raw_tensor codes = is_packed ? find(".weight_packed", {"I32"})
                                     : find(".weight", {scheme.is_float ? "F8_E4M3" : "I8"});
  require_axes(codes, 2, 3);
  const shape whole = is_packed ? read_unpacked_shape() : codes.shape;
  const auto outputs = static_cast<int>(whole.end()[-2]);
  const auto inputs = static_cast<int>(whole.back());
  if (is_packed) {
    require_shape(codes, with_last_two(whole, outputs, words_of(inputs, scheme.bits)));
  }
  const scale_block block = block_of(scheme, outputs, inputs);
  const int groups = divide_up(inputs, block.inputs);
  const shape blocks = with_last_two(whole, divide_up(outputs, block.outputs), groups);
  // In spite of its name, the second multiplies too.
  const raw_tensor scales =
      find_scales(has(".weight_scale_inv") ? ".weight_scale_inv" : ".weight_scale");
  require_squeezed_shape(scales, blocks);
  packed_module module{
      .outputs = outputs,
      .bits = scheme.bits,
      .levels = scheme.is_float ? level_kind::fp8 : level_kind::centred,
      .block = block,
      .codes = {codes, is_packed ? field_layout::word_rows : field_layout::rows,
                is_packed ? scheme.bits : 8, rows_of(whole), inputs},
      .has_signed_codes = !is_packed && !scheme.is_float,
      .scales = {scales, field_layout::rows, bits_of_scales(scales), rows_of(blocks), groups},
      .scale_type = type_of_scales(scales),
      .input_order = read_input_order(".weight_g_idx", inputs, block.inputs)};
  if (!scheme.is_symmetric) {
    add_zero_points(blocks, module);
  }
  return {.shape = whole, .quantized = unpack_on_load(std::move(module))};
}

void module_reader::add_zero_points(const shape& blocks, packed_module& into) const {
  const raw_tensor points = find(".weight_zero_point", {"I8", "I32"});
  const int groups = into.scales.fields();
  if (points.dtype == "I8") {
    require_squeezed_shape(points, blocks);
    into.zero_points.emplace(points, field_layout::rows, 8, rows_of(blocks), groups);
    into.zero_point_shift = 1 << (into.bits - 1);
    return;
  }
  const std::int64_t rows = blocks.end()[-2];
  require_shape(points, with_last_two(blocks, words_of(rows, into.bits), groups));
  if (rows_of(blocks) > rows && rows * into.bits % word_bits != 0) {
    throw misshapen(points, "experts whose zero points fill whole words");
  }
  into.zero_points.emplace(points, field_layout::stacked_columns, into.bits, rows_of(blocks),
                           groups);
}

stored_tensor module_reader::as_mxfp4() const {
  constexpr int group = 32;
  const raw_tensor codes = find("_blocks", {"U8"});
  const raw_tensor scales = find("_scales", {"U8"});
  require_axes(scales, 3, 3);
  shape whole = scales.shape;
  const auto outputs = static_cast<int>(whole[1]);
  const auto groups = static_cast<int>(whole[2]);
  require_shape(codes, {whole[0], outputs, groups, group / 2});
  whole.back() *= group;
  return {.shape = whole,
          .quantized = unpack_on_load(
              {.outputs = outputs,
               .bits = 4,
               .levels = level_kind::fp4,
               .block = {1, group},
               .codes = {codes, field_layout::rows, 4, rows_of(whole), groups * group},
               .scales = {scales, field_layout::rows, 8, rows_of(whole), groups}})};
}

bool module_reader::has(std::string_view suffix) const {
  return files_.contains(name_ + std::string(suffix));
}

raw_tensor module_reader::find(std::string_view suffix,
                               std::initializer_list<std::string_view> dtypes) const {
  raw_tensor found = files_.raw(name_ + std::string(suffix));
  if (std::ranges::find(dtypes, found.dtype) == dtypes.end()) {
    throw error(fmt::format("tensor {} has type {}, but its quantization calls for {}",
                            in_quotes(found.name), in_quotes(found.dtype),
                            fmt::join(dtypes, " or ")));
  }
  return found;
}

raw_tensor module_reader::find_scales(std::string_view suffix) const {
  return find(suffix, {"F16", "BF16", "F32"});
}

module_reader::shape module_reader::read_unpacked_shape() const {
  const raw_tensor list = find(".weight_shape", {"I64", "I32"});
  if (list.shape != shape{3}) {
    require_shape(list, {2});
  }
  shape whole = read_integer_list(list);
  if (!has_axes(whole, 2, 3)) {
    throw error(fmt::format("tensor {} holds [{}], but sizes must be from 1 to {}",
                            in_quotes(list.name), fmt::join(whole, ", "), config::max_size));
  }
  return whole;
}

/// The tensor names each input's group. Within a group, the inputs stay in their order.
std::vector<int> module_reader::read_input_order(std::string_view suffix, int inputs,
                                                 int group) const {
  if (!has(suffix)) {
    return {};
  }
  const raw_tensor list = find(suffix, {"I32", "I64"});
  require_shape(list, {inputs});
  const extents group_of_input = read_integer_list(list);
  std::vector<int> order(inputs);
  std::iota(order.begin(), order.end(), 0);
  const bool is_in_order = std::ranges::is_sorted(group_of_input);
  if (!is_in_order) {
    std::ranges::stable_sort(order, {}, [&](int input) { return group_of_input[input]; });
  }
  for (int column = 0; column < inputs; ++column) {
    if (group_of_input[order[column]] != column / group) {
      throw error(fmt::format("tensor {} does not put {} inputs into groups of {}",
                              in_quotes(list.name), inputs, group));
    }
  }
  return is_in_order ? std::vector<int>{} : order;
}

}  // namespace troupe
