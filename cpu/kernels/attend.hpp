#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "cpu/kernels/tile.hpp"
#include "cpu/transpose.hpp"

namespace troupe::kernels {

constexpr int segment_pages = segment_tokens / page_tokens;

/// Without a window, all tokens count as recent.
enum class window_part { kept, recent };

/// One tile of queries on its way along a sequence.
///
/// Pages lie apart, so the processor cannot guess the next. Each load of keys therefore prefetches
/// as much of the values, and each load of values as much of the next segment's keys.
template <class V, number_type Type>
class query_tile {
public:
  void start(const attention_task& task, int first_query, int rows) {
    task_ = &task;
    first_query_ = first_query;
    rows_ = rows;
    std::fill_n(state_, rows, row_state{});
    std::fill_n(outputs_, rows * task.value_size, 0.0F);
  }

  void turn_to(window_part part) {
    const attention_task& task = *task_;
    const window_view& window = task.window;
    const bool is_kept = part == window_part::kept;
    for (int row = 0; row < rows_; ++row) {
      const int token = (first_query_ + row) / task.group;
      const int position = task.first_position + token;
      state_[row].first_seen = is_kept ? window.first_kept(position, task.params.window)
                                       : window.first_recent(position, task.params.window);
      state_[row].end_seen = is_kept ? window.keep : window.place(task.last_seen[token]) + 1;
      const float* query =
          head_in(is_kept ? task.rebased_queries : task.queries, row, task.head_size);
      for (int i = 0; i < task.head_size; i += V::lanes) {
        V::store(queries_ + chunked(row, i), V::load(query + i) * task.params.scale);
      }
    }
  }

  int first_seen() const { return state_[0].first_seen; }
  int end_seen() const { return state_[rows_ - 1].end_seen; }

  /// Takes in the segment that begins at `origin`. `scores` is working memory.
  void absorb_segment(int origin, float* scores) {
    const int begin = std::max(origin, first_seen() / strip_tokens * strip_tokens);
    const int end = std::min(origin + segment_tokens, end_seen());
    // Kept tokens that are out of reach may have no page.
    if (begin >= end || first_seen() >= end_seen()) {
      return;
    }
    const span_of_pages span = locate(begin, end);
    with_constant_rows<V::tile_rows>(rows_, [&](auto rows) { score<rows>(span, scores); });
    apply_scales(span, page_half::keys, scores);
    apply_cap(span, scores);
    for (int row = 0; row < rows_; ++row) {
      weigh(row, span, scores);
    }
    apply_scales(span, page_half::values, scores);
    with_constant_rows<V::tile_rows>(rows_, [&](auto rows) { mix<rows>(span, scores); });
  }

  void finish() const {
    for (int row = 0; row < rows_; ++row) {
      float* out = head_in(task_->out, row, task_->value_size);
      const float total = state_[row].total + sink_weight(row);
      for (int i = 0; i < task_->value_size; i += V::lanes) {
        V::store(out + i, V::load(outputs_ + chunked(row, i)) / total);
      }
    }
  }

private:
  static constexpr int strip_tokens = std::max(2 * V::lanes, page_tokens);
  static constexpr std::size_t number_bytes = size_of(Type);
  static constexpr std::size_t scales_bytes = scale_bytes(Type) * page_tokens;

  enum class page_half { keys, values };

  struct row_state {
    int first_seen = 0;
    int end_seen = 0;
    float best = -FLT_MAX;  ///< Finite, so that a segment that the row cannot see gives no NaN.
    float total = 0;
  };

  struct span_of_pages {
    int begin;  ///< A position.
    int tokens;
    /// These and the next segment's. Past the last page that the tile sees, that one is repeated.
    const std::byte* pages[2 * segment_pages];
  };

  static vector_of<V> load(const std::byte* from) {
    if constexpr (Type == number_type::f32) {
      return V::load(reinterpret_cast<const float*>(from));
    } else if constexpr (is_scaled(Type)) {
      return Type == number_type::fp8 ? V::load_fp8(from) : V::load_int8(from);
    } else {
      return Type == number_type::f16 ? V::load_f16(from) : V::load_bf16(from);
    }
  }

  /// Into L2: a segment's keys or values would push the scores out of L1.
  static void prefetch(const std::byte* address) { __builtin_prefetch(address, 0, 2); }

  bool is_latent() const { return task_->latent_values != nullptr; }

  float* head_in(tensor_view heads, int row, int size) const {
    const int query = first_query_ + row;
    return heads.row(query / task_->group) + query % task_->group * size;
  }

  /// Where a row's element lies in the layout that a tile reads: [chunk][row][chunk_steps].
  int chunked(int row, unsigned index) const {
    return static_cast<int>((index / chunk_steps * rows_ + row) * chunk_steps +
                            index % chunk_steps);
  }

