#include "model/draft_head_input.hpp"

#include "base/assert.hpp"

namespace troupe {
namespace {

tensor_view reshaped(tensor_view room, int rows, int columns) {
  return {room.data, rows, columns, room.type};
}

/// Copies the rows that the step's states name, through `norm` if that has a weight.
void pick_states(const decoder_parts& parts, tensor_view out, tensor_view kept,
                 const norm_params& norm = {}) {
  const row_range all{0, out.rows};
  const std::span<const row_range> ranges =
      parts.states.rows.empty() ? std::span(&all, 1) : parts.states.rows;
  int done = 0;
  for (std::size_t next = 0; next < ranges.size();) {
    row_range range = ranges[next++];
    // Each call is a launch on a GPU.
    while (next < ranges.size() && ranges[next].first == range.end()) {
      range.count += ranges[next++].count;
    }
    TROUPE_ASSERT(range.first >= 0 && range.end() <= kept.rows && done + range.count <= out.rows);
    parts.device.normalize(out.slice(done, range.count), kept.slice(range.first, range.count), {},
                           norm);
    done += range.count;
  }
  TROUPE_ASSERT(done == out.rows);
}

/// Puts the equal slices of `stacked` side by side, for a product.
tensor_view join(const decoder_parts& parts, tensor_view stacked, int rows) {
  const int columns = stacked.rows / rows * stacked.columns;
  const tensor_view joined = reshaped(parts.room.joining.joined, rows, columns);
  const tensor_view input = reshaped(parts.room.joining.input, rows, columns);
  parts.device.join_columns(joined, stacked);
  if (input.data != joined.data) {
    parts.device.normalize(input, joined, {}, {});
  }
  return input;
}

void mix_target_states(const decoder_parts& parts, tensor_view out) {
  const std::vector<tensor_view>& kept = parts.target.kept_states;
  const auto taps = static_cast<int>(kept.size());
  const tensor_view stacked =
      reshaped(parts.room.joining.parts, taps * out.rows, kept.front().columns);
  for (int tap = 0; tap < taps; ++tap) {
    pick_states(parts, stacked.slice(tap * out.rows, out.rows), kept[tap]);
  }
  parts.device.linear(out, join(parts, stacked, out.rows), *parts.weights.joining.mixer,
                      activation::none);
}

void take_states(const decoder_parts& parts, tensor_view out) {
  const draft_head_spec& head = *parts.spec.draft_head;
  if (parts.states.from == state_source::origin::own_outputs) {
    // A head is alone on its rank, so its last step has ended in this residual.
    pick_states(parts, out, parts.room.output_residual,
                head.taps.takes_final_norm ? parts.weights.final_norm : norm_params{});
  } else if (head.joins_in_attention()) {
    mix_target_states(parts, out);
  } else {
    pick_states(parts, out, parts.target.kept_states.front());
  }
}

}  // namespace

void make_draft_head_input(const decoder_parts& parts, int rows) {
  const draft_head_spec& head = *parts.spec.draft_head;
  const device_weights::joining_parts& weights = parts.weights.joining;
  const tensor_view residual = parts.room.residual.slice(0, rows);
  take_states(parts, residual);

  const tensor_view both = reshaped(parts.room.joining.parts, 2 * rows, residual.columns);
  const tensor_view embeddings = both.slice(0, rows);
  const tensor_view states = both.slice(rows, rows);
  parts.device.embed(embeddings, parts.embedding(), {});
  parts.device.normalize(embeddings, embeddings, {}, weights.embedding_norm);
  parts.device.normalize(states, residual, {}, weights.state_norm);
  const tensor_view joined = join(parts, both, rows);
  if (!head.joins_in_attention()) {
    parts.device.linear(residual, joined, *weights.mixer, activation::none);
  } else if (head.norms_residual) {
    parts.device.normalize(residual, states, {}, {});
  }
}

tensor_view joined_rows(const decoder_parts& parts, int rows) {
  return reshaped(parts.room.joining.input, rows, 2 * parts.spec.hidden_size);
}

}  // namespace troupe
