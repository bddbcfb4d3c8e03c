#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <future>

#include "base/scaled_row.hpp"
#include "selftest/operation_checks.hpp"
#include "selftest/rig.hpp"

namespace troupe::selftest {
namespace {

constexpr int pool_blocks = 7;

table rounded_by_rows(table numbers, number_type type) {
  std::vector<std::byte> codes(numbers.columns);
  for (int row = 0; row < numbers.rows; ++row) {
    float scale = 0;
    store_scaled_row(type, numbers.row(row), codes.data(), 1, reinterpret_cast<std::byte*>(&scale));
    for (int i = 0; i < numbers.columns; ++i) {
      numbers.row(row)[i] = load_number(type, codes.data(), i) * scale;
    }
  }
  return numbers;
}

/// A pool of full blocks on a device, beside a record of what each of them should hold.
class block_rig {
public:
  block_rig(const backend_factory& open, const kv_shape& shape)
      : shape_(shape),
        device_(open, {.rows = shape.block_tokens,
                       .slots = 1,
                       .length = shape.block_tokens,
                       .query_heads = shape.heads,
                       .kv = shape,
                       .vocabulary = 1}),
        cache_(device_->create_kv_storage(shape, pool_blocks)),
        query_(device_.input(random_table(1, (is_latent() ? 1 : 3) * width(), 0))) {
    for (block_id block = 0; block < pool_blocks; ++block) {
      submit_store(block, new_heads());
      collect();
    }
  }

  /// Inputs for `store_heads`, by layer.
  struct block_heads {
    std::vector<tensor_view> qkv;
    table stored;  ///< In the layout of `block_access`.
  };

  block_heads new_heads() {
    block_heads heads;
    for (int layer = 0; layer < shape_.layers; ++layer) {
      const table qkv =
          random_table(shape_.block_tokens, (is_latent() ? 1 : 3) * width(), ++seeds_);
      heads.qkv.push_back(device_.input(qkv));
      if (is_latent()) {
        heads.stored.append(head_of(qkv, 0));
        continue;
      }
      for (int head = 0; head < shape_.heads; ++head) {
        heads.stored.append(head_of(qkv, shape_.heads + head));
        heads.stored.append(head_of(qkv, 2 * shape_.heads + head));
      }
    }
    return heads;
  }

  tensor_view new_output() {
    return device_.output(shape_.layers, shape_.heads * shape_.value_size());
  }
  table read_output(tensor_view out) { return device_.read_output(out); }

  void submit_store(block_id block, const block_heads& heads) {
    submit(block, shape_.block_tokens, [&](step_extent) {
      for (int layer = 0; layer < shape_.layers; ++layer) {
        // Nothing rotates, so the queries can double as latent keys.
        const head_params params{.latent_keys = is_latent() ? heads.qkv[layer] : tensor_view{}};
        device_->store_heads(*cache_, layer, heads.qkv[layer], params);
      }
    });
    records_[block] = heads.stored;
  }

  /// One query sees the whole block, and gives a row of `out` for each layer.
  void submit_attend(block_id block, tensor_view out, const std::function<void()>& before = {}) {
    submit(block, 1, [&](step_extent) {
      if (before) {
        before();
      }
      for (int layer = 0; layer < shape_.layers; ++layer) {
        device_->attend(out.slice(layer, 1), query_, *cache_, layer, {});
      }
    });
  }

  void collect() { device_->collect(); }

  table attend(block_id block) {
    const tensor_view out = new_output();
    submit_attend(block, out);
    collect();
    return read_output(out);
  }

  void copy(block_copy blocks) {
    cache_->copy(blocks);
    records_[blocks.to] = records_[blocks.from];
  }

  /// Like `copy`, but by way of the host's memory, and on any thread.
  void transfer(block_copy blocks) {
    cache_->write_block(blocks.to, read(blocks.from));
    records_[blocks.to] = records_[blocks.from];
  }

  void expect_records(examination& exam) {
    for (block_id block = 0; block < pool_blocks; ++block) {
      const std::vector<std::byte> bytes = read(block);
      table numbers{records_[block].rows, records_[block].columns};
      for (int row = 0; row < numbers.rows; ++row) {
        const int token = row % shape_.block_tokens;
        const std::byte* first = &bytes[(row - token) * shape_.row_bytes()];
        const std::byte* scales = first + shape_.block_tokens * shape_.head_size;
        const float scale =
            is_scaled(shape_.type) ? load_number(number_type::f32, scales, token) : 1;
        for (int i = 0; i < numbers.columns; ++i) {
          numbers.row(row)[i] =
              load_number(shape_.type, first, token * numbers.columns + i) * scale;
        }
      }
      exam.expect_equal(numbers, records_[block]);
    }
  }

private:
  bool is_latent() const { return shape_.latent_size > 0; }
  int width() const { return shape_.heads * shape_.head_size; }

