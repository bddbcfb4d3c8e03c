#include <algorithm>
#include <array>
#include <numeric>

#include "model/adapter_shares.hpp"
#include "model/weight_shares.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::test;

namespace {

/// Counts how often each of its bytes is read.
struct counting_source final : byte_source {
  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    for (std::size_t i = 0; i < into.size(); ++i) {
      ++reads.at(offset + i);
    }
  }

  mutable std::vector<int> reads;
};

void read_all(const matrix_source& matrix) {
  std::vector<std::byte> bytes(matrix.size_bytes());
  matrix_reader(matrix).read_rows(0, matrix.rows(), bytes.data(), bytes.size() / matrix.rows());
}

struct number_source final : byte_source {
  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    std::ranges::copy(std::as_bytes(std::span(numbers)).subspan(offset, into.size()), into.begin());
  }

  std::vector<float> numbers;
};

/// The matrix that an update adds to one of so many rows.
std::vector<float> multiplied(const low_rank_update& update, int rows) {
  std::vector<float> sums(rows * update.inputs);
  for (int i = 0; i < update.outputs * update.inputs; ++i) {
    for (int rank = 0; rank < update.rank; ++rank) {
      sums.at(update.first_output * update.inputs + i) +=
          update.scale * update.expand.at(i / update.inputs * update.rank + rank) *
          update.shrink.at(rank * update.inputs + i % update.inputs);
    }
  }
  return sums;
}

/// Compares with the share of a checkpoint that holds the update's product in place of the matrix.
void compare_shares(low_rank_update update, const std::vector<int>& part_rows,
                    const model_spec& spec, const rank_share& share) {
  update.rank = 3;
  update.scale = 0.5F;
  update.shrink.resize(update.rank * update.inputs);
  update.expand.resize(update.rank * update.outputs);
  std::iota(update.shrink.begin(), update.shrink.end(), 1.0F);
  std::iota(update.expand.begin(), update.expand.end(), 2.0F);
  const auto file = std::make_shared<number_source>();
  file->numbers = multiplied(update, std::accumulate(part_rows.begin(), part_rows.end(), 0));
  const auto matrix_in = [&](weight_sources& weights) {
    auto& layer = weights.layers.front();
    return std::array{&layer.qkv, &layer.attention_output, &layer.up, &layer.down}.at(
        static_cast<int>(update.matrix));
  };
  weight_sources whole;
  whole.layers.emplace_back();
  for (std::size_t offset = 0; const int rows : part_rows) {
    matrix_in(whole)->parts.push_back({number_type::f32, {rows, update.inputs}, file, offset});
    offset += sizeof(float) * rows * update.inputs;
  }
  weight_sources cut = cut_share(whole, spec, share);
  const matrix_source& own = *matrix_in(cut);
  std::vector<float> expected(own.rows() * own.inputs());
  matrix_reader(own).read_rows(0, own.rows(), reinterpret_cast<std::byte*>(expected.data()),
                               sizeof(float) * own.inputs());
  CAPTURE(update.matrix, update.first_output, update.outputs);
  CHECK(multiplied(cut_share(update, spec, share), own.rows()) == expected);
}

}  // namespace

TEST_CASE("every query head has one rank, which also has its KV head") {
  for (int kv_heads = 1; kv_heads <= 9; ++kv_heads) {
    for (int group = 1; group <= 7; ++group) {
      const model_spec spec{.heads = kv_heads * group, .kv_heads = kv_heads};
      for (int ranks = 1; ranks <= spec.heads; ++ranks) {
        int next_head = 0;
        bool is_sound = true;
        for (int rank = 0; rank < ranks; ++rank) {
          const rank_share share(spec, {{ranks}}, rank);
          is_sound &= share.heads.first == next_head && share.heads.count > 0 &&
                      share.heads.count % share.kv_heads.count == 0 &&
                      share.heads.first / group == share.kv_heads.first &&
                      (share.heads.end() - 1) / group == share.kv_heads.end() - 1;
          next_head = share.heads.end();
        }
        CAPTURE(kv_heads, group, ranks);
        CHECK((is_sound && next_head == spec.heads));
      }
    }
  }
}

TEST_CASE("the ranks together read each weight once") {
  const auto file = std::make_shared<counting_source>();
  const auto matrix = [&](const std::vector<int>& part_rows, int inputs) {
    matrix_source source;
    for (const int rows : part_rows) {
      source.parts.push_back({number_type::f32, {rows, inputs}, file, file->reads.size()});
      file->reads.resize(file->reads.size() + sizeof(float) * rows * inputs);
    }
    return source;
  };
  const model_spec spec{.layers = 1,
                        .hidden_size = 8,
                        .heads = 8,
                        .kv_heads = 4,
                        .head_size = 2,
                        .embedding_rows = 70,
                        .experts = {{.experts = 4}, 10, 50, {true}}};
  weight_sources whole;
  whole.token_embedding = matrix({70}, 8);
  auto& layer = whole.layers.emplace_back();
  layer.qkv = matrix({16, 8, 8}, 8);
  layer.attention_output = matrix({8}, 16);
  layer.up = matrix({50, 50}, 8);
  layer.down = matrix({8}, 50);
  for (int expert = 0; expert < 4; ++expert) {
    layer.experts_up.push_back(matrix({10, 10}, 8));
    layer.experts_down.push_back(matrix({8}, 10));
  }

  const team_layout layout{{3}, GENERATE(false, true)};
  REQUIRE(obstacle_to(layout, spec).empty());
  for (int rank = 0; rank < 3; ++rank) {
    const weight_sources own = cut_share(whole, spec, {spec, layout, rank});
    const auto& mine = own.layers.front();
    for (const auto& matrices :
         {mine.experts_up,
          mine.experts_down,
          {own.token_embedding, mine.qkv, mine.attention_output, mine.up, mine.down}}) {
      std::ranges::for_each(matrices, read_all);
    }
  }
  CHECK(std::ranges::count(file->reads, 1) == std::ssize(file->reads));
}

TEST_CASE("a rank's share of an update is the update of its share of the matrix") {
  const model_spec spec{.layers = 1,
                        .hidden_size = 5,
                        .heads = 6,
                        .kv_heads = 2,
                        .head_size = 2,
                        .feed_forward_size = 19,
                        .gated = true};
  using enum adapted_matrix;
  // With three or more, some hold the same KV head.
  const int ranks = GENERATE(1, 2, 3, 5);
  for (int rank = 0; rank < ranks; ++rank) {
    CAPTURE(ranks, rank);
    const rank_share share(spec, {{ranks}}, rank);
    for (const auto& [first, outputs] : {row_range{0, 12}, {12, 4}, {16, 4}, {0, 20}}) {
      compare_shares({0, qkv, first, outputs, 5}, {12, 4, 4}, spec, share);
    }
    for (const auto& [first, outputs] : {row_range{0, 19}, {19, 19}, {0, 38}}) {
      compare_shares({0, up, first, outputs, 5}, {19, 19}, spec, share);
    }
    compare_shares({0, attention_output, 0, 5, 12}, {5}, spec, share);
    compare_shares({0, down, 0, 5, 19}, {5}, spec, share);
  }
}
