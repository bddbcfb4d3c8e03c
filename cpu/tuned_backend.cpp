#include "cpu/tuned_backend.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/arithmetic.hpp"
#include "base/seeing_ahead.hpp"
#include "cpu/coded_matrix.hpp"
#include "cpu/host_kv_storage.hpp"
#include "cpu/kernel_version.hpp"
#include "cpu/packed_matrix.hpp"
#include "cpu/panel_addends.hpp"

namespace troupe {
namespace {

/// A block of packed activations should stay in L2 while every panel passes by.
constexpr std::size_t row_block_bytes = std::size_t{320} << 10;
/// Each block reads the weights from memory again, so even very wide rows come this many at a time.
constexpr int least_block_rows = 36;

/// Consecutive queries of a run; the same division serves every KV head and layer.
struct query_range {
  const batch_run* run;
  int first;
  int count;
};

class tuned_backend final : public host_backend {
public:
  tuned_backend(const kernel_set& kernels, int threads)
      : host_backend(threads, kernels.softmax), kernels_(kernels), row_blocks_(threads) {}

  std::string description() const override {
    return fmt::format("the CPU ({}, {} threads)", kernels_.name, threads());
  }

  std::string arithmetic() const override {
    return fmt::format("cpu {}, kernels {}{}", kernels_.name, cpu_kernel_version,
                       rounds_inputs_ ? ", int8 inputs" : "");
  }

  std::unique_ptr<weight_matrix> make_matrix(const matrix_source& source,
                                             page_arena& arena) override {
    std::unique_ptr<panel_matrix> matrix;
    if (source.quantized()) {
      auto coded = std::make_unique<coded_matrix>(source, kernels_, arena, pool());
      rounds_inputs_ = rounds_inputs_ || coded->rounds_inputs();
      matrix = std::move(coded);
    } else {
      matrix = std::make_unique<packed_matrix>(source, kernels_, arena, pool());
    }
    const std::size_t needed_bytes = sizeof(float) * block_rows(*matrix) * matrix->steps();
    for (auto& block : row_blocks_) {
      if (block.memory.size_bytes() < needed_bytes) {
        block.memory = page_memory(needed_bytes, page_size::normal);
      }
    }
    return matrix;
  }

  void submit(const batch& next, const forward_pass& forward) override {
    query_ranges_[0].clear();
    query_ranges_[1].clear();
    host_backend::submit(next, forward);
  }

  void normalize(tensor_view out, tensor_view residual, tensor_view update,
                 const norm_params& norm) override {
    for_each_row(out.rows, [&](int row) {
      if (update.data != nullptr) {
        kernels_.add(residual.row(row), update.row(row), out.columns);
      }
      if (norm.weight != nullptr) {
        kernels_.normalize(out.row(row), residual.row(row), out.columns, norm);
      } else if (out.data != residual.data) {
        std::copy_n(residual.row(row), out.columns, out.row(row));
      }
    });
  }

  void soft_cap(tensor_view rows, float limit) override {
    // A single row of logits is worth sharing among the threads.
    constexpr std::size_t piece_size = 8192;
    pool().run(
        static_cast<int>(divide_up(rows.size(), piece_size)), [&](int index, int /*thread*/) {
          const std::size_t first = index * piece_size;
          kernels_.soft_cap(rows.row(0) + first,
                            static_cast<int>(std::min(piece_size, rows.size() - first)), limit);
        });
  }

  void multiply(std::span<const product> products, activation function) override {
    divide_rows(products, block_rows(matrix_of(products.front())));
    for (auto& block : row_blocks_) {
      block.source = nullptr;
    }
    pool().run(pieces_.back().tasks.end(), [&](int index, int thread) {
      row_block& block = row_blocks_[thread];
      const piece& own = fill_block(block, index);
      const panel_matrix& matrix = matrix_of(*own.whole);
      const int panel = index - own.tasks.first;
      panel_task task = matrix.task(panel);
      task.packed_rows = block.packed_rows();
      task.addends = block.addends.expand(panel);
      task.out = own.whole->out.slice(own.rows.first, own.rows.count);
      task.function = function;
      matrix.multiply(task);
    });
  }

