#include "cpu/plain_backend.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/quantized_rows.hpp"
#include "base/scaled_row.hpp"
#include "base/seeing_ahead.hpp"
#include "cpu/host_backend.hpp"
#include "cpu/host_kv_storage.hpp"
#include "cpu/kernel_version.hpp"

namespace troupe {
namespace {

float maximum(const float* values, int count) {
  const bool has_nan = std::any_of(values, values + count, [](float x) { return std::isnan(x); });
  return has_nan ? NAN : *std::max_element(values, values + count);
}

float exponentiate(float* out, const float* values, int count, float shift, float scale) {
  std::transform(values, values + count, out,
                 [&](float value) { return std::exp((value - shift) * scale); });
  return static_cast<float>(std::accumulate(out, out + count, 0.0));
}

double activate(activation function, double x) {
  switch (function) {
    case activation::silu:
      return x / (1 + std::exp(-x));
    case activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case activation::gelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case activation::tanh:
      return std::tanh(x);
    case activation::clamped_swiglu:
      x = std::min<double>(x, swiglu_limit);
      return x / (1 + std::exp(-swiglu_slope * x));
    case activation::none:
      break;
  }
  return x;
}

/// What an activated gate multiplies.
double gated_value(activation function, double value) {
  return function == activation::clamped_swiglu
             ? std::clamp<double>(value, -swiglu_limit, swiglu_limit) + 1
             : value;
}

void normalize_row(float* out, const float* in, int size, const norm_params& norm) {
  const double mean =
      norm.kind == norm_kind::layer ? std::accumulate(in, in + size, 0.0) / size : 0;
  double squares = 0;
  for (int i = 0; i < size; ++i) {
    squares += (in[i] - mean) * (in[i] - mean);
  }
  const double deviation = std::sqrt(squares / size + norm.epsilon);
  for (int i = 0; i < size; ++i) {
    const double bias = norm.bias != nullptr ? norm.bias[i] : 0;
    out[i] = static_cast<float>((in[i] - mean) / deviation * norm.weight[i] + bias);
  }
}

void prepare_head(float* head, int size, const norm_params& norm, tensor_view rotations, int row) {
  if (norm.weight != nullptr) {
    normalize_row(head, head, size, norm);
  }
  const int half = rotations.columns / 2;
  for (int i = 0; rotations.data != nullptr && i < half; ++i) {
    const double cosine = rotations.row(row)[i];
    const double sine = rotations.row(row)[half + i];
    const double x = head[i];
    const double y = head[half + i];
    head[i] = static_cast<float>(x * cosine - y * sine);
    head[half + i] = static_cast<float>(y * cosine + x * sine);
  }
}

/// One head's cached numbers, by position and dimension.
struct cached_head {
  kv_pages pages;
  kv_shape shape;

  float key(int position, int i) const {
    return load_number(shape.type, pages.keys(position / page_tokens), key_index(position, i)) *
           scale_at(pages.key_scale(position));
  }

  float value(int position, int i) const {
    if (shape.latent_size > 0) {
      return key(position, i);
    }
    return load_number(shape.type, pages.values(position / page_tokens), value_index(position, i)) *
           scale_at(pages.value_scale(position));
  }

  float scale_at(const std::byte* place) const {
    return is_scaled(shape.type) ? load_number(number_type::f32, place, 0) : 1;
  }

  void store_key(int position, std::span<const float> numbers) const {
    store_row(numbers, pages.keys(position / page_tokens), key_index(position, 0), page_tokens,
              pages.key_scale(position));
  }

  void store_value(int position, std::span<const float> numbers) const {
    store_row(numbers, pages.values(position / page_tokens), value_index(position, 0), 1,
              pages.value_scale(position));
  }

  void store_row(std::span<const float> numbers, std::byte* page, int first, int stride,
                 std::byte* scale) const {
    if (is_scaled(shape.type)) {
      store_scaled_row(shape.type, numbers, page + first, stride, scale);
      return;
    }
    const float limit = shape.type == number_type::f16 ? largest_f16 : INFINITY;
    for (int i = 0; i < shape.head_size; ++i) {
      store_number(shape.type, page, first + i * stride, std::clamp(numbers[i], -limit, limit));
    }
  }