  table head_of(const table& qkv, int head) const {
    table numbers{qkv.rows, shape_.head_size};
    for (int row = 0; row < qkv.rows; ++row) {
      std::ranges::copy(qkv.row(row).subspan(head * shape_.head_size, shape_.head_size),
                        numbers.row(row).begin());
    }
    return is_scaled(shape_.type) ? rounded_by_rows(numbers, shape_.type)
                                  : rounded(numbers, shape_.type);
  }

  void submit(block_id block, int last_tokens, const forward_pass& forward) {
    batch step;
    step.add_run(std::vector<token_id>(last_tokens), shape_.block_tokens - last_tokens,
                 {&block, 1});
    device_->submit(step, forward);
  }

  std::vector<std::byte> read(block_id block) {
    std::vector<std::byte> bytes(shape_.block_bytes());
    cache_->read_block(block, bytes);
    return bytes;
  }

  kv_shape shape_;
  rig device_;
  std::unique_ptr<kv_storage> cache_;
  tensor_view query_;
  std::uint64_t seeds_ = 0;
  std::array<table, pool_blocks> records_;
};

void expect_writes(examination& exam, block_rig& pool) {
  pool.transfer({.from = 1, .to = 3});
  exam.expect_equal(pool.attend(3), pool.attend(1));
}

/// The source is new in the open step, so a copy that runs early takes other numbers.
void expect_copies(examination& exam, block_rig& pool) {
  const auto heads = pool.new_heads();
  const tensor_view out = pool.new_output();
  pool.submit_store(6, heads);
  pool.copy({.from = 6, .to = 4});
  pool.submit_attend(4, out);
  pool.collect();
  pool.collect();
  exam.expect_equal(pool.read_output(out), pool.attend(6));
}

void expect_transfers_beside_a_step(examination& exam, block_rig& pool) {
  const table alone = pool.attend(1);
  const tensor_view out = pool.new_output();
  std::vector<std::future<void>> threads;
  // They start inside the step, as a CPU has finished it when `submit` returns.
  pool.submit_attend(1, out, [&] {
    for (const block_copy blocks : {block_copy{1, 0}, block_copy{4, 2}, block_copy{5, 6}}) {
      threads.push_back(std::async(std::launch::async, &block_rig::transfer, &pool, blocks));
    }
  });
  for (auto& thread : threads) {
    thread.get();
  }
  pool.collect();
  exam.expect_equal(pool.read_output(out), alone);
  exam.expect_equal(pool.attend(0), alone);
}

}  // namespace

void check_blocks(examination& exam) {
  using enum number_type;
  std::vector<kv_shape> shapes = {
      {.layers = 2, .heads = 2, .head_size = 32, .block_tokens = 16, .type = f16},
      {.layers = 3, .heads = 1, .head_size = 16, .block_tokens = 48, .type = bf16},
      {.layers = 2, .heads = 1, .head_size = 48, .block_tokens = 32, .type = f32},
      {.layers = 2, .heads = 2, .head_size = 16, .block_tokens = 16, .type = fp8},
      {.layers = 2, .heads = 1, .head_size = 48, .block_tokens = 32, .type = int8},
      {.layers = 3,
       .heads = 1,
       .head_size = 48,
       .block_tokens = 32,
       .type = f16,
       .latent_size = 32},
      {.layers = 2,
       .heads = 1,
       .head_size = 32,
       .block_tokens = 32,
       .type = int8,
       .latent_size = 16},
  };
  if (exam.is_full()) {
    const model_shape model = exam.real_model();
    // At Llama's size, a block crosses a GPU's bus in several pieces, of which the last is short.
    shapes.push_back({19, model.kv_heads, model.head_size, 32, bf16});
  }
  for (const kv_shape& shape : shapes) {
    const auto begin = [&](std::string_view stage) {
      exam.begin_case(fmt::format("{} {} layers x {} heads x {} tokens x {} in {}", stage,
                                  shape.layers, shape.heads, shape.block_tokens, shape.head_size,
                                  name_of(shape.type)));
    };
    begin("reading");
    block_rig pool(exam.device(), shape);
    pool.expect_records(exam);
    begin("writing");
    expect_writes(exam, pool);
    pool.expect_records(exam);
    begin("copying");
    expect_copies(exam, pool);
    pool.expect_records(exam);
    begin("during a step, moving");
    expect_transfers_beside_a_step(exam, pool);
    pool.expect_records(exam);
  }
}

}  // namespace troupe::selftest
