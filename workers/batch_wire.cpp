#include "workers/batch_wire.hpp"

#include <algorithm>

namespace troupe {
namespace {

/// The members that point to nothing.
template <class Batch>
auto plain_members(Batch& step) {
  auto& [copies, tokens, positions, token_types, last_seen, rotary_shifts, features, runs, outputs,
         agreed_round, has_late_masks] = step;
  return std::tie(copies, tokens, positions, token_types, last_seen, rotary_shifts, agreed_round,
                  has_late_masks);
}

bool reads_earlier_tokens(const sample_request& output) {
  return output.params->penalty != penalties{} && !output.earlier_tokens.empty();
}

}  // namespace

void batch_sender::write(const batch& step, wire_writer& into) {
  std::apply([&](const auto&... members) { into.write(members...); }, plain_members(step));
  into.write(step.features.size(), step.runs.size());
  for (const auto& [first_row, row_count, numbers] : step.features) {
    into.write(first_row, row_count, numbers);
  }
  for (const auto& [first_row, row_count, position, blocks, window, adapter, origins] : step.runs) {
    TROUPE_ASSERT(origins.empty());
    into.write(first_row, row_count, position, blocks, window, adapter);
  }
  write_outputs(step, into);
}

void batch_sender::write_outputs(const batch& step, wire_writer& into) {
  into.write(step.outputs.size());
  const sampling_params* last_params = nullptr;
  for (const sample_request& output : step.outputs) {
    const auto& [row, params, earlier, prompt_length, mask, slot, generation, given] = output;
    const bool has_new_params = std::exchange(last_params, params) != params;
    into.write(row, prompt_length, mask, slot, generation, given, has_new_params);
    if (has_new_params) {
      into.write(*params);
    }
    write_earlier_tokens(output, into);
  }
}

/// The outputs of one slot have beginnings of one sequence, so a later one only adds to it.
void batch_sender::write_earlier_tokens(const sample_request& output, wire_writer& into) {
  if (!reads_earlier_tokens(output)) {
    into.write(std::size_t{0});
    return;
  }
  const std::span<const token_id> tokens = output.earlier_tokens;
  std::vector<token_id>& known = sequences_[output.slot];
  // Nearly always all agrees but a rejected draft, and `equal` is the faster by far.
  std::size_t agreed = std::min(known.size(), tokens.size());
  agreed -= std::min<std::size_t>(agreed, max_draft_tokens);
  if (!std::equal(tokens.data(), tokens.data() + agreed, known.data())) {
    agreed = 0;
  }
  known.resize(agreed);
  known.insert(known.end(), tokens.begin() + std::ssize(known), tokens.end());
  into.write(tokens.size(), agreed, tokens.subspan(agreed));
}

const batch& batch_receiver::read(wire_reader& from) {
  std::apply([&](auto&... members) { from.read(members...); }, plain_members(step_));
  features_.resize(from.take<std::size_t>());
  step_.features.resize(features_.size());
  step_.runs.resize(from.take<std::size_t>());
  tables_.resize(std::max(tables_.size(), step_.runs.size()));
  for (auto numbers = features_.begin(); feature_rows & rows : step_.features) {
    from.read(rows.first_row, rows.row_count, *numbers);
    rows.numbers = *numbers++;
  }
  for (auto table = tables_.begin(); batch_run & run : step_.runs) {
    from.read(run.first_row, run.row_count, run.first_position, *table, run.window, run.adapter);
    run.blocks = *table++;
  }
  return read_outputs(from);
}

const batch& batch_receiver::read_outputs(wire_reader& from) {
  step_.outputs.assign(from.take<std::size_t>(), {});
  masks_.resize(std::max(masks_.size(), step_.outputs.size()));
  params_.clear();
  std::vector<std::size_t> lengths;
  for (auto mask = masks_.begin(); sample_request & output : step_.outputs) {
    from.read(output.row, output.prompt_length, *mask, output.slot, output.generation,
              output.given_token);
    output.mask = *mask++;
    if (from.take<bool>()) {
      from.read(params_.emplace_back());
    }
    output.params = &params_.back();
    if (const auto length = lengths.emplace_back(from.take<std::size_t>()); length > 0) {
      std::vector<token_id>& known = sequences_[output.slot];
      known.resize(length);
      from.read_into(std::span(known).subspan(from.take<std::size_t>()));
    }
  }
  // Only now, since a sequence moves as it grows.
  for (std::size_t index = 0; index < lengths.size(); ++index) {
    if (sample_request& output = step_.outputs[index]; lengths[index] > 0) {
      output.earlier_tokens = std::span(sequences_[output.slot]).first(lengths[index]);
    }
  }
  return step_;
}

}  // namespace troupe