  span_of_pages locate(int begin, int end) const {
    span_of_pages span{begin, end - begin, {}};
    const int last_page = (end_seen() - 1) / page_tokens;
    for (int i = 0, page = begin / page_tokens; i < 2 * segment_pages; ++i, ++page) {
      span.pages[i] = page <= last_page ? task_->pages.keys(page) : span.pages[i - 1];
    }
    return span;
  }

  template <int Rows>
  [[gnu::noinline]] void score(const span_of_pages& span, float* scores) const {
    constexpr std::size_t step_bytes = number_bytes * page_tokens;
    const std::size_t values_offset = step_bytes * task_->head_size + scales_bytes;
    const auto keys_at = [&](int token) {
      return span.pages[token / page_tokens] + token % page_tokens * number_bytes;
    };
    for (int token = 0; token < span.tokens; token += 2 * V::lanes) {
      const std::byte* first = keys_at(token);
      const std::byte* second = keys_at(token + V::lanes);
      tile<V, Rows> sums;
      for (int i = 0; i < task_->head_size; i += chunk_steps) {
        sums.accumulate(queries_ + i * Rows, chunk_steps, [&](int step) {
          if (step * step_bytes % cache_line_bytes == 0) {
            prefetch(first + values_offset + (i + step) * step_bytes);
            if constexpr (V::lanes == page_tokens) {
              prefetch(second + values_offset + (i + step) * step_bytes);
            }
          }
          return vector_pair<V>{load(first + (i + step) * step_bytes),
                                load(second + (i + step) * step_bytes)};
        });
      }
      float* first_scores = scores + chunked(0, token);
      float* second_scores = scores + chunked(0, token + V::lanes);
      sums.for_each_row([&](int row, const vector_pair<V>& pair) {
        V::store(first_scores + row * chunk_steps, pair.first);
        V::store(second_scores + row * chunk_steps, pair.second);
      });
    }
  }

  /// Products take bare codes, so a key's scale goes into its scores and a value's into its
  /// weights. A stale scale does no harm: `weigh` hides that score, and `mix` stops before it.
  void apply_scales(const span_of_pages& span, page_half half, float* scores) const {
    if constexpr (is_scaled(Type)) {
      constexpr float load_factor = Type == number_type::fp8 ? 256 : 1;
      const std::size_t of_keys = page_tokens * task_->head_size;
      const std::size_t of_values = is_latent() ? of_keys : 2 * of_keys + scales_bytes;
      const bool is_keys = half == page_half::keys;
      for (int token = 0; token < span.tokens; token += V::lanes) {
        const int index = token / page_tokens;
        const std::byte* page = span.pages[index];
        prefetch(is_keys ? page + of_values : span.pages[index + segment_pages] + of_keys);
        const auto* scales = reinterpret_cast<const float*>(page + (is_keys ? of_keys : of_values));
        const auto factors = V::load(scales + token % page_tokens) * load_factor;
        for (int row = 0; row < rows_; ++row) {
          float* place = scores + chunked(row, token);
          V::store(place, V::load(place) * factors);
        }
      }
    }
  }

  void apply_cap(const span_of_pages& span, float* scores) const {
    const float cap = task_->params.soft_cap;
    for (int token = 0; cap != 0 && token < span.tokens; token += V::lanes) {
      for (int row = 0; row < rows_; ++row) {
        float* place = scores + chunked(row, token);
        const auto growth = exp<V>(V::load(place) * (2 / cap));
        V::store(place, (growth - 1.0F) / (growth + 1.0F) * cap);
      }
    }
  }

  float sink_weight(int row) const {
    const float* sinks = task_->params.sinks;
    if (sinks == nullptr) {
      return 0;
    }
    const float sink = sinks[task_->first_head + (first_query_ + row) % task_->group];
    return exp<V>(V::splat(sink - state_[row].best))[0];
  }

  /// Turns a row's scores into weights. What the row may not see weighs exactly 0, so the
  /// positions that only its neighbours need leave its sums as they were.
  void weigh(int row, const span_of_pages& span, float* scores) {
    row_state& state = state_[row];
    const int width = (span.tokens + V::lanes - 1) / V::lanes * V::lanes;
    const auto hide = [&](int from, int to) {
      for (int token = std::max(from, 0); token < std::min(to, width); ++token) {
        scores[chunked(row, token)] = -INFINITY;
      }
    };
    hide(0, state.first_seen - span.begin);
    hide(state.end_seen - span.begin, width);

    auto highest = V::splat(state.best);
    for (int token = 0; token < width; token += V::lanes) {
      highest = V::max(V::load(scores + chunked(row, token)), highest);
    }
    const float best = max_of_lanes<V>(highest);
    auto sums = V::splat(0);
    for (int token = 0; token < width; token += V::lanes) {
      float* place = scores + chunked(row, token);
      const auto weights = exp<V>(V::load(place) - best);
      V::store(place, weights);
      sums += weights;
    }
    const auto decay = exp<V>(V::splat(state.best - best));
    state.best = best;
    state.total = state.total * decay[0] + sum_of_lanes<V>(sums);
    for (int i = 0; i < task_->value_size; i += V::lanes) {
      float* place = outputs_ + chunked(row, i);
      V::store(place, V::load(place) * decay);
    }
  }

