#include "model/head_common.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace troupe {

bool names_architecture(const config& model, std::string_view part) {
  return std::ranges::any_of(model.texts("architectures"), [&](const std::string& name) {
    return name.find(part) != std::string::npos;
  });
}

void require_same(const config& model, std::string_view key, int own, int targets) {
  if (own != targets) {
    throw model.fault(key, fmt::format("is {}, but the target's is {}; the head was made for "
                                       "another model",
                                       own, targets));
  }
}

model_spec as_head(model_spec spec, const model_spec& target, draft_head_spec head) {
  head.target_hidden_size = target.hidden_size;
  head.target_tokens = target.embedding_rows;
  spec.draft_head = std::move(head);
  spec.layers = 1;
  spec.windows.resize(1);
  spec.rope_of_layer.resize(1);
  // A head's config often has the length that it was trained on, and a poor guess does no harm.
  spec.max_positions = target.max_positions;
  spec.tied_output = false;
  spec.rounds_embedding_scale = false;
  spec.names.prefix = spec.names.token_embedding = spec.names.output = "";
  spec.names.other_layouts.clear();
  return spec;
}

}  // namespace troupe
