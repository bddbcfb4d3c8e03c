#include "selftest/speeds.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <numeric>

#include "base/arithmetic.hpp"
#include "base/format_bytes.hpp"
#include "selftest/random_matrix.hpp"
#include "selftest/random_quantized.hpp"
#include "selftest/rig.hpp"

namespace troupe::selftest {
namespace {

constexpr number_type type = number_type::bf16;
constexpr double giga = 1e9;

/// The seconds that one pass takes, with steps queued back to back after the warm-up.
double time_pass(rig& device, const batch& step, const speed_workload& work,
                 const forward_pass& pass, const forward_pass& finish) {
  const forward_pass forward = [&](step_extent extent) {
    for (int i = 0; extent.has_layers() && i < work.passes; ++i) {
      pass(extent);
    }
    if (finish && extent.has_choice() && extent.outputs > 0) {
      finish(extent);
    }
  };
  device.run(step, forward);
  device->end_warm_up(forward);
  device.run(step, forward);
  const time_point began = steady_clock::now();
  device->submit(step, forward);
  int steps = 1;
  for (; steady_clock::now() - began < work.least_time; ++steps) {
    device.run(step, forward);
  }
  device->collect();
  return to_seconds(steady_clock::now() - began) / steps / work.passes;
}

void add_outputs(batch& step, const sampling_params& params) {
  for (const batch_run& run : step.runs) {
    step.outputs.push_back({.row = run.first_row + run.row_count - 1,
                            .params = &params,
                            .slot = static_cast<int>(step.outputs.size()),
                            .generation = 1});
  }
}

/// Each run gets a token from a vocabulary of one, so that the backend sees a step like any other.
double time_operations(rig& device, batch step, const speed_workload& work,
                       const forward_pass& pass) {
  const sampling_params greedy{.temperature = 0};
  add_outputs(step, greedy);
  const tensor_view logits = device.input({static_cast<int>(step.runs.size()), 1});
  return time_pass(device, step, work, pass,
                   [&](step_extent extent) { device->sample(logits.slice(0, extent.outputs), 0); });
}

std::size_t weights_per_layer(const model_shape& model) {
  std::size_t count = 0;
  for (const matrix_shape& shape : layer_matrices(model)) {
    count += static_cast<std::size_t>(shape.rows()) * shape.inputs;
  }
  return count;
}

/// How the matrices are held whose products are timed.
struct timed_weights {
  const char* prefix = "";  ///< Of the speeds' names.
  std::optional<quantization> format;

  matrix_source source(const matrix_shape& shape) const {
    if (!format) {
      return random_matrix(shape, type);
    }
    return {.parts = {random_quantized(*format, shape.rows(), shape.inputs, 1)},
            .gated = shape.gated,
            .type = type};
  }

