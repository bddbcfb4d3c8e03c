#include "cpu/packed_matrix.hpp"

#include <algorithm>
#include <array>

#include "base/arithmetic.hpp"
#include "base/assert.hpp"

namespace troupe {
namespace {

const product_kernels& product_for(const kernel_set& kernels, number_type type) {
  if (type == number_type::f32) {
    return kernels.f32_product;
  }
  return type == number_type::f16 ? kernels.f16_product : kernels.bf16_product;
}

}  // namespace

packed_matrix::packed_matrix(const matrix_source& source, const kernel_set& kernels,
                             page_arena& arena, thread_pool& pool)
    : panel_matrix(source, kernels.lanes),
      product_(product_for(kernels, source.type)),
      steps_(round_up(divide_up(inputs(), inputs_per_step(product_.format)), chunk_steps)),
      data_(arena.allocate(row_bytes() * 2 * lanes() * panels())) {
  const matrix_reader reader(source);
  std::vector<std::vector<std::byte>> staging(pool.threads());
  pool.run(panels(), [&](int panel, int thread) {
    staging[thread].resize(row_bytes() * (2 * lanes() + 1));
    pack(panel, reader, staging[thread].data());
  });
}

int packed_matrix::place_in_step(int column) const {
  return product_.format == panel_format::bf16 ? column % lanes() * 2 + column / lanes() : column;
}

/// `staging` has room for the panel's rows and one more, which stays zero.
void packed_matrix::pack(int panel, const matrix_reader& reader, std::byte* staging) const {
  std::array<const std::byte*, 2 * max_lanes> rows{};
  rows.fill(staging + row_bytes() * 2 * lanes());
  for (int vector = 0; vector < 2; ++vector) {
    const auto [first, count] = rows_of(panel, vector);
    std::byte* staged = staging + row_bytes() * lanes() * vector;
    reader.read_rows(first, count, staged, row_bytes());
    for (int lane = 0; lane < count; ++lane) {
      rows[place_in_step(vector * lanes() + lane)] = staged + row_bytes() * lane;
    }
  }
  product_.pack_panel(panel_at(panel), rows.data(), steps_);
}

void packed_matrix::add_row(int row, float* to) const {
  TROUPE_ASSERT(!form().gated && row >= 0 && row < rows());
  const int width = 2 * lanes();
  const int depth = inputs_per_step(product_.format);
  const std::byte* panel = panel_at(row / width);
  const int place = place_in_step(row % width);
  for (int i = 0; i < inputs(); ++i) {
    to[i] += load_number(type(), panel, (i / depth * width + place) * depth + i % depth);
  }
}

}  // namespace troupe
