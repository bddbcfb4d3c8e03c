#include "gpu/step_layout.hpp"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/assert.hpp"
#include "base/paged_batch.hpp"
#include "base/seeing_ahead.hpp"
#include "gpu/output_chains.hpp"

namespace troupe::gpu {
namespace {

constexpr std::size_t word_bytes = sizeof(std::int32_t);
constexpr std::size_t outputs_offset = sizeof(step_header);
static_assert(outputs_offset % alignof(step_output) == 0);
static_assert(alignof(step_output) % alignof(step_row) == 0);

class pool_writer {
public:
  explicit pool_writer(std::span<std::byte> room) : room_(room) {}

  /// Gives their place, in words.
  template <class Element>
  int add(std::span<const Element> elements) {
    static_assert(alignof(Element) == word_bytes);
    TROUPE_ASSERT(elements.size_bytes() <= room_.size() - used_bytes_);
    const auto place = static_cast<int>(used_bytes_ / word_bytes);
    std::ranges::copy(std::as_bytes(elements), room_.data() + used_bytes_);
    used_bytes_ += elements.size_bytes();
    return place;
  }

  std::size_t used_bytes() const { return used_bytes_; }

private:
  std::span<std::byte> room_;
  std::size_t used_bytes_ = 0;
};

/// As `step_view::table_at` reads them.
int add_tables(pool_writer& pool, const batch_run& run, int block_tokens) {
  std::size_t entries = divide_up(run.end_place(), block_tokens);
  for (auto group = std::ssize(run.origins) - 1; group > 0; --group) {
    pool.add(run.origins.subspan(group, 1));
  }
  entries += run.origins.empty() ? 0 : std::ranges::max(run.origins);
  return pool.add(run.blocks.first(std::min(entries, run.blocks.size())));
}

step_output describe(const sample_request& request, int untallied_rows, int vocabulary) {
  const sampling_params& params = *request.params;
  const int alternatives = reported_alternatives(params, vocabulary);
  if (request.given_token != no_token) {
    return {.row = request.row, .given_token = request.given_token, .top_logprobs = alternatives};
  }
  return {.row = request.row,
          .slot = request.slot,
          .prompt_length = request.prompt_length,
          .untallied_rows = untallied_rows,
          .has_bias = !params.logit_bias.empty(),
          .has_penalty = params.penalty != penalties{},
          .is_greedy = params.is_greedy(),
          .penalty = params.penalty,
          .temperature = params.temperature,
          .min_p = params.min_p,
          .top_k = params.top_k,
          .top_p = params.top_p,
          .top_logprobs = alternatives,
          .seed = params.seed};
}

}  // namespace

std::size_t max_mask_table_bytes(const step_limits& limits) {
  const std::size_t words = mask_words(limits.vocabulary);
  return (limits.rows + limits.choices() * words) * word_bytes;
}

std::size_t write_mask_table(std::span<std::byte> buffer, std::span<const sample_request> outputs,
                             int vocabulary) {
  const std::size_t places_bytes = outputs.size() * word_bytes;
  TROUPE_ASSERT(places_bytes <= buffer.size());
  pool_writer masks(buffer.subspan(places_bytes));
  auto* place = reinterpret_cast<std::int32_t*>(buffer.data());
  for (const sample_request& request : outputs) {
    *place++ = request.mask.empty() || request.given_token != no_token
                   ? absent
                   : static_cast<int>(outputs.size()) +
                         masks.add(request.mask.first(mask_words(vocabulary)));
  }
  return places_bytes + masks.used_bytes();
}

step_layout::step_layout(step_extent extent)
    : extent_(extent),
      rows_offset_(outputs_offset + extent.outputs * sizeof(step_output)),
      pool_offset_(rows_offset_ + extent.rows * sizeof(step_row)) {}

std::size_t step_layout::max_bytes(const step_limits& limits, int max_tasks) {
  const std::size_t table_words = paged_batch::most_entries(
      limits.groups, limits.slots, limits.rows, limits.length, limits.kv.block_tokens);
  return step_layout({limits.rows, limits.rows}).pool_offset_ + table_words * word_bytes +
         max_tasks * sizeof(attention_task);
}

step_view step_layout::view(const std::byte* buffer) const {
  return {reinterpret_cast<const step_header*>(buffer),
          reinterpret_cast<const step_output*>(buffer + outputs_offset),
          reinterpret_cast<const step_row*>(buffer + rows_offset_),
          reinterpret_cast<const std::int32_t*>(buffer + pool_offset_)};
}

std::size_t step_layout::write(std::span<std::byte> buffer, step_header header, const batch& step,
                               std::span<const attention_task> tasks,
                               const step_limits& limits) const {
  TROUPE_ASSERT(pool_offset_ <= buffer.size());
  pool_writer pool(buffer.subspan(pool_offset_));
  auto* rows = reinterpret_cast<step_row*>(buffer.data() + rows_offset_);
  std::fill_n(rows, extent_.rows, step_row{});
  for (const batch_run& run : step.runs) {
    const int blocks_at = add_tables(pool, run, limits.kv.block_tokens);
    for (int row = run.first_row; row < run.first_row + run.row_count; ++row) {
      rows[row] = {step.tokens[row],
                   step.positions[row],
                   blocks_at,
                   run.adapter,
                   run.window,
                   last_seen_of(step)[row],
                   step.token_types.empty() ? 0 : step.token_types[row],
                   step.shift_of(row)};
    }
  }
  auto* outputs = reinterpret_cast<step_output*>(buffer.data() + outputs_offset);
  std::fill_n(outputs, extent_.outputs, step_output{});
  for_each_chain(step.outputs, [&](std::span<const sample_request> chain) {
    for (int i = 0; i < std::ssize(chain); ++i) {
      *outputs++ = describe(chain[i], chain.size() > 1 ? i + 1 : 0, limits.vocabulary);
    }
  });
  header.rows = step.rows();
  const int border = micro_batch_rows(0, extent_.split_row, extent_.rows).end();
  const auto earlier = static_cast<int>(std::ranges::count_if(
      tasks, [border](const attention_task& task) { return task.first_row < border; }));
  header.attention[0] = {pool.add(tasks.first(earlier)), earlier};
  header.attention[1] = {pool.add(tasks.subspan(earlier)),
                         static_cast<int>(tasks.size()) - earlier};
  std::memcpy(buffer.data(), &header, sizeof header);
  return pool_offset_ + pool.used_bytes();
}

}  // namespace troupe::gpu
