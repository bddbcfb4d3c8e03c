#include "tests/fuzz/harness/tensor_check.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/assert.hpp"
#include "base/error.hpp"

namespace troupe::fuzz {

void check_tensor(stored_tensor tensor) {
  const std::vector<std::int64_t> shape = tensor.shape;
  if (shape.empty() || std::ranges::count(shape, 0) > 0) {
    return;
  }
  const std::int64_t rows =
      std::accumulate(shape.begin(), shape.end() - 1, std::int64_t{1}, std::multiplies());
  tensor.shape = {rows, shape.back()};
  std::vector<std::byte> row(tensor.row_bytes());
  try {
    tensor.read_rows(0, 1, row.data());
    if (rows > 1) {
      tensor.read_rows(rows - 1, 1, row.data());
    }
  } catch (const error& refusal) {
    TROUPE_ASSERT(!refusal.info().message.starts_with("cannot read"));
    throw;
  }
}

}  // namespace troupe::fuzz