  static int key_index(int position, int i) { return i * page_tokens + position % page_tokens; }
  int value_index(int position, int i) const {
    return position % page_tokens * shape.head_size + i;
  }
};

struct plain_query {
  const float* numbers;
  const float* rebased;
  int position;
  int last_seen;
  double sink;  ///< Minus infinity if it has none.
};

void attend_head(float* out, const plain_query& query, const cached_head& head,
                 const window_view& window, const attention_params& params) {
  std::vector<int> places;
  std::vector<double> weights;
  const auto see = [&](int first, int end, const float* by) {
    for (int place = first; place < end; ++place) {
      places.push_back(place);
      double& score = weights.emplace_back();
      for (int i = 0; i < head.shape.head_size; ++i) {
        score += double{params.scale} * by[i] * head.key(place, i);
      }
      if (params.soft_cap != 0) {
        score = params.soft_cap * std::tanh(score / params.soft_cap);
      }
    }
  };
  see(window.first_kept(query.position, params.window), window.keep, query.rebased);
  see(window.first_recent(query.position, params.window), window.place(query.last_seen) + 1,
      query.numbers);
  weights.push_back(query.sink);
  const double best = *std::ranges::max_element(weights);
  for (double& weight : weights) {
    weight = std::exp(weight - best);
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (int i = 0; i < head.shape.value_size(); ++i) {
    double sum = 0;
    for (std::size_t seen = 0; seen < places.size(); ++seen) {
      sum += weights[seen] * head.value(places[seen], i);
    }
    out[i] = static_cast<float>(sum / total);
  }
}

class plain_matrix final : public host_matrix {
public:
  plain_matrix(const matrix_source& source, page_arena& arena)
      : type_(source.type), inputs_(source.inputs()), gated_(source.gated), bias_(source.bias) {
    bias_.resize(source.rows());
    if (source.quantized()) {
      matrix_reader(source).read_quantized(0, source.rows(), quantized_);
      input_order_.assign(source.input_order().begin(), source.input_order().end());
      return;
    }
    weights_ = arena.allocate(source.rows() * row_bytes());
    matrix_reader(source).read_rows(0, source.rows(), weights_, row_bytes());
  }

  bool gated() const { return gated_; }
  int rows() const override { return static_cast<int>(bias_.size()); }
  matrix_form form() const override { return {rows(), gated_, type_}; }

  void add_row(int row, float* to) const override {
    if (weights_ == nullptr) {
      std::vector<float> columns(inputs_);
      quantized_.dequantize(row, columns);
      for (int i = 0; i < inputs_; ++i) {
        to[input_order_.empty() ? i : input_order_[i]] += columns[i];
      }
      return;
    }
    for (int i = 0; i < inputs_; ++i) {
      to[i] += load_number(type_, weights_ + row * row_bytes(), i);
    }
  }

  /// One row times the first `count` rows of `in`, or those that are picked, plus its bias.
  std::vector<double> products(int row, tensor_view in, int count,
                               const int* picked = nullptr) const {
    std::vector<float> weights(inputs_);
    add_row(row, weights.data());
    std::vector<double> sums(count, bias_[row]);
    for (int token = 0; token < count; ++token) {
      const float* inputs = in.row(picked != nullptr ? picked[token] : token);
      for (int i = 0; i < inputs_; ++i) {
        sums[token] += double{weights[i]} * inputs[i];
      }
    }
    return sums;
  }

private:
  std::size_t row_bytes() const { return inputs_ * size_of(type_); }

  number_type type_;
  int inputs_;
  bool gated_;
  std::vector<float> bias_;
  std::byte* weights_ = nullptr;  ///< Null if they are quantized.
  quantized_rows quantized_;
  std::vector<int> input_order_;
};

class plain_backend final : public host_backend {
public:
  explicit plain_backend(int threads) : host_backend(threads, {maximum, exponentiate}) {}

  std::string description() const override {
    return fmt::format("the CPU (plain code, {} threads)", threads());
  }

  std::string arithmetic() const override {
    return fmt::format("cpu plain, kernels {}", cpu_kernel_version);
  }

  std::unique_ptr<weight_matrix> make_matrix(const matrix_source& source,
                                             page_arena& arena) override {
    return std::make_unique<plain_matrix>(source, arena);
  }

  void normalize(tensor_view out, tensor_view residual, tensor_view update,
                 const norm_params& norm) override {
    for_each_row(out.rows, [&](int row) {
      for (int i = 0; update.data != nullptr && i < out.columns; ++i) {
        residual.row(row)[i] += update.row(row)[i];
      }
      if (norm.weight != nullptr) {
        normalize_row(out.row(row), residual.row(row), out.columns, norm);
      } else if (out.data != residual.data) {
        std::copy_n(residual.row(row), out.columns, out.row(row));
      }
    });
  }

  void soft_cap(tensor_view rows, float limit) override {
    std::transform(rows.row(0), rows.row(rows.rows), rows.row(0),
                   [limit](double x) { return static_cast<float>(limit * std::tanh(x / limit)); });
  }

  void multiply(std::span<const product> products, activation function) override {
    for (const product& job : products) {
      const auto& matrix = static_cast<const plain_matrix&>(*job.weights);
      for_each_row(job.out.columns, [&](int output) {
        const auto sums = sums_of(job, output);
        const auto factors = matrix.gated() ? sums_of(job, job.out.columns + output)
                                            : std::vector<double>(job.out.rows, 1);
        for (int row = 0; row < job.out.rows; ++row) {
          job.out.row(row)[output] = static_cast<float>(activate(function, sums[row]) *
                                                        gated_value(function, factors[row]));
        }
      });
    }
  }

  void store_heads(kv_storage& cache, int layer, tensor_view qkv,
                   const head_params& heads) override {
    const auto& storage = static_cast<const host_kv_storage&>(cache);
    if (storage.shape().latent_size > 0) {
      store_latents(storage, layer, qkv, heads);
      return;
    }
    const int size = storage.shape().head_size;
    const int kv_heads = storage.shape().heads;
    const int query_heads = qkv.columns / size - 2 * kv_heads;
    for_each_row(rows_of(heads.micro_batch, qkv), [&](int row) {
      const window_view& window = run_of(row).window;
      if (heads.norms_span_heads) {
        float* keys = qkv.row(row) + query_heads * size;
        normalize_row(qkv.row(row), qkv.row(row), query_heads * size, heads.query_norm);
        normalize_row(keys, keys, kv_heads * size, heads.key_norm);
      }
      const norm_params query_norm = heads.norms_span_heads ? norm_params{} : heads.query_norm;
      const norm_params key_norm = heads.norms_span_heads ? norm_params{} : heads.key_norm;
      for (int head = 0; head < query_heads; ++head) {
        if (window.has_wrapped()) {
          float* second = heads.rebased_queries.row(row) + head * size;
          std::copy_n(qkv.row(row) + head * size, size, second);
          prepare_head(second, size, query_norm, heads.rebased_rotations, row);
        }
        prepare_head(qkv.row(row) + head * size, size, query_norm, heads.rotations, row);
      }
      for (int head = 0; head < kv_heads; ++head) {
        float* key = qkv.row(row) + (query_heads + head) * size;
        const float* value = key + kv_heads * size;
        prepare_head(key, size, key_norm, heads.rotations, row);
        const cached_head cached{storage.pages(run_of(row), layer, head), storage.shape()};
        cached.store_key(window.place(step().positions[row]), {key, key + size});
        cached.store_value(window.place(step().positions[row]), {value, value + size});
      }
    });
  }

  void attend(tensor_view out, tensor_view qkv, const kv_storage& cache, int layer,
              const attention_params& params) override {
    const auto& storage = static_cast<const host_kv_storage&>(cache);
    const int size = storage.shape().head_size;
    const int value_size = storage.shape().value_size();
    const int query_heads = out.columns / value_size;
    const int group = query_heads / storage.shape().heads;
    for_each_row(rows_of(params.micro_batch, out), [&](int row) {
      for (int head = 0; head < query_heads; ++head) {
        const cached_head cached{storage.pages(run_of(row), layer, head / group), storage.shape()};
        const window_view& window = run_of(row).window;
        const plain_query query{
            qkv.row(row) + head * size,
            window.has_wrapped() ? params.rebased_queries.row(row) + head * size : nullptr,
            step().positions[row], last_seen_of(step())[row],
            params.sinks != nullptr ? params.sinks[head] : -INFINITY};
        attend_head(out.row(row) + head * value_size, query, cached, window, params);
      }
    });
  }

private:
  void store_latents(const host_kv_storage& storage, int layer, tensor_view queries,
                     const head_params& heads) {
    const int size = storage.shape().head_size;
    const int latent = storage.shape().latent_size;
    for_each_row(rows_of(heads.micro_batch, queries), [&](int row) {
      const window_view& window = run_of(row).window;
      for (int first = 0; first < queries.columns; first += size) {
        if (window.has_wrapped()) {
          float* second = heads.rebased_queries.row(row) + first;
          std::copy_n(queries.row(row) + first, size, second);
          prepare_head(second + latent, size - latent, {}, heads.rebased_rotations, row);
        }
        prepare_head(queries.row(row) + first + latent, size - latent, {}, heads.rotations, row);
      }
      float* key = heads.latent_keys.row(row);
      prepare_head(key, latent, heads.key_norm, {}, row);
      prepare_head(key + latent, size - latent, {}, heads.rotations, row);
      const cached_head cached{storage.pages(run_of(row), layer, 0), storage.shape()};
      cached.store_key(window.place(step().positions[row]), {key, key + size});
    });
  }

  static std::vector<double> sums_of(const product& job, int matrix_row) {
    auto sums = static_cast<const plain_matrix&>(*job.weights)
                    .products(matrix_row, job.in, job.out.rows, job.picked);
    for (const adapted_rows& group : job.updates) {
      const auto addends = static_cast<const plain_matrix&>(*group.expand)
                               .products(matrix_row, group.shrunk, group.shrunk.rows);
      for (std::size_t i = 0; i < addends.size(); ++i) {
        sums[group.rows[i]] += addends[i];
      }
    }
    return sums;
  }
};

}  // namespace

std::unique_ptr<backend> make_plain_backend(int threads) {
  return std::make_unique<plain_backend>(threads);
}

}  // namespace troupe
