#include "gpu/readout_rooms.hpp"

#include <algorithm>

#include "base/assert.hpp"
#include "gpu/check.hpp"

namespace troupe::gpu {
namespace {

std::vector<float> widened(tensor_view row, float scale) {
  std::vector<float> values(row.columns);
  const auto* bytes = static_cast<const std::byte*>(row.data);
  for (int i = 0; i < row.columns; ++i) {
    // Logits are long enough for the call to matter.
    values[i] =
        scale * (row.type == number_type::f32 ? row.row(0)[i] : load_number(row.type, bytes, i));
  }
  return values;
}

}  // namespace

tensor_view readout_rooms::room::row(std::size_t step, std::size_t index) const {
  return rows.slice(static_cast<int>(step % max_open_steps * max_step_readouts + index), 1);
}

void readout_rooms::begin(std::size_t step, std::span<const sample_request> outputs) {
  for (room& each : rooms_) {
    std::vector<int>& wanted = each.outputs[step % max_open_steps];
    wanted.clear();
    for (int output = 0; output < std::ssize(outputs); ++output) {
      if (asks_for(outputs[output], each.kind)) {
        wanted.push_back(output);
      }
    }
    TROUPE_ASSERT(wanted.size() <= max_step_readouts);
  }
}

bool readout_rooms::is_wanted(std::size_t step) const {
  return std::ranges::any_of(
      rooms_, [&](const room& each) { return !each.outputs[step % max_open_steps].empty(); });
}

void readout_rooms::fetch(std::size_t step, tensor_view rows, const readout_params& params) {
  room& own = *std::ranges::find(rooms_, params.kind, &room::kind);
  const std::vector<int>& wanted = own.outputs[step % max_open_steps];
  if (wanted.empty()) {
    return;
  }
  if (!own.memory) {
    own.rows = {nullptr, max_open_steps * max_step_readouts, rows.columns, rows.type};
    own.memory = make_pinned_array<std::byte>(own.rows.size_bytes());
    own.rows.data = own.memory.get();
  }
  TROUPE_ASSERT(rows.columns == own.rows.columns && rows.type == own.rows.type);
  own.scale = params.scale;
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    if (const int row = wanted[index] - params.first_output; row >= 0 && row < rows.rows) {
      const tensor_view to = own.row(step, index);
      check(cudaMemcpyAsync(to.data, rows.slice(row, 1).data, to.size_bytes(),
                            cudaMemcpyDeviceToHost, stream_),
            "run a step");
    }
  }
}

void readout_rooms::deliver(std::size_t step, std::span<sampled_token> choices) {
  for (room& each : rooms_) {
    std::vector<int>& wanted = each.outputs[step % max_open_steps];
    for (std::size_t index = 0; index < wanted.size(); ++index) {
      readout_of(choices[wanted[index]], each.kind) = widened(each.row(step, index), each.scale);
    }
    // A graph that is recorded next must hold no copies.
    wanted.clear();
  }
}

}  // namespace troupe::gpu
