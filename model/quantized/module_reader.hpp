#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "model/checkpoint.hpp"
#include "model/quantized/checkpoint_quantization.hpp"
#include "model/quantized/unpacking_source.hpp"

namespace troupe {

/// Finds the tensors of one module of a quantized checkpoint, and checks their types and shapes.
class module_reader {
public:
  module_reader(const checkpoint& files, const checkpoint_quantization& settings, std::string name);

  bool is_quantized() const;

  /// Of a quantized one. Throws `error` if its tensors fit none of the schemes.
  stored_tensor weight() const;

private:
  using shape = std::vector<std::int64_t>;

  // Each of these throws `error` if the tensors do not fit.
  stored_tensor as_awq_or_gptq(const weight_scheme& scheme) const;
  stored_tensor as_scaled(const weight_scheme& scheme) const;
  stored_tensor as_mxfp4() const;
  void add_zero_points(const shape& blocks, packed_module& into) const;

  bool has(std::string_view suffix) const;
  raw_tensor find(std::string_view suffix, std::initializer_list<std::string_view> dtypes) const;
  raw_tensor find_scales(std::string_view suffix) const;
  shape read_unpacked_shape() const;
  std::vector<int> read_input_order(std::string_view suffix, int inputs, int group) const;

  const checkpoint& files_;
  const checkpoint_quantization& settings_;
  std::string name_;
};

}  // namespace troupe
