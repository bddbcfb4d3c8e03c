#include "model/pooling.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/excerpt.hpp"
#include "model/checkpoint.hpp"
#include "model/hub/names.hpp"
#include "model/sentence_modules.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

std::string architecture_of(const config& model) {
  const std::vector<std::string> names = model.texts("architectures");
  return names.empty() ? "" : names.front();
}

/// Gives `generate`, `embed` or `classify`.
model_task resolve_task(const model_spec& spec, const config& model, model_task asked) {
  const std::string architecture = architecture_of(model);
  if (asked == model_task::generate && spec.encoder) {
    throw model.fault("model_type",
                      "names an encoder, which cannot generate; leave out --runner and --task");
  }
  if (asked == model_task::classify && !is_classifier(model)) {
    throw model.fault("architectures", "names no classifier for --convert or --task to score with");
  }
  if (asked != model_task::automatic && asked != model_task::pool) {
    return asked;
  }
  if (asked == model_task::automatic && !spec.encoder) {
    return model_task::generate;
  }
  if (is_classifier(model)) {
    return model_task::classify;
  }
  constexpr auto other_heads = std::to_array<std::string_view>(
      {"ForTokenClassification", "ForQuestionAnswering", "ForMultipleChoice"});
  if (spec.encoder && std::ranges::any_of(other_heads, [&](std::string_view head) {
        return architecture.ends_with(head);
      })) {
    throw model.fault("architectures",
                      fmt::format("names {}, whose head is not supported; --convert embed serves "
                                  "the model without it",
                                  in_quotes(architecture)));
  }
  return model_task::embed;
}

/// sentence-transformers has kept the function's name in three places.
bool read_sigmoid(const config& model, const std::optional<fs::path>& folder) {
  std::string name = model.text("sbert_ce_default_activation_function", "torch.nn.Sigmoid");
  name = model.section("sentence_transformers").text("activation_fn", name);
  if (folder) {
    name = config::read_if_present(*folder / sentence_settings_name).text("activation_fn", name);
  }
  if (!name.ends_with(".Sigmoid") && !name.ends_with(".Identity")) {
    throw model.fault(
        "the scores' activation",
        fmt::format("is {}, but only Sigmoid and Identity are supported", in_quotes(name)));
  }
  return name.ends_with(".Sigmoid");
}

void add_classifier(const model_spec& spec, const config& model,
                    const std::optional<fs::path>& folder, pooling_spec& into) {
  const auto named = static_cast<int>(model.section("id2label").keys().size());
  if (const int labels = named > 0 ? named : model.size("num_labels", 2); labels != 1) {
    throw model.fault("id2label", fmt::format("has {} labels, but a score needs a classifier with "
                                              "one; --convert embed serves the model without it",
                                              labels));
  }
  into.head =
      spec.encoder ? spec.encoder->classifier : std::vector<head_layer>{{"score", 1, false}};
  into.rules.scores_pairs = true;
  into.rules.has_sigmoid = read_sigmoid(model, folder);
}

void apply_flags(const pooling_options& options, pooling_spec& pooling) {
  pooling_rules& rules = pooling.rules;
  if (options.kind) {
    rules.kind = *options.kind;
    pooling.origin = "--pooler-config";
  }
  rules.normalizes = options.activates.value_or(rules.normalizes);
  rules.has_sigmoid = rules.has_sigmoid && options.activates.value_or(true);
  if (options.dimensions > rules.width) {
    throw error(fmt::format("--pooler-config has {} dimensions, but the model's vectors have {}",
                            *options.dimensions, rules.width));
  }
  rules.dimensions =
      options.dimensions.value_or(std::min(rules.dimensions.value_or(rules.width), rules.width));
}

matrix_source head_matrix(const tensor_store& files, const head_layer& layer, int inputs,
                          number_type type) {
  matrix_source source{
      .parts = {shaped_tensor(files, layer.module + ".weight", {layer.outputs, inputs})},
      .type = type};
  if (layer.has_bias) {
    source.bias = read_floats(shaped_tensor(files, layer.module + ".bias", {layer.outputs}));
  }
  return source;
}

}  // namespace

bool is_classifier(const config& model) {
  return architecture_of(model).ends_with("ForSequenceClassification");
}

void choose_pooling(model_spec& spec, const config& model, const std::optional<fs::path>& folder,
                    const pooling_options& options) {
  const model_task task = resolve_task(spec, model, options.task);
  if (task == model_task::generate) {
    if (options.has_settings()) {
      throw error("--pooler-config is for a model that pools; add --runner pooling");
    }
    return;
  }
  const bool has_modules = folder && is_file(*folder / module_list_name);
  if (!spec.encoder && !model.flag("is_causal", true)) {
    throw model.fault("is_causal", "is false, which is not supported in a decoder");
  }
  // The code of embedders such as gte-Qwen2 attends both ways, and their configs do not say so.
  if (has_modules && model.section("auto_map").has("AutoModel")) {
    throw model.fault("auto_map", "names code of the model's own, which is not supported");
  }
  pooling_spec pooling{.rules = {.kind = spec.encoder ? pooling_kind::first : pooling_kind::last,
                                 .sees_ahead = spec.encoder.has_value(),
                                 .token_types = spec.encoder ? spec.encoder->token_types : 0},
                       .origin = "the default; --pooler-config chooses another"};
  if (task == model_task::classify) {
    add_classifier(spec, model, folder, pooling);
  }
  if (has_modules) {
    read_sentence_modules(*folder, pooling);
  }
  pooling.rules.width = pooling.head.empty() ? spec.hidden_size : pooling.head.back().outputs;
  apply_flags(options, pooling);
  spec.pooling = std::move(pooling);
  // There are no logits, so no matrix of their own is read, and no norm holds their scale.
  spec.tied_output = true;
  spec.logit_scale = 1;
}

std::vector<matrix_source> find_head(const model_spec& spec, const tensor_store& files,
                                     const std::optional<fs::path>& folder, number_type type) {
  std::vector<matrix_source> head;
  int inputs = spec.hidden_size;
  for (const head_layer& layer : spec.pooling->head) {
    head.push_back(layer.folder.empty()
                       ? head_matrix(files, layer, inputs, type)
                       : head_matrix(checkpoint(*folder / layer.folder), layer, inputs, type));
    inputs = layer.outputs;
  }
  return head;
}

std::string describe_pooling(const pooling_spec& pooling) {
  const pooling_rules& rules = pooling.rules;
  if (rules.scores_pairs) {
    return fmt::format("the model scores pairs, {} a sigmoid",
                       rules.has_sigmoid ? "with" : "without");
  }
  constexpr std::array kinds = {"CLS", "LAST", "MEAN", "MAX"};
  return fmt::format("the model gives {}vectors of {} numbers, by {} pooling ({})",
                     rules.normalizes ? "normalized " : "", rules.dimensions.value_or(rules.width),
                     kinds.at(static_cast<std::size_t>(rules.kind)), pooling.origin);
}

}  // namespace troupe