  std::size_t layer_bytes(const model_shape& model) const {
    std::size_t bytes = 0;
    for (const matrix_shape& shape : layer_matrices(model)) {
      bytes +=
          shape.rows() * (format ? format->row_bytes(shape.inputs) : size_of(type) * shape.inputs);
    }
    return bytes;
  }
};

struct timed_products {
  double seconds;
  std::string device;  ///< After the warm-up, which tells what computed them.
};

timed_products time_products(const backend_factory& open, const speed_workload& work,
                             const timed_weights& weights, int layers, int rows) {
  struct product {
    tensor_view out;
    tensor_view in;
    std::unique_ptr<weight_matrix> matrix;
    activation function;
  };
  rig device(open, cacheless_limits(rows, 1, rows));
  std::vector<product> products;
  for (int layer = 0; layer < layers; ++layer) {
    for (const matrix_shape& shape : layer_matrices(work.model)) {
      const number_type out_type = device.tensor_type(shape.gated ? type : number_type::f32);
      products.push_back({device->allocate(rows, shape.outputs, out_type),
                          device.input(random_table(rows, shape.inputs, 1), type),
                          device->load_matrix(weights.source(shape)), shape.function});
    }
  }
  const double seconds = time_operations(device, single_run(rows), work, [&](step_extent extent) {
    for (const auto& [out, in, matrix, function] : products) {
      device->linear(out.slice(0, extent.rows), in.slice(0, extent.rows), *matrix, function);
    }
  });
  return {seconds, device->description()};
}

speed weight_reading(const backend_factory& open, const speed_workload& work,
                     const timed_weights& weights) {
  const std::size_t layer_bytes = weights.layer_bytes(work.model);
  const auto layers = static_cast<int>(divide_up(work.working_set_bytes, layer_bytes));
  const auto bytes = static_cast<std::int64_t>(layers * layer_bytes);
  return {fmt::format("{}weights", weights.prefix),
          bytes / time_products(open, work, weights, layers, 1).seconds / giga, "GB/s",
          fmt::format("1 row through {}", format_bytes(bytes))};
}

speed product_rate(const backend_factory& open, const speed_workload& work,
                   const timed_weights& weights) {
  const int rows = work.model.prompt_rows;
  const double operations = 2.0 * rows * weights_per_layer(work.model);
  const auto [seconds, device] = time_products(open, work, weights, 1, rows);
  return {fmt::format("{}products", weights.prefix), operations / seconds / giga, "GFLOP/s",
          fmt::format("{} rows through one layer, on {}", rows, device)};
}

/// The rows choose in turn, so that all experts are read.
speed expert_reading(const backend_factory& open, const speed_workload& work) {
  const int rows = work.model.decode_rows;
  const int hidden_size = work.model.hidden_size;
  const int inner_size = round_up(divide_up(work.model.feed_forward_size, 16), 8);
  step_limits limits = cacheless_limits(rows, 1, rows);
  limits.experts = rows;
  limits.expert_choices = std::min(4, rows);
  rig device(open, limits);
  table chosen = filled_table(rows, route_columns(limits.expert_choices), 1);
  const int pairs = rows * limits.expert_choices;
  for (int pair = 0; pair < pairs; ++pair) {
    chosen.row(pair / limits.expert_choices)[pair % limits.expert_choices] = pair % limits.experts;
  }
  const tensor_view routes = device.input(chosen);
  const tensor_view in = device.input(random_table(rows, hidden_size, 1), type);
  const tensor_view out = device.output(rows, hidden_size);
  expert_params experts{.function = activation::silu,
                        .inner = device.output(pairs, inner_size, type),
                        .results = device.output(pairs, hidden_size)};
  const std::vector ups(limits.experts, random_matrix({inner_size, hidden_size, true}, type));
  const std::vector downs(limits.experts, random_matrix({hidden_size, inner_size}, type));
  const std::size_t layer_bytes = limits.experts * (ups[0].size_bytes() + downs[0].size_bytes());
  std::vector<std::array<std::unique_ptr<weight_matrix>, 2>> layers;
  while (layers.size() * layer_bytes < work.working_set_bytes) {
    layers.push_back({device->load_experts(ups), device->load_experts(downs)});
  }
  const double seconds = time_operations(device, single_run(rows), work, [&](step_extent extent) {
    for (const auto& [up, down] : layers) {
      experts.up = up.get();
      experts.down = down.get();
      device->mix_experts(out.slice(0, extent.rows), in.slice(0, extent.rows),
                          routes.slice(0, extent.rows), experts);
    }
  });
  const auto bytes = static_cast<std::int64_t>(layers.size() * layer_bytes);
  return {"experts", bytes / seconds / giga, "GB/s",
          fmt::format("{} rows choose {} of {}, {}", rows, limits.expert_choices, limits.experts,
                      format_bytes(bytes))};
}

kv_shape cache_shape(const model_shape& model, int layers) {
  return {layers, model.kv_heads, model.head_size, kv_granularity, type};
}

/// The last `fresh` tokens of each sequence attend, in each layer.
double time_attention(const backend_factory& open, const speed_workload& work, int layers,
                      int sequences, int fresh) {
  const model_shape& model = work.model;
  const int length = work.context_tokens;
  const kv_shape shape = cache_shape(model, layers);
  rig device(open, {length, sequences, length, model.group * model.kv_heads, shape, 1});
  const int blocks_each = divide_up(length, shape.block_tokens);
  std::vector<block_id> blocks(sequences * blocks_each);
  std::iota(blocks.begin(), blocks.end(), 0);
  const auto cache = device->create_kv_storage(shape, static_cast<int>(blocks.size()));
  const tensor_view qkv = device.input(random_table(length, model.qkv_size(), 1));
  const tensor_view out = device->allocate(length, model.query_size(), device.tensor_type(type));
  batch step;
  for (int sequence = 0; sequence < sequences; ++sequence) {
    const auto own = std::span(blocks).subspan(sequence * blocks_each, blocks_each);
    batch whole;
    whole.add_run(std::vector<token_id>(length), 0, own);
    device.run(whole, [&](step_extent) {
      for (int layer = 0; layer < layers; ++layer) {
        device->store_heads(*cache, layer, qkv, {});
      }
    });
    step.add_run(std::vector<token_id>(fresh), length - fresh, own);
  }
  return time_operations(device, step, work, [&](step_extent extent) {
    for (int layer = 0; layer < layers; ++layer) {
      device->attend(out.slice(0, extent.rows), qkv.slice(0, extent.rows), *cache, layer, {0.1F});
    }
  });
}

speed decode_attention(const backend_factory& open, const speed_workload& work) {
  const int sequences = work.model.decode_rows;
  const std::size_t layer_bytes =
      cache_shape(work.model, 1).block_bytes() / kv_granularity * work.context_tokens * sequences;
  const auto layers = static_cast<int>(divide_up(work.working_set_bytes, layer_bytes));
  const auto bytes = static_cast<std::int64_t>(layers * layer_bytes);
  return {"decode attention", bytes / time_attention(open, work, layers, sequences, 1) / giga,
          "GB/s",
          fmt::format("{} sequences of {} tokens, {}", sequences, work.context_tokens,
                      format_bytes(bytes))};
}

speed prompt_attention(const backend_factory& open, const speed_workload& work) {
  const int length = work.context_tokens;
  // Only the pairs that the causal mask leaves, each with a key and a value.
  const double operations = 4.0 * work.model.query_size() * length * (length + 1) / 2;
  return {"prompt attention", operations / time_attention(open, work, 1, 1, length) / giga,
          "GFLOP/s", fmt::format("{} tokens, causal", length)};
}

speed sampling(const backend_factory& open, const speed_workload& work) {
  const int rows = work.model.decode_rows;
  const int vocabulary = work.model.vocabulary;
  // An exponential tail, in which a few tokens hold most of the weight, as in a model's logits.
  table scores = random_table(rows, vocabulary, 1);
  for (float& score : scores.values) {
    score = -1.5F * std::log(std::abs(score));
  }
  rig device(open, cacheless_limits(rows, rows, 1, vocabulary));
  const tensor_view logits = device.input(scores);
  const sampling_params params{.temperature = 0.8F, .top_p = 0.9F};
  batch step;
  for (int row = 0; row < rows; ++row) {
    step.add_run(std::vector<token_id>(1), 0, unused_blocks(1));
  }
  add_outputs(step, params);
  const forward_pass pass = [&](step_extent extent) {
    if (extent.outputs > 0) {
      device->sample(logits.slice(0, extent.outputs), 0);
    }
  };
  return {"sampling", 1e6 * time_pass(device, step, work, pass, {}) / rows, "us/row",
          fmt::format("{} rows of {} logits, top-p 0.9", rows, vocabulary)};
}

}  // namespace

speed_workload workload_for(bool is_accelerator) {
  return {.model = model_shape_for(is_accelerator), .passes = is_accelerator ? 16 : 1};
}

std::vector<speed> measure_speeds(const backend_factory& open, const speed_workload& work) {
  const timed_weights quantized{"4-bit ", quantization_named("Q4_0").format};
  return {weight_reading(open, work, {}),
          product_rate(open, work, {}),
          decode_attention(open, work),
          prompt_attention(open, work),
          sampling(open, work),
          expert_reading(open, work),
          weight_reading(open, work, quantized),
          product_rate(open, work, quantized)};
}

}  // namespace troupe::selftest
