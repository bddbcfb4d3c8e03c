#include "model/wrapper_families.hpp"

#include <fmt/core.h>

#include "model/dense_families.hpp"
#include "model/gemma_families.hpp"

namespace troupe {
namespace {

/// Where a wrapper keeps its text model.
struct wrapped_text {
  const char* model_type;
  model_spec (*read)(const config&);
  std::vector<name_layout> layouts;  ///< The published one first.
};

/// That of LLaVA's descendants, and that of their modules in today's transformers.
std::vector<name_layout> llava_layouts() {
  return {{"language_model.model.", "language_model.lm_head"},
          {"model.language_model.", "lm_head"}};
}

model_spec unwrap(const config& model, const wrapped_text& wrapped) {
  if (!model.has("text_config")) {
    throw model.fault("text_config", "is missing");
  }
  const config text = model.section("text_config");
  if (const std::string type = text.text("model_type", wrapped.model_type);
      type != wrapped.model_type) {
    throw text.fault("model_type", fmt::format("is '{}', but only {} is supported here", type,
                                               wrapped.model_type));
  }
  model_spec spec = wrapped.read(text);
  spec.tied_output = spec.tied_output && model.flag("tie_word_embeddings", true);
  spec.names.prefix = wrapped.layouts.front().prefix;
  spec.names.output = wrapped.layouts.front().output;
  spec.names.other_layouts.assign(wrapped.layouts.begin() + 1, wrapped.layouts.end());
  return spec;
}

}  // namespace

model_spec gemma3(const config& model) {
  return unwrap(model, {"gemma3_text", gemma3_text, llava_layouts()});
}

model_spec mistral3(const config& model) {
  return unwrap(model, {"mistral", mistral, llava_layouts()});
}

model_spec idefics3(const config& model) {
  model_spec spec = unwrap(model, {"llama", wrapped_llama, {{"model.text_model.", "lm_head"}}});
  spec.tied_output = model.flag("tie_word_embeddings", false);
  return spec;
}

/// The published checkpoints have the text model's settings at the top.
model_spec qwen2_5_vl(const config& model) {
  const config text = model.has("text_config") ? model.section("text_config") : model;
  model_spec spec = qwen2_5_vl_text(text);
  spec.tied_output = spec.tied_output || model.flag("tie_word_embeddings", false);
  spec.names.other_layouts = {{"model.language_model.", "lm_head"}};
  return spec;
}

}  // namespace troupe
