#include "model/vision/vision_families.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/kv_shape.hpp"
#include "model/llama_like.hpp"

namespace troupe {
namespace {

/// Keeps a piece's patches, and a patch's numbers, within an int.
constexpr int max_piece_pixels = 1 << 25;
constexpr int max_small_size = 64;

int small_size(const config& settings, std::string_view key, int fallback) {
  const int size = settings.size(key, fallback);
  if (size > max_small_size) {
    throw settings.fault(key, fmt::format("passes the limit of {}", max_small_size));
  }
  return size;
}

void require(const config& settings, std::string_view key, int wanted) {
  if (settings.integer(key, wanted) != wanted) {
    throw settings.fault(key, fmt::format("must be {} for this model", wanted));
  }
}

void set_heads(model_spec& tower, const config& vision, std::string_view key) {
  tower.heads = tower.kv_heads = vision.size(key, 16);
  tower.head_size = tower.hidden_size / tower.heads;
  if (tower.hidden_size % tower.heads != 0 || tower.head_size > max_head_size) {
    throw vision.fault(
        key, fmt::format("must divide the hidden size into heads of at most {}", max_head_size));
  }
  tower.attention_scale = inverse_root(tower.head_size);
  tower.windows.resize(tower.layers);
  tower.tied_output = true;  // It has none.
}

tiling read_square_tiles(const processor_settings& processor, int side, int token_side) {
  processor.allow_overrides({"size", "do_resize", "do_image_splitting"});
  const auto flag = [&](const char* key) { return processor.with(key).flag(key, true); };
  require(processor.with("max_image_size").section("max_image_size"), "longest_edge", side);
  const config size = processor.with("size").section("size");
  if (size.has("height") || size.has("width")) {
    throw size.fault("height and width", "are not supported; give longest_edge");
  }
  tiling read =
      processor.read_tiling(token_side, {resize_filter::lanczos, {0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}});
  read.rule = square_tiles{side, flag("do_resize") ? size.size("longest_edge", 4 * 364) : 0,
                           flag("do_image_splitting")};
  return read;
}

vision_spec siglip_tiles(const config& model, const processor_settings& processor,
                         const tensor_store& /*files*/) {
  const config vision = model.section("vision_config");
  require(vision, "num_channels", color_channels);
  vision_spec spec{.patch_side = small_size(vision, "patch_size", 32),
                   .merged_side = small_size(model, "scale_factor", 2),
                   .patch_module = "model.vision_model.embeddings.patch_embedding",
                   .patch_has_bias = true,
                   .connector = {{.module = "model.connector.modality_projection.proj",
                                  .outputs = model.section("text_config").size("hidden_size")}},
                   .image_token = model.integer("image_token_id", 128257)};
  const int side = vision.size("image_size", 224);
  const int token_side = spec.patch_side * spec.merged_side;
  // The 2.2B models have 27 patches of 14 in 384 pixels, and never see the last 6.
  if (side < token_side || side % token_side >= spec.patch_side || side > max_piece_pixels / side) {
    throw vision.fault("image_size",
                       fmt::format("must hold a multiple of {} patches, and make at most {} pixels",
                                   spec.merged_side, max_piece_pixels));
  }
  spec.pieces = read_square_tiles(processor, side, token_side);

  model_spec& tower = spec.tower;
  tower.layers = read_layers(vision, "num_hidden_layers", 12);
  tower.hidden_size = vision.size("hidden_size", 1152);
  tower.feed_forward_size = vision.size("intermediate_size", 3072);
  tower.embedding_rows = (side / spec.patch_side) * (side / spec.patch_side);
  tower.norm = norm_kind::layer;
  tower.norm_epsilon = static_cast<float>(vision.positive("layer_norm_eps", 1e-6));
  tower.feed_forward_activation = read_activation(vision, "hidden_act", "gelu_pytorch_tanh");
  set_heads(tower, vision, "num_attention_heads");
  tower.names = {.prefix = "model.vision_model.",
                 .token_embedding = "embeddings.position_embedding",
                 .final_norm = "post_layernorm",
                 .layer = "encoder.layers.",
                 .attention_norm = "layer_norm1",
                 .qkv = {{"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}, true},
                 .attention_output = {{"self_attn.out_proj"}, true},
                 .feed_forward_norm = "layer_norm2",
                 .up = {{"mlp.fc1"}, true},
                 .down = {{"mlp.fc2"}, true}};
  return spec;
}

tiling read_whole_image(const processor_settings& processor, const vision_spec& spec) {
  processor.allow_overrides({"min_pixels", "max_pixels"});
  const config& own = processor.with("patch_size");
  require(own, "patch_size", spec.patch_side);
  require(own, "merge_size", spec.merged_side);
  require(own, "temporal_patch_size", spec.frames);
  if (!own.flag("do_resize", true)) {
    throw own.fault("do_resize", "must be true");
  }
  const auto pixels = [&](const char* key, const char* edge, int usual) {
    const config& settings = processor.with(key);
    const int count = settings.integer(key, own.section("size").integer(edge, usual));
    if (count < 1 || count > max_piece_pixels) {
      throw settings.fault(key, fmt::format("must be from 1 to {}", max_piece_pixels));
    }
    return count;
  };
  const int most = pixels("max_pixels", "longest_edge", 28 * 28 * 1280);
  tiling read = processor.read_tiling(spec.patch_side * spec.merged_side,
                                      {resize_filter::bicubic,
                                       {0.48145466, 0.4578275, 0.40821073},
                                       {0.26862954, 0.26130258, 0.27577711}});
  read.rule = whole_image{std::min(most, pixels("min_pixels", "shortest_edge", 56 * 56)), most};
  return read;
}

/// Half of a head's pairs turn with a patch's row, and half with its column.
rope_spec rope_by_row_and_column(const config& vision, int head_size) {
  if (head_size % kv_granularity != 0) {
    throw vision.fault("the head size", fmt::format("must be a multiple of {}", kv_granularity));
  }
  const auto theta =
      static_cast<float>(vision.section("rope_parameters").scalar("rope_theta", 1e4));
  const int pairs = head_size / 4;
  rope_spec rope{.axes = {0, pairs}};
  for (int pair = 0; pair < 2 * pairs; ++pair) {
    const float share = static_cast<float>(pair % pairs) / static_cast<float>(pairs);
    rope.frequencies.push_back(1 / std::pow(theta, share));
  }
  return rope;
}

vision_spec qwen_windows(const config& model, const processor_settings& processor,
                         const tensor_store& files) {
  const config vision = model.section("vision_config");
  require(vision, "in_channels", color_channels);
  const std::string prefix =
      files.contains("visual.merger.ln_q.weight") ? "visual." : "model.visual.";
  vision_spec spec{.patch_side = small_size(vision, "patch_size", 14),
                   .frames = small_size(vision, "temporal_patch_size", 2),
                   .merged_side = small_size(vision, "spatial_merge_size", 2),
                   .patch_module = prefix + "patch_embed.proj",
                   .image_token = model.integer("image_token_id", 151655)};
  spec.pieces = read_whole_image(processor, spec);
  spec.window_side = vision.size("window_size", 112) / spec.pieces.token_side;
  if (spec.window_side < 2) {
    throw vision.fault("window_size", "must span at least two tokens");
  }

  model_spec& tower = spec.tower;
  tower.layers = read_layers(vision, "depth", 32);
  tower.hidden_size = vision.size("hidden_size", 3584);
  tower.feed_forward_size = vision.size("intermediate_size", 3420);
  tower.norm_epsilon = 1e-6F;
  tower.feed_forward_activation = read_activation(vision, "hidden_act", "silu");
  tower.gated = true;
  set_heads(tower, vision, "num_heads");
  tower.ropes = {rope_by_row_and_column(vision, tower.head_size)};
  const std::vector<int> full = vision.has("fullatt_block_indexes")
                                    ? vision.integers("fullatt_block_indexes")
                                    : std::vector{7, 15, 23, 31};
  for (int layer = 0; layer < tower.layers; ++layer) {
    tower.windows[layer] = std::ranges::count(full, layer) > 0 ? 0 : spec.window_side;
  }
  tower.names = {.prefix = prefix,
                 .final_norm = "merger.ln_q",
                 .layer = "blocks.",
                 .attention_norm = "norm1",
                 .qkv = {{"attn.qkv"}, true},
                 .attention_output = {{"attn.proj"}, true},
                 .feed_forward_norm = "norm2",
                 .up = {{"mlp.gate_proj", "mlp.up_proj"}, true},
                 .down = {{"mlp.down_proj"}, true}};
  spec.connector = {
      {prefix + "merger.mlp.0", true, tower.hidden_size * spec.token_patches(), activation::gelu},
      {prefix + "merger.mlp.2", true, vision.size("out_hidden_size", 3584)}};
  return spec;
}

using vision_family = vision_spec (*)(const config&, const processor_settings&,
                                      const tensor_store&);

vision_family family_of(const config& model) {
  const std::string type = model.text("model_type");
  if (type == "idefics3" || type == "smolvlm") {
    return siglip_tiles;
  }
  return type == "qwen2_5_vl" ? qwen_windows : nullptr;
}

}  // namespace

bool has_vision(const config& model) {
  return family_of(model) != nullptr;
}

vision_spec read_vision_spec(const config& model, const processor_settings& processor,
                             const tensor_store& files) {
  return family_of(model)(model, processor, files);
}

}  // namespace troupe
