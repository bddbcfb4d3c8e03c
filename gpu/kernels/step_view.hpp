#pragma once

// A step as the kernels see it. The host writes all but its masks in one piece, so a graph finds
// each step's contents at the addresses that it recorded.

#include <cstddef>
#include <cstdint>

#include "base/batch.hpp"
#include "base/operation_params.hpp"

namespace troupe::gpu {

constexpr int absent = -1;

// Fields that end in `_at` count words in `step_view::pool`.

struct task_list {
  int tasks_at = 0;
  int count = 0;
};

struct step_header {
  const token_id* last_choices = nullptr;
  token_id* choices = nullptr;
  /// For each output, the word at which its mask begins, or `absent`; then the masks. They may
  /// arrive after the layers. Null if the step has none.
  const std::int32_t* masks = nullptr;
  int rows = 0;            ///< Without padding.
  task_list attention[2];  ///< By micro-batch.
};

struct step_row {
  token_id token = 0;  ///< May be pending.
  int position = 0;
  int blocks_at = absent;  ///< The sequence's block table; absent in padding.
  adapter_slot adapter = no_adapter;
  window_view window;
  int last_seen = 0;
  int token_type = 0;
  rotary_shift shift;
};

/// A `sample_request`, with its parameters.
struct step_output {
  int row = absent;  ///< Absent in padding.
  int slot = 0;
  int prompt_length = 0;
  token_id given_token = no_token;
  /// In a draft's run, the rows up to its own that the slot's tallies lack, and must go on lacking.
  int untallied_rows = 0;
  bool has_bias = false;
  bool has_penalty = false;
  bool is_greedy = false;
  penalties penalty;
  float temperature = 1;
  float min_p = 0;
  int top_k = 0;
  float top_p = 1;
  int top_logprobs = -1;
  std::uint64_t seed = 0;
};

struct step_view {
  const step_header* header = nullptr;
  const step_output* outputs = nullptr;
  const step_row* rows = nullptr;
  const std::int32_t* pool = nullptr;

  constexpr token_id token(int row) const {
    return resolve_token(rows[row].token, header->last_choices);
  }

  constexpr int entry(int row, batch_column column) const {
    if (column == batch_column::token_types) {
      return rows[row].token_type;
    }
    return column == batch_column::tokens ? token(row) : rows[row].position;
  }

  /// The origins of the later groups' tables stand before the first table, from the last.
  constexpr int table_at(const step_row& row, int group) const {
    return row.blocks_at + (group > 0 ? pool[row.blocks_at - group] : 0);
  }
  constexpr const block_id* table(const step_row& row, int group) const {
    return pool + table_at(row, group);
  }

  /// Null allows every token.
  constexpr const std::int32_t* mask(int output) const {
    const std::int32_t* masks = header->masks;
    return masks != nullptr && masks[output] != absent ? masks + masks[output] : nullptr;
  }
};

}  // namespace troupe::gpu
