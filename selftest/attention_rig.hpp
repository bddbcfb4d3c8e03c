#pragma once

#include "selftest/rig.hpp"

namespace troupe::selftest {

/// A sequence of which `cached` tokens are only stored, and the `fresh` ones after them attend.
struct sequence_lengths {
  int cached = 0;
  int fresh = 0;

  int total() const { return cached + fresh; }
};

struct attention_case {
  std::vector<sequence_lengths> sequences;
  int kv_heads = 1;
  int group = 1;  ///< Query heads for each KV head.
  int head_size = 16;
  number_type type = number_type::f32;
  bool narrows = false;  ///< The output has the cache's type, which is not scaled, and not f32.
  int window = 0;
  int block_tokens = 16;
  bool has_norms = false;
  int rotated_size = 0;
  /// Three times the scores' standard deviation. By default a few positions hold most of the
  /// weight.
  float sharpness = 8;
  split_rule split;
  bool norms_span_heads = false;
  float soft_cap = 0;
  bool has_sinks = false;
  /// The positions that see each other, in all sequences and as far as each goes.
  std::vector<row_range> spans;
  int latent_size = 0;
  int draft_rows = 0;  ///< See `step_limits`.

  int last_seen(int sequence, int position) const;
  int value_size() const { return latent_size > 0 ? latent_size : head_size; }
  int query_size() const { return group * kv_heads * head_size; }
  int qkv_size() const { return (group + (latent_size > 0 ? 1 : 2)) * kv_heads * head_size; }
  number_type out_type() const { return narrows ? type : number_type::f32; }
  float scale() const;
  std::string name() const;
};

/// Consecutive tokens of one of a case's sequences.
struct piece {
  int sequence = 0;
  int first = 0;
  int count = 0;
};

struct attention_result {
  table queries;  ///< As `store_heads` left them.
  table out;
};

/// A case's sequences on one backend, in shuffled blocks, with their cached tokens stored.
///
/// No input exceeds 1. Every third query is zero, and so takes the plain mean of the values. That
/// involves no rounding of scores, and shows a single position that is missed or seen twice.
/// In a scaled type, neighbouring keys and values differ in size, so a misplaced scale shows too.
class attention_rig {
public:
  attention_rig(const backend_factory& open, attention_case shape);

  /// Puts NaN after the end of each sequence and in block 0, as a failed request might leave it.
  void spoil_unused();

  /// Stores the pieces and lets them attend, in one step.
  attention_result attend(const std::vector<piece>& pieces);

  /// The fresh tokens of all sequences.
  attention_result attend_all();

private:
  void deal_blocks();
  void store_cached();
  batch batch_of(const std::vector<piece>& pieces) const;
  table inputs_of(const std::vector<piece>& pieces) const;
  head_params heads_for(const batch& step);
  tensor_view upload(const table& qkv, head_params& heads);
  void store(const batch& step, const table& qkv);

  attention_case shape_;
  rig device_;
  std::vector<std::vector<block_id>> blocks_;  ///< By sequence.
  std::unique_ptr<kv_storage> cache_;
  head_params norms_;
  const float* sinks_ = nullptr;
};

}  // namespace troupe::selftest
