#include "cpu/host_backend.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "base/assert.hpp"
#include "base/pooling_steps.hpp"
#include "base/seeing_ahead.hpp"
#include "cpu/host_kv_storage.hpp"
#include "cpu/host_limits.hpp"
#include "cpu/scaled_sum.hpp"

namespace troupe {
namespace {

struct expert_stack final : weight_matrix {
  std::vector<std::unique_ptr<weight_matrix>> matrices;
};

const auto& matrices_of(const weight_matrix& experts) {
  return static_cast<const expert_stack&>(experts).matrices;
}

void scale_row(float* row, int size, float scale) {
  std::transform(row, row + size, row, [scale](float value) { return value * scale; });
}

}  // namespace

host_backend::host_backend(int threads, softmax_kernels softmax)
    : pool_(threads), samplers_(threads, sampler(softmax)) {}

memory_status host_backend::memory() const {
  const auto total_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return {available_memory_bytes(), static_cast<std::size_t>(total_bytes)};
}

tensor_view host_backend::allocate(int rows, int columns, number_type type) {
  TROUPE_ASSERT(type == number_type::f32);
  tensor_view tensor{nullptr, rows, columns};
  tensor.data = activation_arena_.allocate(tensor.size_bytes());
  return tensor;
}

std::unique_ptr<weight_matrix> host_backend::load_matrix(const matrix_source& source) {
  return make_matrix(source, weight_arena_);
}

void host_backend::load_adapter(adapter_slot slot, std::span<const matrix_update> updates) {
  adapters_.load(slot, updates, std::bind_front(&host_backend::make_matrix, this));
}

std::unique_ptr<weight_matrix> host_backend::load_experts(std::span<const matrix_source> sources) {
  auto stack = std::make_unique<expert_stack>();
  for (const matrix_source& source : sources) {
    stack->matrices.push_back(load_matrix(source));
  }
  return stack;
}

void host_backend::write(tensor_view to, std::span<const float> values) {
  TROUPE_ASSERT(values.size() == to.size());
  std::ranges::copy(values, to.row(0));
}

std::vector<float> host_backend::read(tensor_view from) {
  return {from.row(0), from.row(from.rows)};
}

std::unique_ptr<kv_storage> host_backend::create_kv_storage(const kv_shape& shape, int blocks) {
  TROUPE_ASSERT(shape.block_tokens % kv_granularity == 0);
  TROUPE_ASSERT(shape.head_size % kv_granularity == 0 && shape.head_size <= max_head_size);
  TROUPE_ASSERT(shape.latent_size % kv_granularity == 0 && shape.latent_size <= shape.head_size);
  return std::make_unique<host_kv_storage>(shape, blocks);
}

void host_backend::reserve(const step_limits& limits) {
  limits_ = limits;
  adapters_.reserve(limits);
  expert_tokens_.assign(limits.experts, 0);
}

void host_backend::submit(const batch& step, const forward_pass& forward) {
  TROUPE_ASSERT(open_steps_.size() < max_open_steps);
  step_ = &step;
  adapters_.begin_step(step);
  tokens_.clear();
  for (const token_id token : step.tokens) {
    tokens_.push_back(resolve_token(token, last_choices_.data()));
  }
  run_of_row_.clear();
  for (int run = 0; run < std::ssize(step.runs); ++run) {
    run_of_row_.insert(run_of_row_.end(), step.runs[run].row_count, run);
  }
  extent_ = extent_of(step, limits_.split);
  open_step& opened = open_steps_.emplace_back();
  opened.choices.resize(extent_.outputs);
  opened.expert_tokens.resize(limits_.experts);
  try {
    forward(extent_.only(step.has_late_masks ? step_part::layers : step_part::whole));
  } catch (...) {
    open_steps_.pop_back();
    throw;
  }
  keep_last_choices();
}

void host_backend::choose(const batch& step, const forward_pass& forward) {
  TROUPE_ASSERT(!open_steps_.empty() && std::ssize(step.outputs) == extent_.outputs);
  step_ = &step;
  forward(extent_.only(step_part::choice));
  keep_last_choices();
}

void host_backend::keep_last_choices() {
  last_choices_.clear();
  for (const sampled_token& choice : open_steps_.back().choices) {
    last_choices_.push_back(choice.token);
  }
}

std::vector<sampled_token> host_backend::collect() {
  TROUPE_ASSERT(!open_steps_.empty());
  open_step done = std::move(open_steps_.front());
  open_steps_.pop_front();
  std::ranges::transform(done.expert_tokens, expert_tokens_, expert_tokens_.begin(), std::plus{});
  return std::move(done.choices);
}

std::vector<std::int64_t> host_backend::take_expert_tokens() {
  return std::exchange(expert_tokens_, std::vector<std::int64_t>(limits_.experts));
}

void host_backend::embed(tensor_view out, const weight_matrix& table, const embed_params& params) {
  TROUPE_ASSERT(params.scale == 1 || !params.adds_to_output);
  const auto& entries = static_cast<const host_matrix&>(table);
  const auto index_of = [&](int row) {
    if (params.index == batch_column::token_types) {
      return step_->token_types.empty() ? 0 : step_->token_types[row];
    }
    return params.index == batch_column::tokens ? tokens_[row] : step_->positions[row];
  };
  for_each_row(out.rows, [&](int row) {
    if (!params.adds_to_output) {
      std::fill_n(out.row(row), out.columns, 0.0F);
    }
    if (const int entry = index_of(row) - params.first_entry;
        entry >= 0 && entry < entries.rows()) {
      entries.add_row(entry, out.row(row));
      scale_row(out.row(row), out.columns, params.scale);
    }
  });
}

void host_backend::rotations(tensor_view out, tensor_view rebased, const rotation_params& rope) {
  const int half = out.columns / 2;
  const auto store = [half](float* row, int i, double angle) {
    // C libraries differ in the last bit of their result, which a double's rounding hides.
    row[i] = static_cast<float>(std::cos(angle));
    row[half + i] = static_cast<float>(std::sin(angle));
  };
  for_each_row(out.rows, [&](int row) {
    const window_view& window = run_of(row).window;
    const int position = step_->positions[row];
    for (int i = 0; i < half; ++i) {
      const int shift = rope.axes.shift_of(i, step_->shift_of(row));
      store(out.row(row), i, window.angle(position + shift, rope.frequencies[i]));
      if (window.has_wrapped()) {
        store(rebased.row(row), i, window.rebased_angle(position, rope.frequencies[i]));
      }
    }
  });
}

void host_backend::linear(tensor_view out, tensor_view in, const weight_matrix& weights,
                          activation function) {
  const product only{out, in, &weights};
  multiply({&only, 1}, function);
}

void host_backend::adapted_linear(tensor_view out, tensor_view in, const weight_matrix& weights,
                                  activation function, const adapter_params& params) {
  const product only{out, in, &weights, nullptr, adapters_.group(in.rows, params)};
  if (!only.updates.empty()) {
    products_.clear();
    for (const adapted_rows& group : only.updates) {
      products_.push_back({group.shrunk, in, group.shrink, group.rows.data()});
    }
    multiply(products_, activation::none);
  }
  for (const adapted_rows& group : only.updates) {
    for (int row = 0; row < group.shrunk.rows; ++row) {
      float* values = group.shrunk.row(row);
      std::transform(values, values + group.shrunk.columns, group.scales, values,
                     std::multiplies{});
    }
  }
  multiply({&only, 1}, function);
}

void host_backend::linear_by_head(tensor_view out, tensor_view in, const weight_matrix& heads) {
  // A product's rows have to lie together. Some heads at a time keep those copies in the cache.
  constexpr int most_numbers = 1 << 20;
  const auto& matrices = matrices_of(heads);
  const auto count = static_cast<int>(matrices.size());
  const int inputs = in.columns / count;
  const int outputs = out.columns / count;
  const int head_numbers = in.rows * (inputs + outputs);
  const int at_once = std::clamp(most_numbers / head_numbers, 1, count);
  rows_by_head_.resize(std::max<std::size_t>(rows_by_head_.size(), at_once * head_numbers));
  for (int first = 0; first < count; first += at_once) {
    products_.clear();
    for (int head = first; head < std::min(count, first + at_once); ++head) {
      const tensor_view own{&rows_by_head_[(head - first) * head_numbers], in.rows, inputs};
      products_.push_back({{own.row(in.rows), in.rows, outputs}, own, matrices[head].get()});
    }
    for_each_row(in.rows, [&](int row) {
      for (int i = 0; i < std::ssize(products_); ++i) {
        std::copy_n(in.row(row) + (first + i) * inputs, inputs, products_[i].in.row(row));
      }
    });
    multiply(products_, activation::none);
    for_each_row(in.rows, [&](int row) {
      for (int i = 0; i < std::ssize(products_); ++i) {
        std::copy_n(products_[i].out.row(row), outputs, out.row(row) + (first + i) * outputs);
      }
    });
  }
}

void host_backend::route(tensor_view routes, tensor_view scores, int first_row,
                         const routing_params& params) {
  for_each_row(routes.rows, [&](int row) {
    if (first_row + row < step_->rows()) {
      route_row(routes.row(row), {scores.row(row), scores.row(row + 1)}, params);
    } else {
      std::fill_n(routes.row(row), routes.columns, 0.0F);
      std::fill_n(routes.row(row), params.choices, no_expert);
    }
  });
}

void host_backend::mix_experts(tensor_view out, tensor_view in, tensor_view routes,
                               const expert_params& experts) {
  const auto count = static_cast<int>(matrices_of(*experts.up).size());
  pairs_.sort(routes, experts.first_expert, count);
  TROUPE_ASSERT(pairs_.start_of(count) <= experts.results.rows);
  for (int expert = 0; expert < count; ++expert) {
    open_steps_.back().expert_tokens.at(experts.first_expert + expert) +=
        pairs_.start_of(expert + 1) - pairs_.start_of(expert);
  }
  const int choices = pairs_.choices();
  const auto for_each_pair = [&](int row, auto action) {
    for (int choice = 0; choice < choices; ++choice) {
      if (const int place = pairs_.place_of(row, choice); place != expert_pairs::elsewhere) {
        action(experts.results.row(place), routes.row(row)[choices + choice]);
      }
    }
  };
  // A pair's row of results holds its input at first.
  for_each_row(in.rows, [&](int row) {
    for_each_pair(row, [&](float* input, float) { std::copy_n(in.row(row), in.columns, input); });
  });
  multiply_pairs(experts.inner, experts.results, *experts.up, experts.function);
  multiply_pairs(experts.results, experts.inner, *experts.down, activation::none);
  for_each_row(out.rows, [&](int row) {
    if (experts.has_shared) {
      scale_row(out.row(row), out.columns, routes.row(row)[2 * choices]);
    } else {
      std::fill_n(out.row(row), out.columns, 0.0F);
    }
    for_each_pair(row, [&](const float* result, float weight) {
      add_scaled(out.row(row), result, weight, out.columns);
    });
  });
}

void host_backend::multiply_pairs(tensor_view out, tensor_view in, const weight_matrix& experts,
                                  activation function) {
  const auto& matrices = matrices_of(experts);
  products_.clear();
  for (int expert = 0; expert < std::ssize(matrices); ++expert) {
    const int first = pairs_.start_of(expert);
    if (const int rows = pairs_.start_of(expert + 1) - first; rows > 0) {
      products_.push_back({out.slice(first, rows), in.slice(first, rows), matrices[expert].get()});
    }
  }
  if (!products_.empty()) {
    multiply(products_, function);
  }
}

void host_backend::join_columns(tensor_view out, tensor_view parts) {
  for_each_row(out.rows, [&](int row) {
    for (int first = 0, part = 0; first < out.columns; first += parts.columns, ++part) {
      const std::size_t columns = std::min(parts.columns, out.columns - first);
      std::copy_n(parts.row(part * out.rows) + row * columns, columns, out.row(row) + first);
    }
  });
}

void host_backend::select_outputs(tensor_view out, tensor_view in, int first_output) {
  for_each_row(out.rows, [&](int row) {
    std::copy_n(in.row(step_->outputs[first_output + row].row), in.columns, out.row(row));
  });
}

void host_backend::pool_outputs(tensor_view out, tensor_view in, int first_output,
                                pooling_kind kind) {
  for_each_row(out.rows, [&](int output) {
    const batch_run& run = run_of(step_->outputs[first_output + output].row);
    const row_range rows = pooled_rows({run.first_row, run.row_count}, kind);
    float* pooled = out.row(output);
    std::copy_n(in.row(rows.first), in.columns, pooled);
    for (int row = rows.first + 1; row < rows.end(); ++row) {
      std::transform(pooled, pooled + in.columns, in.row(row), pooled,
                     [kind](float so_far, float value) { return pool_next(so_far, value, kind); });
    }
    std::transform(pooled, pooled + in.columns, pooled,
                   [&](float value) { return pool_result(value, rows.count, kind); });
  });
}

void host_backend::sample(tensor_view logits, int first_output) {
  pool_.run(logits.rows, [&](int row, int thread) {
    const sample_request& request = step_->outputs[first_output + row];
    open_steps_.back().choices[first_output + row] =
        samplers_[thread].sample({logits.row(row), logits.row(row + 1)}, limits_.vocabulary,
                                 request, {tokens_[request.row], step_->positions[request.row]});
  });
}

void host_backend::read_out(tensor_view rows, const readout_params& params) {
  for (int row = 0; row < rows.rows; ++row) {
    if (const int output = params.first_output + row;
        asks_for(step_->outputs[output], params.kind)) {
      std::vector<float>& values = readout_of(open_steps_.back().choices[output], params.kind);
      values.assign(rows.row(row), rows.row(row + 1));
      scale_row(values.data(), rows.columns, params.scale);
    }
  }
}

}  // namespace troupe