  template <int Rows>
  [[gnu::noinline]] void mix(const span_of_pages& span, const float* weights) {
    constexpr std::size_t pair_bytes = number_bytes * 2 * V::lanes;
    const int size = task_->value_size;
    const std::size_t step_bytes = number_bytes * size;
    // A page before the first that is seen may hold anything.
    const int first_token = std::max(0, first_seen() - span.begin) / page_tokens * page_tokens;
    for (int i = 0; i < size; i += 2 * V::lanes) {
      // An odd last vector stands in for its missing partner too.
      const int partner = i + V::lanes < size ? i + V::lanes : i;
      float* first_outputs = outputs_ + chunked(0, i);
      float* second_outputs = outputs_ + chunked(0, partner);
      tile<V, Rows> sums;
      sums.for_each_row([&](int row, vector_pair<V>& pair) {
        pair = {V::load(first_outputs + row * chunk_steps),
                V::load(second_outputs + row * chunk_steps)};
      });
      for (int token = first_token; token < span.tokens; token += page_tokens) {
        const std::byte* values =
            is_latent() ? task_->latent_values + (span.begin + token) % segment_tokens * step_bytes
                        : span.pages[token / page_tokens] + page_tokens * step_bytes + scales_bytes;
        const std::byte* next_keys =
            span.pages[token / page_tokens + segment_pages] + i * number_bytes * page_tokens;
        // Stops at the last written position: a stale NaN beyond it would survive a weight of 0.
        const int steps = std::min(page_tokens, span.tokens - token);
        sums.accumulate(weights + token * Rows, steps, [&](int step) {
          for (std::size_t line = 0; line < pair_bytes; line += cache_line_bytes) {
            prefetch(next_keys + step * pair_bytes + line);
          }
          return vector_pair<V>{load(values + step * step_bytes + i * number_bytes),
                                load(values + step * step_bytes + partner * number_bytes)};
        });
      }
      sums.for_each_row([&](int row, const vector_pair<V>& pair) {
        V::store(first_outputs + row * chunk_steps, pair.first);
        V::store(second_outputs + row * chunk_steps, pair.second);
      });
    }
  }

  alignas(64) float queries_[V::tile_rows * max_head_size];
  alignas(64) float outputs_[V::tile_rows * max_head_size];
  row_state state_[V::tile_rows];
  const attention_task* task_;
  int first_query_;
  int rows_;
};

/// Latent values are the keys, whose pages hold them the other way round. They are turned once for
/// all tiles, for those of a segment's positions that lie from `first` to before `end`.
template <class V, number_type Type>
void turn_latent_values(const attention_task& task, int first, int end) {
  const std::size_t page_bytes = size_of(Type) * page_tokens * task.value_size;
  for (int page = first / page_tokens; page * page_tokens < end; ++page) {
    transpose(task.latent_values + page % segment_pages * page_bytes, task.pages.keys(page),
              task.value_size, page_tokens, Type);
  }
}

template <class V, number_type Type>
void attend_as(const attention_task& task) {
  const row_tiles<V> tiles{task.query_count};
  query_tile<V, Type> queries[max_attention_tiles];
  for (int index = 0; index < tiles.count; ++index) {
    queries[index].start(task, task.first_query + tiles.first_row(index), tiles.height(index));
  }
  alignas(64) float scores[V::tile_rows * segment_tokens];
  for (const window_part part : {window_part::kept, window_part::recent}) {
    if (part == window_part::kept && task.window.keep == 0) {
      continue;
    }
    for (int index = 0; index < tiles.count; ++index) {
      queries[index].turn_to(part);
    }
    const int first_origin = queries[0].first_seen() / segment_tokens * segment_tokens;
    const int end = queries[tiles.count - 1].end_seen();
    for (int origin = first_origin; origin < end; origin += segment_tokens) {
      if (task.latent_values != nullptr) {
        turn_latent_values<V, Type>(task, std::max(origin, queries[0].first_seen()),
                                    std::min(origin + segment_tokens, end));
      }
      for (int index = 0; index < tiles.count; ++index) {
        queries[index].absorb_segment(origin, scores);
      }
    }
  }
  for (int index = 0; index < tiles.count; ++index) {
    queries[index].finish();
  }
}

template <class V>
void attend(const attention_task& task) {
  if (task.cache_type == number_type::f32) {
    attend_as<V, number_type::f32>(task);
  } else if (task.cache_type == number_type::f16) {
    attend_as<V, number_type::f16>(task);
  } else if (task.cache_type == number_type::bf16) {
    attend_as<V, number_type::bf16>(task);
  } else if (task.cache_type == number_type::fp8) {
    attend_as<V, number_type::fp8>(task);
  } else {
    attend_as<V, number_type::int8>(task);
  }
}

}  // namespace troupe::kernels
