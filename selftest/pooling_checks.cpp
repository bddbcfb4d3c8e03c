#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "selftest/operation_checks.hpp"
#include "selftest/rig.hpp"
#include "selftest/rounding.hpp"

namespace troupe::selftest {
namespace {

double pooled_column(const table& run, int column, pooling_kind kind) {
  std::vector<double> values(run.rows);
  for (int row = 0; row < run.rows; ++row) {
    values[row] = run.row(row)[column];
  }
  if (kind == pooling_kind::mean) {
    return std::accumulate(values.begin(), values.end(), 0.0) / run.rows;
  }
  if (kind == pooling_kind::max) {
    return std::ranges::max(values);
  }
  return kind == pooling_kind::first ? values.front() : values.back();
}

/// Each run has an output at its last row, unless it has two rows.
batch runs_of(std::initializer_list<int> lengths) {
  static const sampling_params params;
  batch step;
  for (const int length : lengths) {
    step.add_run(std::vector<token_id>(length), 0, unused_blocks(length));
    if (length != 2) {
      step.outputs.push_back({.row = step.rows() - 1,
                              .params = &params,
                              .slot = static_cast<int>(step.outputs.size()),
                              .generation = 1});
    }
  }
  return step;
}

table pooled_on(rig& device, const batch& step, const table& numbers, number_type type,
                int first_output, pooling_kind kind) {
  const tensor_view in = device.input(numbers, type);
  const tensor_view out =
      device.output(static_cast<int>(step.outputs.size()) - first_output, numbers.columns, type);
  device.run(step, [&](step_extent) { device->pool_outputs(out, in, first_output, kind); });
  return device.read_output(out);
}

void expect_pooled(examination& exam, rig& device, const batch& step, int columns, number_type type,
                   pooling_kind kind) {
  const table numbers = rounded(random_table(step.rows(), columns, 1), type);
  table expected;
  table bounds;
  for (const batch_run& run : step.runs) {
    if (run.row_count == 2) {
      continue;
    }
    const table rows = numbers.slice(run.first_row, run.row_count);
    table pooled{1, columns};
    table bound{1, columns};
    for (int column = 0; column < columns; ++column) {
      const double value = pooled_column(rows, column, kind);
      pooled.values[column] = static_cast<float>(value);
      bound.values[column] =
          bound_when_stored(sum_error(rows.rows), value, device.tensor_type(type));
    }
    expected.append(pooled);
    bounds.append(bound);
  }
  const table all = pooled_on(device, step, numbers, type, 0, kind);
  if (kind == pooling_kind::mean) {
    exam.expect_near(all, expected, bounds);
  } else {
    exam.expect_equal(all, expected);
  }
  exam.expect_equal(pooled_on(device, step, numbers, type, 1, kind), all.slice(1, all.rows - 1));
  const batch_run& last = step.runs.back();
  exam.expect_equal(pooled_on(device, runs_of({last.row_count}),
                              numbers.slice(last.first_row, last.row_count), type, 0, kind),
                    all.slice(all.rows - 1, 1));
}

}  // namespace

void check_pool_outputs(examination& exam) {
  const int longest = exam.is_full() ? 600 : 37;
  const batch step = runs_of({4, 1, 2, 3, longest});
  rig device(exam.device(), cacheless_limits(step.rows(), 5, longest));
  int turn = 0;
  for (const int columns : {1, 127, 129, 300}) {
    for (const auto& [kind, name] : {std::pair{pooling_kind::first, "first"},
                                     {pooling_kind::last, "last"},
                                     {pooling_kind::mean, "mean"},
                                     {pooling_kind::max, "max"}}) {
      const number_type type = all_types[turn++ % 3];
      exam.begin_case(fmt::format("{} of {} columns of {}", name, columns, name_of(type)));
      expect_pooled(exam, device, step, columns, type, kind);
    }
  }
}

}  // namespace troupe::selftest