  void store_heads(kv_storage& cache, int layer, tensor_view qkv,
                   const head_params& heads) override {
    const auto& storage = static_cast<const host_kv_storage&>(cache);
    const kv_shape& shape = storage.shape();
    if (shape.latent_size > 0) {
      store_latents(storage, layer, qkv, heads);
      return;
    }
    const int query_heads = qkv.columns / shape.head_size - 2 * shape.heads;
    for_each_row(rows_of(heads.micro_batch, qkv), [&](int row) {
      const window_view& window = run_of(row).window;
      const auto head_at = [&](int head) { return qkv.row(row) + head * shape.head_size; };
      if (heads.norms_span_heads) {
        float* keys = head_at(query_heads);
        kernels_.normalize(head_at(0), head_at(0), query_heads * shape.head_size, heads.query_norm);
        kernels_.normalize(keys, keys, shape.heads * shape.head_size, heads.key_norm);
      }
      for (int head = 0; head < query_heads + shape.heads; ++head) {
        const norm_params& norm = head < query_heads ? heads.query_norm : heads.key_norm;
        if (norm.weight != nullptr && !heads.norms_span_heads) {
          kernels_.normalize(head_at(head), head_at(head), shape.head_size, norm);
        }
        if (window.has_wrapped() && head < query_heads) {
          float* second = heads.rebased_queries.row(row) + head * shape.head_size;
          std::copy_n(head_at(head), shape.head_size, second);
          kernels_.rotate(second, heads.rotations.columns, heads.rebased_rotations.row(row));
        }
        if (heads.rotations.data != nullptr) {
          kernels_.rotate(head_at(head), heads.rotations.columns, heads.rotations.row(row));
        }
      }
      for (int head = 0; head < shape.heads; ++head) {
        kernels_.store_head(storage.pages(run_of(row), layer, head), shape.type,
                            window.place(step().positions[row]), head_at(query_heads + head),
                            head_at(query_heads + shape.heads + head), shape.head_size);
      }
    });
  }

  void attend(tensor_view out, tensor_view qkv, const kv_storage& cache, int layer,
              const attention_params& params) override {
    const auto& storage = static_cast<const host_kv_storage&>(cache);
    const kv_shape& shape = storage.shape();
    const int group = out.columns / shape.value_size() / shape.heads;
    if (shape.latent_size > 0 && latent_values_.size_bytes() == 0) {
      latent_values_ = page_memory(threads() * latent_values_bytes, page_size::normal);
    }
    std::vector<query_range>& queries = query_ranges_[params.micro_batch];
    if (queries.empty()) {
      divide_queries(rows_of(params.micro_batch, out), group, queries);
    }
    const int ranges = static_cast<int>(queries.size());
    // By head first, so that a thread's next task reads the pages that its last one did.
    pool().run(shape.heads * ranges, [&](int index, int thread) {
      const int head = index / ranges;
      const auto& [run, first, count] = queries[index % ranges];
      const auto own_part = [&, &rows = *run](tensor_view all, int size) {
        const int column = head * group * size;
        return tensor_view{all.row(rows.first_row) + column, rows.row_count, all.columns};
      };
      kernels_.attend({.pages = storage.pages(*run, layer, head),
                       .cache_type = shape.type,
                       .head_size = shape.head_size,
                       .group = group,
                       .first_query = first,
                       .query_count = count,
                       .first_position = run->first_position,
                       .last_seen = &last_seen_of(step())[run->first_row],
                       .first_head = head * group,
                       .window = run->window,
                       .queries = own_part(qkv, shape.head_size),
                       .rebased_queries = run->window.has_wrapped()
                                              ? own_part(params.rebased_queries, shape.head_size)
                                              : tensor_view{},
                       .out = own_part(out, shape.value_size()),
                       .params = params,
                       .value_size = shape.value_size(),
                       .latent_values = shape.latent_size > 0
                                            ? latent_values_.data() + thread * latent_values_bytes
                                            : nullptr});
    });
  }

private:
  /// A block of a product's rows, with a task for each panel.
  struct piece {
    const product* whole;
    row_range rows;
    row_range tasks;
  };

  struct alignas(64) row_block {
    page_memory memory;
    panel_addends addends;
    const piece* source = nullptr;  ///< Whose rows it holds.

    float* packed_rows() const { return reinterpret_cast<float*>(memory.data()); }
  };

