#include "selftest/attention_rig.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "base/keyed_random.hpp"
#include "base/seeing_ahead.hpp"

namespace troupe::selftest {
namespace {

/// The middle one is used, so that the layer's place counts.
constexpr int layers = 3;
constexpr int layer = 1;

kv_shape kv_shape_of(const attention_case& shape) {
  return {layers,     shape.kv_heads,   shape.head_size, shape.block_tokens,
          shape.type, shape.latent_size};
}

step_limits limits_of(const attention_case& shape) {
  step_limits limits{.rows = shape.block_tokens,
                     .slots = static_cast<int>(shape.sequences.size()) + 1,
                     .query_heads = shape.group * shape.kv_heads,
                     .kv = kv_shape_of(shape),
                     .vocabulary = 1,
                     .split = shape.split,
                     .draft_rows = shape.draft_rows};
  for (const sequence_lengths& lengths : shape.sequences) {
    const int room = round_up(lengths.total(), shape.block_tokens);
    limits.rows += room;
    limits.length = std::max(limits.length, room);
  }
  return limits;
}

/// Throws `error` if any other row of an output has been written.
table only_rows(table out, row_range rows) {
  table own = out.slice(rows.first, rows.count);
  std::fill_n(out.row(rows.first).data(), own.values.size(), NAN);
  if (!std::ranges::all_of(out.values, [](float value) { return std::isnan(value); })) {
    throw error(error_kind::internal, "attention wrote a row of the other micro-batch");
  }
  return own;
}

}  // namespace

float attention_case::scale() const {
  return sharpness / std::sqrt(static_cast<float>(head_size));
}

int attention_case::last_seen(int sequence, int position) const {
  for (const row_range span : spans) {
    if (position >= span.first && position < span.end()) {
      return std::min(span.end(), sequences[sequence].total()) - 1;
    }
  }
  return position;
}

std::string attention_case::name() const {
  std::string lengths;
  for (const auto& [cached, fresh] : sequences) {
    lengths += fmt::format(" {}+{}", cached, fresh);
  }
  for (const row_range span : spans) {
    lengths += fmt::format(", a span of {} from {}", span.count, span.first);
  }
  lengths += soft_cap != 0 ? fmt::format(", capped at {}", soft_cap) : "";
  lengths += has_sinks ? ", sinks" : "";
  lengths += latent_size > 0 ? fmt::format(", {} latent numbers", latent_size) : "";
  return fmt::format("{} x {} heads of {}, {} to {}, window {}, blocks of {}, tokens{}", kv_heads,
                     group, head_size, name_of(type), name_of(out_type()), window, block_tokens,
                     lengths);
}

attention_rig::attention_rig(const backend_factory& open, attention_case shape)
    : shape_(std::move(shape)), device_(open, limits_of(shape_)) {
  if (shape_.has_norms) {
    const auto norm = [&](std::uint64_t seed, int heads) {
      const int size = shape_.head_size * (shape_.norms_span_heads ? heads : 1);
      return norm_params{norm_kind::rms, 1e-3F,
                         device_->upload(random_table(1, size, seed).values)};
    };
    norms_ = {norm(1, shape_.group * shape_.kv_heads), norm(2, shape_.kv_heads)};
    norms_.norms_span_heads = shape_.norms_span_heads;
  }
  if (shape_.has_sinks) {
    // The second is beyond the range of an exponential.
    table sinks = random_table(1, shape_.group * shape_.kv_heads + 1, 3, 4);
    sinks.values[1] = 200;
    sinks_ = device_->upload(sinks.values);
  }
  deal_blocks();
  store_cached();
}

void attention_rig::deal_blocks() {
  std::vector<block_id> pool;
  for (const sequence_lengths& lengths : shape_.sequences) {
    blocks_.emplace_back(divide_up(lengths.total(), shape_.block_tokens));
    for (std::size_t i = 0; i < blocks_.back().size(); ++i) {
      pool.push_back(static_cast<block_id>(pool.size()) + 1);
    }
  }
  cache_ = device_->create_kv_storage(kv_shape_of(shape_), static_cast<int>(pool.size()) + 1);
  std::ranges::sort(pool, {}, [](block_id block) { return mix_bits(block); });
  auto next = pool.begin();
  for (auto& blocks : blocks_) {
    std::ranges::generate(blocks, [&] { return *next++; });
  }
}

void attention_rig::store_cached() {
  std::vector<piece> pieces;
  for (int sequence = 0; sequence < std::ssize(blocks_); ++sequence) {
    if (const int cached = shape_.sequences[sequence].cached; cached > 0) {
      pieces.push_back({sequence, 0, cached});
    }
  }
  if (!pieces.empty()) {
    store(batch_of(pieces), inputs_of(pieces));
  }
}

void attention_rig::spoil_unused() {
  std::vector<piece> tails;
  for (int sequence = 0; sequence < std::ssize(blocks_); ++sequence) {
    const int end = shape_.sequences[sequence].total();
    if (const int spare = round_up(end, shape_.block_tokens) - end; spare > 0) {
      tails.push_back({sequence, end, spare});
    }
  }
  batch step = batch_of(tails);
  const std::vector<block_id> block_0 = {0};
  step.add_run(std::vector<token_id>(shape_.block_tokens), 0, block_0);
  store(step, filled_table(step.rows(), shape_.qkv_size(), NAN));
}

attention_result attention_rig::attend(const std::vector<piece>& pieces) {
  batch step = batch_of(pieces);
  for (const auto& [sequence, first, count] : pieces) {
    for (int position = first; !shape_.spans.empty() && position < first + count; ++position) {
      step.last_seen.push_back(shape_.last_seen(sequence, position));
    }
  }
  head_params heads = heads_for(step);
  const tensor_view qkv = upload(inputs_of(pieces), heads);
  const step_extent extent = extent_of(step, shape_.split);
  // Each micro-batch has its own output, which shows the rows that it writes.
  std::vector<tensor_view> outs(micro_batches(extent));
  for (tensor_view& out : outs) {
    out = device_.output(step.rows(), shape_.group * shape_.kv_heads * shape_.value_size(),
                         shape_.out_type());
  }
  device_.run(step, [&](step_extent) {
    for (int part = 0; part < micro_batches(extent); ++part) {
      heads.micro_batch = part;
      device_->store_heads(*cache_, layer, qkv, heads);
      device_->attend(outs[part], qkv, *cache_, layer,
                      {shape_.scale(), shape_.window, {}, part, shape_.soft_cap, sinks_});
    }
  });
  table joined;
  for (int part = 0; part < micro_batches(extent); ++part) {
    joined.append(only_rows(device_.read_output(outs[part]),
                            micro_batch_rows(part, extent.split_row, step.rows())));
  }
  return {device_.read(qkv).first_columns(shape_.query_size()), joined};
}

attention_result attention_rig::attend_all() {
  std::vector<piece> pieces;
  pieces.reserve(blocks_.size());
  for (const auto& [cached, fresh] : shape_.sequences) {
    pieces.push_back({static_cast<int>(pieces.size()), cached, fresh});
  }
  return attend(pieces);
}

batch attention_rig::batch_of(const std::vector<piece>& pieces) const {
  batch step;
  for (const auto& [sequence, first, count] : pieces) {
    step.add_run(std::vector<token_id>(count), first,
                 std::span(blocks_[sequence]).first(divide_up(first + count, shape_.block_tokens)));
  }
  return step;
}

table attention_rig::inputs_of(const std::vector<piece>& pieces) const {
  table qkv;
  for (const auto& [sequence, first, count] : pieces) {
    for (int position = first; position < first + count; ++position) {
      table row = random_table(1, shape_.qkv_size(), mix_bits(sequence + 1) + position);
      for (int head = (position + 1) % 3; head < shape_.group * shape_.kv_heads; head += 3) {
        std::ranges::fill(row.row(0).subspan(head * shape_.head_size, shape_.head_size), 0.0F);
      }
      for (int i = shape_.query_size(); is_scaled(shape_.type) && i < shape_.qkv_size(); ++i) {
        row.values[i] *= static_cast<float>((position + i / shape_.head_size) % 5) / 4;
      }
      qkv.append(row);
    }
  }
  return qkv;
}

/// The rotations come from the host, so that the device and its twin get the same ones.
head_params attention_rig::heads_for(const batch& step) {
  head_params heads = norms_;
  if (const int half = shape_.rotated_size / 2; half > 0) {
    table rotations{step.rows(), 2 * half};
    for (int row = 0; row < step.rows(); ++row) {
      for (int i = 0; i < half; ++i) {
        const double angle = step.positions[row] / (1.0 + i);
        rotations.row(row)[i] = static_cast<float>(std::cos(angle));
        rotations.row(row)[half + i] = static_cast<float>(std::sin(angle));
      }
    }
    heads.rotations = device_.input(rotations);
  }
  return heads;
}

/// Latent keys go into a tensor of their own.
tensor_view attention_rig::upload(const table& qkv, head_params& heads) {
  if (shape_.latent_size == 0) {
    return device_.input(qkv);
  }
  table keys{qkv.rows, shape_.head_size};
  for (int row = 0; row < qkv.rows; ++row) {
    std::ranges::copy(qkv.row(row).last(shape_.head_size), keys.row(row).begin());
  }
  heads.latent_keys = device_.input(keys);
  return device_.input(qkv.first_columns(shape_.query_size()));
}

void attention_rig::store(const batch& step, const table& qkv) {
  head_params heads = heads_for(step);
  const tensor_view in = upload(qkv, heads);
  device_.run(step, [&](step_extent extent) {
    for (; heads.micro_batch < micro_batches(extent); ++heads.micro_batch) {
      device_->store_heads(*cache_, layer, in, heads);
    }
  });
}

}  // namespace troupe::selftest
