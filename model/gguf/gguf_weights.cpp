#include "model/gguf/gguf_weights.hpp"

#include <fmt/core.h>

#include <set>
#include <utility>

#include "base/excerpt.hpp"
#include "model/gguf/architectures.hpp"
#include "model/weight_sources.hpp"

namespace troupe {
namespace {

using name_set = std::set<std::string, std::less<>>;

class gguf_tensors final : public tensor_store {
public:
  /// `asked`, unless null, collects the names of the tensors that are asked for.
  explicit gguf_tensors(std::shared_ptr<const gguf_file> file, name_set* asked = nullptr)
      : file_(std::move(file)),
        paired_head_size_(has_paired_heads(*file_) ? read_gguf_config(*file_).size("head_dim") : 0),
        asked_(asked) {}

  bool contains(std::string_view name) const override { return file_->contains(name); }

  stored_tensor tensor(std::string_view name) const override {
    if (asked_ != nullptr) {
      asked_->emplace(name);
    }
    const std::string_view module = name.substr(0, name.rfind('.'));
    if (paired_head_size_ > 0 && module.ends_with(".attn_qkv")) {
      throw file_->fault(
          "has queries, keys and values in one tensor, which is not supported in "
          "this architecture; convert it without fusing them");
    }
    const bool rotates = module.ends_with(".attn_q") || module.ends_with(".attn_k");
    stored_tensor found = file_->tensor(name, rotates ? paired_head_size_ : 0);
    // GGUF's tools drop the axis of a single row.
    if (module.ends_with(".ffn_gate_inp_shexp") && found.shape.size() == 1) {
      found.shape = {1, found.shape.front()};
    }
    return found;
  }

private:
  std::shared_ptr<const gguf_file> file_;
  int paired_head_size_;
  name_set* asked_;
};

/// Where GGUF allows several forms, the first layer shows which the file has.
class gguf_namer {
public:
  explicit gguf_namer(const gguf_file& file) : file_(file) {}

  void rename(weight_names& names) const {
    names.prefix = "";
    names.other_layouts.clear();
    names.transposed = false;
    names.token_embedding = "token_embd";
    names.output = "output";
    names.layer = "blk.";
    rename(names.position_embedding, "position_embd");
    rename(names.final_norm, "output_norm");
    rename(names.attention_norm, "attn_norm");
    rename(names.query_norm, "attn_q_norm");
    rename(names.key_norm, "attn_k_norm");
    rename(names.attention_output_norm, "post_attention_norm");
    // gpt-oss has kept the name that transformers gives this one.
    const bool is_named_by_place = names.attention_output_norm.empty() && !has("ffn_norm.weight");
    rename(names.feed_forward_norm, is_named_by_place ? "post_attention_norm" : "ffn_norm");
    rename(names.sinks, "attn_sinks.weight");
    rename(names.down_norm, "post_ffw_norm");
    rename(names.qkv, {"attn_q", "attn_k", "attn_v"}, "attn_qkv");
    rename(names.attention_output, {"attn_output"});
    rename(names.up, {"ffn_gate", "ffn_up"}, "ffn_up");
    rename(names.down, {"ffn_down"});
    rename(names.experts);
  }

private:
  void rename(expert_names& names) const {
    names.expert = "";
    names.interleaved = false;
    rename(names.router, "ffn_gate_inp");
    rename(names.up, {"ffn_gate_exps", "ffn_up_exps"}, "ffn_gate_up_exps");
    rename(names.down, {"ffn_down_exps"});
    rename(names.shared_up, {"ffn_gate_shexp", "ffn_up_shexp"});
    rename(names.shared_down, {"ffn_down_shexp"});
    rename(names.shared_gate, "ffn_gate_inp_shexp");
  }

  static void rename(std::string& name, const char* stored) {
    if (!name.empty()) {
      name = stored;
    }
  }

  void rename(projection_names& names, std::vector<std::string> apart,
              const std::string& fused = "") const {
    const bool is_fused = !has(apart.front() + ".weight") && has(fused + ".weight");
    names.modules = is_fused ? std::vector{fused} : std::move(apart);
    // No key tells of biases.
    names.has_bias |= has(names.modules.front() + ".bias");
  }

  bool has(const std::string& name) const { return file_.contains("blk.0." + name); }

  const gguf_file& file_;
};

/// A tensor that the forward pass would leave out belongs to mathematics that it lacks.
void refuse_unused_tensors(const model_spec& stored, const std::shared_ptr<const gguf_file>& file) {
  name_set used;
  const config scaling = read_gguf_config(*file).section("rope_scaling");
  if (scaling.has("divisors")) {
    used = {"rope_freqs.weight"};
  } else if (scaling.has("long_factor")) {
    used = {"rope_factors_long.weight", "rope_factors_short.weight"};
  }
  find_weights(gguf_tensors(file, &used), stored, number_type::f32);
  for (const auto& [name, tensor] : file->tensors()) {
    if (!used.contains(name)) {
      throw file->fault(fmt::format("has the tensor {}, which is not supported in its architecture",
                                    in_quotes(name)));
    }
  }
}

}  // namespace

std::unique_ptr<tensor_store> open_gguf_tensors(std::shared_ptr<const gguf_file> file) {
  return std::make_unique<gguf_tensors>(std::move(file));
}

model_spec as_stored_in_gguf(model_spec spec, const std::shared_ptr<const gguf_file>& file) {
  gguf_namer(*file).rename(spec.names);
  spec.norms_add_one = false;  // The converter has added it.
  refuse_unused_tensors(spec, file);
  return spec;
}

}  // namespace troupe