  static const panel_matrix& matrix_of(const product& job) {
    return static_cast<const panel_matrix&>(*job.weights);
  }

  int block_rows(const panel_matrix& matrix) const {
    const auto fitting = static_cast<int>(row_block_bytes / (sizeof(float) * matrix.steps()));
    return std::min(matrix.most_rows(),
                    round_up(std::max(fitting, least_block_rows), kernels_.tile_rows));
  }

  void divide_rows(std::span<const product> products, int most_rows) {
    pieces_.clear();
    row_range tasks;
    for (const product& job : products) {
      const std::int64_t blocks = divide_up(job.out.rows, most_rows);
      for (std::int64_t block = 0; block < blocks; ++block) {
        const auto first = static_cast<int>(job.out.rows * block / blocks);
        const auto rows = static_cast<int>(job.out.rows * (block + 1) / blocks) - first;
        tasks = {tasks.end(), matrix_of(job).panels()};
        pieces_.push_back({&job, {first, rows}, tasks});
      }
    }
  }

  /// Readies a thread's block for a task. Each thread packs the rows for itself, which is cheaper
  /// than a barrier.
  const piece& fill_block(row_block& block, int task) const {
    if (const piece* held = block.source;
        held != nullptr && task >= held->tasks.first && task < held->tasks.end()) {
      return *held;
    }
    const piece& own = *std::ranges::partition_point(
        pieces_, [task](const piece& each) { return each.tasks.end() <= task; });
    const product& job = *own.whole;
    const panel_matrix& matrix = matrix_of(job);
    const bool picks = job.picked != nullptr;
    matrix.pack_rows(block.packed_rows(), job.in.slice(picks ? 0 : own.rows.first, own.rows.count),
                     picks ? job.picked + own.rows.first : nullptr);
    block.addends.begin_block(own.rows, job.updates, kernels_.lanes);
    block.source = &own;
    return own;
  }

  void store_latents(const host_kv_storage& storage, int layer, tensor_view queries,
                     const head_params& heads) {
    const kv_shape& shape = storage.shape();
    for_each_row(rows_of(heads.micro_batch, queries), [&](int row) {
      const window_view& window = run_of(row).window;
      const auto rotate = [&](float* head, tensor_view rotations) {
        if (rotations.data != nullptr) {
          kernels_.rotate(head + shape.latent_size, heads.rotations.columns, rotations.row(row));
        }
      };
      for (int first = 0; first < queries.columns; first += shape.head_size) {
        if (window.has_wrapped()) {
          float* second = heads.rebased_queries.row(row) + first;
          std::copy_n(queries.row(row) + first, shape.head_size, second);
          rotate(second, heads.rebased_rotations);
        }
        rotate(queries.row(row) + first, heads.rotations);
      }
      float* key = heads.latent_keys.row(row);
      if (heads.key_norm.weight != nullptr) {
        kernels_.normalize(key, key, shape.latent_size, heads.key_norm);
      }
      rotate(key, heads.rotations);
      kernels_.store_head(storage.pages(run_of(row), layer, 0), shape.type,
                          window.place(step().positions[row]), key, nullptr, shape.head_size);
    });
  }

  void divide_queries(row_range rows, int group, std::vector<query_range>& into) {
    const int most = max_attention_tiles * kernels_.tile_rows;
    for (const batch_run& run : step().runs) {
      const int end = std::min(run.row_count, rows.end() - run.first_row) * group;
      for (int first = std::max(0, rows.first - run.first_row) * group; first < end;
           first += most) {
        into.push_back({&run, first, std::min(most, end - first)});
      }
    }
  }

  kernel_set kernels_;
  bool rounds_inputs_ = false;                            ///< For some matrix that it has loaded.
  std::vector<piece> pieces_;                             ///< Of the current products.
  std::vector<row_block> row_blocks_;                     ///< By thread.
  std::array<std::vector<query_range>, 2> query_ranges_;  ///< By micro-batch.
  page_memory latent_values_;                             ///< By thread.
};

}  // namespace

std::unique_ptr<backend> make_tuned_backend(const kernel_set& kernels, int threads) {
  return std::make_unique<tuned_backend>(kernels, threads);
}

}  // namespace troupe
