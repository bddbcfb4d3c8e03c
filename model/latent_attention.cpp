#include "model/latent_attention.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/assert.hpp"
#include "base/kv_shape.hpp"
#include "model/llama_like.hpp"
#include "model/rope.hpp"

namespace troupe {
namespace {

int read_head_part(const config& model, std::string_view key, int usual, int multiple) {
  const int size = model.size(key, usual);
  if (size % multiple != 0 || size > max_head_size) {
    throw model.fault(key, fmt::format("is {}, but must be a multiple of {} up to {}", size,
                                       multiple, max_head_size));
  }
  return size;
}

/// Beside the scale of its rotations, YaRN here has one of whole scores.
double score_growth(const config& rope) {
  const bool is_scaled = rope.text("rope_type", rope.text("type", "default")) != "default";
  if (!is_scaled || rope.number("mscale_all_dim", 0) == 0) {
    return 1;
  }
  const double root =
      1 + 0.1 * rope.scalar("mscale_all_dim") * std::log(std::max(rope.scalar("factor"), 1.0));
  return root * root;
}

void name_modules(model_spec& spec) {
  const bool has_bias = spec.names.attention_output.has_bias;
  spec.names.qkv = {{spec.latent.query_rank > 0 ? "self_attn.q_b_proj" : "self_attn.q_proj"}};
  spec.names.latent = {.query_down = {{"self_attn.q_a_proj"}, has_bias},
                       .query_norm = "self_attn.q_a_layernorm",
                       .key_down = {{"self_attn.kv_a_proj_with_mqa"}, has_bias},
                       .key_norm = "self_attn.kv_a_layernorm",
                       .key_up = "self_attn.kv_b_proj"};
}

/// For each of the checkpoint's numbers that rotate, its place among them here.
std::vector<int> rotating_places(const model_spec& spec) {
  const int count = spec.head_size - spec.latent.size;
  std::vector<int> places(count);
  for (int i = 0; i < count; ++i) {
    places[i] = spec.latent.pairs_neighbours ? i % 2 * (count / 2) + i / 2 : i;
  }
  return places;
}

/// A matrix in the top left corner of a larger one. Each further row has a single 1, at its place
/// among the further columns. It is read in whole rows.
class cornered_matrix final : public byte_source {
public:
  static stored_tensor make(const stored_tensor& corner, const std::vector<int>& places) {
    const auto more = std::ssize(places);
    return {.type = corner.type,
            .shape = {corner.shape[0] + more, corner.shape[1] + more},
            .source = std::make_shared<cornered_matrix>(corner, places)};
  }

  cornered_matrix(stored_tensor corner, std::vector<int> places)
      : corner_(std::move(corner)), places_(std::move(places)) {}

  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    const std::size_t row_bytes = corner_.row_bytes() + size_of(corner_.type) * places_.size();
    TROUPE_ASSERT(offset % row_bytes == 0 && into.size() % row_bytes == 0);
    const auto first = static_cast<std::int64_t>(offset / row_bytes);
    const auto count = static_cast<std::int64_t>(into.size() / row_bytes);
    const std::int64_t stored = std::clamp<std::int64_t>(corner_.shape[0] - first, 0, count);
    std::vector<std::byte> rows(stored * corner_.row_bytes());
    if (stored > 0) {
      corner_.read_rows(first, stored, rows.data());
    }
    std::ranges::fill(into, std::byte{0});
    for (std::int64_t row = 0; row < count; ++row) {
      std::byte* to = &into[row * row_bytes];
      if (row < stored) {
        std::copy_n(&rows[row * corner_.row_bytes()], corner_.row_bytes(), to);
      } else {
        store_number(corner_.type, to + corner_.row_bytes(),
                     places_.at(first + row - corner_.shape[0]), 1);
      }
    }
  }

private:
  stored_tensor corner_;
  std::vector<int> places_;
};

int first_row_of(int head, const latent_spec& latent) {
  return head * (latent.fixed_size + latent.value_size);
}

}  // namespace

model_spec with_latent_attention(const config& model, bool pairs_neighbours) {
  model_spec spec = llama_without_ropes(model, {});
  if (spec.kv_heads != spec.heads) {
    throw model.fault("num_key_value_heads", "must equal num_attention_heads in this family");
  }
  spec.kv_heads = 1;
  spec.latent = {.size = read_head_part(model, "kv_lora_rank", 512, kv_granularity),
                 .query_rank = model.is_null("q_lora_rank") ? 0 : model.size("q_lora_rank", 1536),
                 .fixed_size = read_head_part(model, "qk_nope_head_dim", 128, 1),
                 .value_size = read_head_part(model, "v_head_dim", 128, 1),
                 .norm_epsilon = 1e-6F,  // Whatever `rms_norm_eps` is, as in transformers.
                 .pairs_neighbours = pairs_neighbours};
  // A rope takes a whole head, so the latent numbers join that afterwards.
  spec.head_size = read_head_part(model, "qk_rope_head_dim", 64, kv_granularity);
  const rope_settings rope = usual_rope_settings(model, 10000);
  add_rope(spec, model, rope);
  spec.head_size += spec.latent.size;
  if (spec.head_size > max_head_size) {
    throw model.fault(
        "kv_lora_rank",
        fmt::format("and qk_rope_head_dim pass the limit of {} together", max_head_size));
  }
  spec.attention_scale =
      static_cast<float>(score_growth(rope.scaling) / std::sqrt(spec.projected_head_size()));
  name_modules(spec);
  return spec;
}

matrix_source in_rotating_order(matrix_source key_down, const model_spec& spec) {
  if (!spec.latent.pairs_neighbours) {
    return key_down;
  }
  const int latent = spec.latent.size;
  const std::vector<int> places = rotating_places(spec);
  const stored_tensor whole = key_down.parts.front();
  const std::vector<float> bias = key_down.bias;
  key_down.parts.assign(1 + places.size(), whole.cut_rows(0, latent));
  for (int i = 0; i < std::ssize(places); ++i) {
    key_down.parts[1 + places[i]] = whole.cut_rows(latent + i, 1);
    if (!bias.empty()) {
      key_down.bias[latent + places[i]] = bias[latent + i];
    }
  }
  return key_down;
}

matrix_source absorbed_keys(const stored_tensor& key_up, int head, const model_spec& spec) {
  const stored_tensor own =
      key_up.cut_rows(first_row_of(head, spec.latent), spec.latent.fixed_size);
  return {.parts = {cornered_matrix::make(own, rotating_places(spec))}, .transposed = true};
}

matrix_source absorbed_values(const stored_tensor& key_up, int head, const model_spec& spec) {
  const stored_tensor own = key_up.cut_rows(
      first_row_of(head, spec.latent) + spec.latent.fixed_size, spec.latent.value_size);
  return {.parts = {cornered_matrix::make(own, {})}};
}

}  // namespace troupe
