#include "cpu/host_adapters.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/assert.hpp"
#include "base/error.hpp"
#include "base/format_bytes.hpp"
#include "cpu/host_backend.hpp"
#include "cpu/host_limits.hpp"
#include "cpu/stacked_update.hpp"

namespace troupe {
namespace {

/// The kernel grants any amount of memory, and kills the server when that is touched.
void check_memory(std::size_t needed_bytes, std::size_t available_bytes) {
  constexpr std::size_t margin_bytes = 64 << 20;
  if (needed_bytes + margin_bytes > available_bytes) {
    throw error(error_kind::unavailable,
                fmt::format("too little memory: {} is available; unload another adapter",
                            format_bytes(static_cast<std::int64_t>(available_bytes))));
  }
}

}  // namespace

void host_adapters::reserve(const step_limits& limits) {
  matrices_ = matrix_number(limits.kv.layers);
  slots_.resize(limits.adapters.slots);
}

void host_adapters::load(adapter_slot slot, std::span<const matrix_update> updates,
                         const matrix_maker& make) {
  TROUPE_ASSERT(slots_.at(slot) == nullptr);
  auto loaded = std::make_unique<adapter>();
  loaded->by_matrix.resize(matrices_);
  const std::size_t available_bytes = available_memory_bytes();
  std::size_t needed_bytes = 0;
  for (const matrix_update& each : updates) {
    matrix_form form = static_cast<const host_matrix&>(*each.base).form();
    form.type = holds_f32_ ? number_type::f32 : form.type;
    const stacked_update stacked(each, form);
    needed_bytes += stacked.shrink.size_bytes() + stacked.expand.size_bytes();
    check_memory(needed_bytes, available_bytes);
    loaded->by_matrix.at(each.number()) = {make(stacked.shrink, loaded->arena),
                                           make(stacked.expand, loaded->arena), stacked.scales};
  }
  slots_[slot] = std::move(loaded);
}

void host_adapters::begin_step(const batch& step) {
  of_row_.clear();
  of_output_.clear();
  if (!has_adapters(step)) {
    return;
  }
  for (const batch_run& run : step.runs) {
    of_row_.insert(of_row_.end(), run.row_count, run.adapter);
  }
  for (const sample_request& output : step.outputs) {
    of_output_.push_back(of_row_[output.row]);
  }
}

std::span<const adapted_rows> host_adapters::group(int rows, const adapter_params& params) {
  const std::span<const adapter_slot> all = params.counts_outputs ? of_output_ : of_row_;
  const int present = std::min(rows, static_cast<int>(all.size()) - params.first_row);
  if (present <= 0) {
    return {};
  }
  const auto adapter_of_row = all.subspan(params.first_row, present);
  sort_rows(adapter_of_row, params.matrix);

  groups_.clear();
  std::size_t numbers = 0;
  for (auto first = sorted_rows_.begin(); first != sorted_rows_.end();) {
    const adapter_slot slot = adapter_of_row[*first];
    const auto end = std::find_if(first, sorted_rows_.end(),
                                  [&](int row) { return adapter_of_row[row] != slot; });
    const update& own = slots_[slot]->by_matrix[params.matrix];
    const tensor_view shrunk{nullptr, static_cast<int>(end - first),
                             static_cast<int>(own.scales.size())};
    groups_.push_back(
        {{first, end}, own.shrink.get(), own.expand.get(), own.scales.data(), shrunk});
    numbers += shrunk.size();
    first = end;
  }
  shrunk_.resize(std::max(shrunk_.size(), numbers));
  float* room = shrunk_.data();
  for (adapted_rows& each : groups_) {
    each.shrunk.data = std::exchange(room, room + each.shrunk.size());
  }
  return groups_;
}

void host_adapters::sort_rows(std::span<const adapter_slot> adapter_of_row, int matrix) {
  sorted_rows_.clear();
  for (int row = 0; row < std::ssize(adapter_of_row); ++row) {
    const adapter_slot slot = adapter_of_row[row];
    if (slot != no_adapter && slots_.at(slot) != nullptr &&
        slots_[slot]->by_matrix.at(matrix).shrink != nullptr) {
      sorted_rows_.push_back(row);
    }
  }
  std::ranges::sort(sorted_rows_, {}, [&](int row) { return std::pair(adapter_of_row[row], row); });
}

}  // namespace troupe
