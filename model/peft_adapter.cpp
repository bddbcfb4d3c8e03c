#include "model/peft_adapter.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <set>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "base/matrix_source.hpp"
#include "model/adapter_settings.hpp"
#include "model/hub/content_hash.hpp"
#include "model/safetensors.hpp"

namespace troupe {
namespace {

/// A module that an adapter may change, and its place in the forward pass.
struct target {
  std::string module;
  low_rank_update update;
};

constexpr std::string_view peft_prefix = "base_model.model.";

/// `half` is A for the one that shrinks, and B for the one that expands.
std::string tensor_name(std::string_view module, char half) {
  return fmt::format("{}{}.lora_{}.weight", peft_prefix, module, half);
}

/// An adapter names modules as the version of transformers did that trained it.
std::string prefix_in(const safetensors_file& file, const weight_names& names) {
  for (const name_layout& layout : names.other_layouts) {
    const std::string start = std::string(peft_prefix) + layout.prefix;
    if (std::ranges::any_of(file.entries(),
                            [&](const auto& entry) { return entry.first.starts_with(start); })) {
      return layout.prefix;
    }
  }
  // An embedding model is mostly tuned bare.
  const std::string bare = std::string(peft_prefix) + names.layer;
  const auto is_bare = [&](const auto& entry) { return entry.first.starts_with(bare); };
  return std::ranges::any_of(file.entries(), is_bare) ? "" : names.prefix;
}

std::vector<target> targets_of(const model_spec& spec, const std::string& prefix) {
  const weight_names& names = spec.names;
  std::vector<target> targets;
  for (int layer = 0; layer < spec.layers; ++layer) {
    const auto add = [&](adapted_matrix matrix, const projection_names& parts,
                         std::vector<int> rows, int inputs) {
      if (parts.modules.size() == 1) {
        rows = {std::accumulate(rows.begin(), rows.end(), 0)};
      }
      int first = 0;
      for (std::size_t part = 0; part < rows.size(); first += rows[part++]) {
        targets.push_back(
            {fmt::format("{}{}{}.{}", prefix, names.layer, layer, parts.modules.at(part)),
             {layer, matrix, first, rows[part], inputs}});
      }
    };
    const int hidden = spec.hidden_size;
    const int inner = spec.feed_forward_size;
    if (!spec.is_latent()) {
      add(adapted_matrix::qkv, names.qkv, spec.qkv_rows(), hidden);
      add(adapted_matrix::attention_output, names.attention_output, {hidden}, spec.query_size());
    }
    if (!spec.has_experts(layer)) {
      add(adapted_matrix::up, names.up, std::vector<int>(spec.gated ? 2 : 1, inner), hidden);
      add(adapted_matrix::down, names.down, {hidden}, inner);
    }
  }
  return targets;
}

std::string_view why_unknown(std::string_view name, const model_spec& spec) {
  const auto mentions = [&](const std::string& part) {
    return !part.empty() && name.find('.' + part + '.') != std::string_view::npos;
  };
  const weight_names& names = spec.names;
  if (mentions(names.token_embedding) || mentions(names.position_embedding) ||
      mentions(names.output)) {
    return "changes an embedding or the output matrix, which is not supported";
  }
  if (spec.is_latent()) {
    return "is no LoRA matrix of this model's dense layers; latent attention, experts, shared "
           "experts and routers cannot be adapted";
  }
  return spec.has_experts() ? "is no LoRA matrix of this model's attention or dense layers; "
                              "experts, shared experts and routers cannot be adapted"
                            : "is no LoRA matrix of one of this model's projections";
}

void refuse_unknown_tensors(const safetensors_file& file, const std::vector<target>& targets,
                            const model_spec& spec) {
  std::set<std::string> known;
  for (const target& each : targets) {
    known.insert({tensor_name(each.module, 'A'), tensor_name(each.module, 'B')});
  }
  for (const auto& [name, entry] : file.entries()) {
    if (!known.contains(name)) {
      throw error(fmt::format("the tensor {} {}", in_quotes(name), why_unknown(name, spec)));
    }
  }
}

stored_tensor find_half(const safetensors_file& file, const std::string& name,
                        const std::vector<std::int64_t>& shape) {
  if (!file.entries().contains(name)) {
    throw error(
        fmt::format("the tensor {} is missing, though the other of its pair is there", name));
  }
  stored_tensor found = file.tensor(name);
  if (found.shape != shape) {
    throw error(fmt::format("the tensor {} has the shape [{}], but this model and {} call for [{}]",
                            name, fmt::join(found.shape, ", "), adapter_config_name,
                            fmt::join(shape, ", ")));
  }
  return found;
}

/// A device may hold it in f16.
std::vector<float> read_finite(const stored_tensor& tensor, const std::string& name) {
  constexpr float largest_f16 = 65504;
  std::vector<float> values = read_floats(tensor);
  if (!std::ranges::all_of(values, [](float value) { return std::abs(value) <= largest_f16; })) {
    throw error(fmt::format("the tensor {} holds a number that is not finite in float16", name));
  }
  return values;
}

}  // namespace

peft_adapter::peft_adapter(const adapter_files& files, const model_spec& spec, int max_rank) {
  const safetensors_file file(files.weights);
  std::vector<target> targets = targets_of(spec, prefix_in(file, spec.names));
  std::erase_if(targets, [&](const target& each) {
    return !file.entries().contains(tensor_name(each.module, 'A')) &&
           !file.entries().contains(tensor_name(each.module, 'B'));
  });
  std::vector<std::string> modules(targets.size());
  std::ranges::transform(targets, modules.begin(), &target::module);
  // First, since a variant's setting tells more than its tensors do.
  const std::vector<module_settings> settings = read_adapter_settings(files.config, modules);
  refuse_unknown_tensors(file, targets, spec);
  if (targets.empty()) {
    throw error(fmt::format("{} holds no tensors", adapter_weights_name));
  }
  for (std::size_t index = 0; index < targets.size(); ++index) {
    const std::string& module = targets[index].module;
    low_rank_update& update = targets[index].update;
    update.rank = settings[index].rank;
    update.scale = settings[index].scale;
    if (update.rank > max_rank) {
      throw error(fmt::format("{} has the rank {}, but --max-lora-rank is {}", module, update.rank,
                              max_rank));
    }
    updates_.push_back({module, update,
                        find_half(file, tensor_name(module, 'A'), {update.rank, update.inputs}),
                        find_half(file, tensor_name(module, 'B'), {update.outputs, update.rank})});
  }
}

std::size_t peft_adapter::size_bytes() const {
  std::size_t total = 0;
  for (const stored_update& each : updates_) {
    total += sizeof(float) * each.update.rank * (each.update.inputs + each.update.outputs);
  }
  return total;
}

adapter_weights peft_adapter::read() const {
  adapter_weights weights;
  for (const stored_update& each : updates_) {
    low_rank_update& update = weights.updates.emplace_back(each.update);
    update.shrink = read_finite(each.shrink, tensor_name(each.module, 'A'));
    update.expand = read_finite(each.expand, tensor_name(each.module, 'B'));
  }
  return weights;
}

std::string digest_of(const adapter_weights& weights) {
  std::string sizes;
  std::vector<std::span<const std::byte>> parts(1);
  for (const low_rank_update& update : weights.updates) {
    sizes += fmt::format("{} {} {} {} {} {} {};", update.layer, static_cast<int>(update.matrix),
                         update.first_output, update.outputs, update.inputs, update.rank,
                         std::bit_cast<std::uint32_t>(update.scale));
    parts.push_back(std::as_bytes(std::span(update.shrink)));
    parts.push_back(std::as_bytes(std::span(update.expand)));
  }
  sizes += '.';
  parts.front() = std::as_bytes(std::span(sizes));
  return sha256_of(parts);
}

}  // namespace troupe
