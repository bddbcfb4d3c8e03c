#include "cli/draft_plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "cli/weight_choice.hpp"
#include "model/draft_heads.hpp"
#include "model/families.hpp"
#include "model/quantized/weight_formats.hpp"

namespace troupe {
namespace {

/// A small model reads a prompt fast enough in such chunks, and its tensors stay small.
constexpr int small_step_rows = 256;

draft_method method_of(const config& model) {
  if (is_eagle3_head(model)) {
    return draft_method::eagle3;
  }
  return has_prediction_layer(model) ? draft_method::mtp : draft_method::draft_model;
}

void check_vocabulary(const tokenizer& own, const tokenizer& targets) {
  const auto shown = [](std::string_view text) {
    return text.empty() ? std::string("missing") : in_quotes(text);
  };
  for (token_id token = 0; token < std::max(own.size(), targets.size()); ++token) {
    const std::string_view ours = own.token_bytes(token);
    if (const std::string_view theirs = targets.token_bytes(token); ours != theirs) {
      throw error(
          fmt::format("its vocabulary is not the target's: token {} is {} there, and {} in the "
                      "target; choose a model with the same tokenizer",
                      token, shown(ours), shown(theirs)));
    }
  }
}

model_spec read_small_model(const model_files& files, const draft_target& target) {
  const config model = files.read_config();
  if (is_eagle3_head(model)) {
    throw error("it is a head; give the method eagle3");
  }
  model_spec spec = read_model_spec(model);
  if (spec.encoder) {
    throw error("it is an encoder, which generates no tokens");
  }
  if (!files.has_tokenizer()) {
    throw error("it has no tokenizer, so its vocabulary cannot be compared with the target's");
  }
  check_vocabulary(files.read_tokenizer(), *target.await_tokenizer());
  return spec;
}

void read_head(const model_files& files, const model_spec& target, draft_plan& into) {
  const auto folder = files.folder();
  if (!folder) {
    throw error("a head is read only from safetensors, and this is GGUF");
  }
  const auto tensors = files.open_tensors();
  if (into.method == draft_method::mtp) {
    into.spec = read_prediction_layer(files.read_config(), *tensors, target);
  } else {
    into.spec = read_eagle3_head(files.read_config(), *tensors, target);
    into.target_tokens = read_target_tokens(*folder, into.spec);
  }
}

weight_flags flags_for(const serve_options& options, const draft_plan& plan,
                       const draft_target& target, bool is_accelerator) {
  const speculation_options& wanted = options.speculation;
  weight_flags flags{wanted.quantization, options.capacity.dtype};
  if (!wanted.has_model() && wanted.quantization.empty()) {
    flags.quantization = options.quantization;
  }
  // Its products take one type, and that of the logits may be the target's.
  if (plan.spec.draft_head && is_accelerator) {
    flags.dtype = target.weights.type();
  }
  return flags;
}

/// A rank that has only a share of them cannot lend them.
void copy_target_tables(const draft_target& target, weight_sources& into) {
  weight_sources tables;
  tables.token_embedding = target.weights.token_embedding;
  tables.output = target.weights.output;
  tables.to_quantize = target.weights.to_quantize;
  tables = quantize_share(std::move(tables));
  if (into.token_embedding.parts.empty()) {
    into.token_embedding = tables.token_embedding;
  }
  if (into.output.parts.empty()) {
    into.output = target.spec.tied_output ? tables.token_embedding : tables.output;
  }
}

decoder_shape shape_beside(const step_limits& target, capacity_options options,
                           const draft_plan& plan, device_room device) {
  options.max_model_len = std::min(target.length, plan.spec.max_positions);
  options.max_num_seqs = target.slots;
  options.max_num_batched_tokens =
      plan.spec.draft_head ? target.rows : std::max(small_step_rows, target.slots);
  options.adapters = {};
  options.draft_tokens = 0;
  decoder_shape shape =
      plan_shape(options, plan.spec, rank_share(plan.spec), plan.weights.type(), device);
  // Its KV lies under the target's block numbers, so it gives none back behind a window.
  shape.limits.groups = {};
  return shape;
}

draft_plan read_draft(const serve_options& options, const draft_target& target, bool is_accelerator,
                      std::string place) {
  const speculation_options& wanted = options.speculation;
  if (wanted.has_model() && place.empty()) {
    place = past_links(locate_model(wanted.model, [](const auto&) {}));
  }
  const auto own_files = place.empty() ? nullptr : open_model_files(place);
  const model_files& files = own_files ? *own_files : target.files;
  draft_plan plan{.method = wanted.method ? *wanted.method : method_of(files.read_config()),
                  .place = std::move(place)};
  if (plan.method == draft_method::draft_model) {
    plan.spec = read_small_model(files, target);
  } else {
    read_head(files, target.spec, plan);
  }
  plan.weights = quantize_share(choose_weights(flags_for(options, plan, target, is_accelerator),
                                               files, plan.spec, is_accelerator));
  if (plan.spec.draft_head && options.parallel.tensor_ranks > 1) {
    copy_target_tables(target, plan.weights);
  }
  return plan;
}

}  // namespace

draft_load draft_plan::load() const {
  return {weights.size_bytes() + step_tensors::size_bytes(spec, rank_share(spec), shape),
          shape.limits.kv.block_bytes()};
}

std::optional<draft_plan> plan_draft(const serve_options& options, const draft_target& target,
                                     device_room device, const std::string& known_place) {
  const speculation_options& wanted = options.speculation;
  if (!wanted.has_model() && wanted.method != draft_method::mtp) {
    return std::nullopt;
  }
  const decoder_shape targets = plan_shape(options.capacity, target.spec, rank_share(target.spec),
                                           target.weights.type(), device);
  try {
    draft_plan plan = read_draft(options, target, device.is_accelerator, known_place);
    plan.shape = shape_beside(targets.limits, options.capacity, plan, device);
    return plan;
  } catch (const error& cause) {
    throw error(
        cause.info().kind,
        fmt::format("--speculative-config cannot draft with {}: {}",
                    wanted.has_model() ? wanted.model.name : options.model.name, cause.what()));
  }
}

}  // namespace troupe
