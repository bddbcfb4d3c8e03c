#include "cpu/stacked_update.hpp"

#include <algorithm>
#include <utility>

#include "base/assert.hpp"

namespace troupe {
namespace {

class float_source final : public byte_source {
public:
  explicit float_source(std::vector<float> values) : values_(std::move(values)) {}

  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    std::ranges::copy(std::as_bytes(std::span(values_)).subspan(offset, into.size()), into.begin());
  }

private:
  std::vector<float> values_;
};

stored_tensor as_matrix(std::vector<float> values, std::int64_t columns) {
  const std::int64_t rows = std::ssize(values) / columns;
  return {number_type::f32, {rows, columns}, std::make_shared<float_source>(std::move(values))};
}

}  // namespace

stacked_update::stacked_update(const matrix_update& update, const matrix_form& base)
    : shrink{.type = base.type}, expand{.gated = base.gated, .type = base.type} {
  for (const low_rank_update& part : update.parts) {
    shrink.parts.push_back(as_matrix(part.shrink, part.inputs));
    scales.insert(scales.end(), part.rank, part.scale);
  }
  const std::ptrdiff_t ranks = std::ssize(scales);
  std::vector<float> blocks(base.rows * ranks);
  int first_rank = 0;
  for (const low_rank_update& part : update.parts) {
    TROUPE_ASSERT(part.first_output + part.outputs <= base.rows);
    for (std::ptrdiff_t row = 0; row < part.outputs; ++row) {
      std::copy_n(&part.expand[row * part.rank], part.rank,
                  &blocks[(part.first_output + row) * ranks + first_rank]);
    }
    first_rank += part.rank;
  }
  expand.parts = {as_matrix(std::move(blocks), ranks)};
}

}  // namespace troupe
