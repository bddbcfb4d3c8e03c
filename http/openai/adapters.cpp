#include "http/openai/adapters.hpp"

#include <fmt/core.h>

#include "actors/generation_service.hpp"
#include "base/excerpt.hpp"
#include "http/field.hpp"

namespace troupe {

std::string answer_load_adapter(std::string_view body, const model_set& models) {
  constexpr std::size_t max_path_bytes = 4096;
  const json_document document(body);
  const field& root = document.root();
  const adapter_request request{.name = root["lora_name"].text(),
                                .path = root["lora_path"].text(max_path_bytes),
                                .replaces = root["load_inplace"].boolean().value_or(false)};
  const hosted_model& base = models.requested_in(root);
  // Adapters load one at a time, so nobody takes the name meanwhile.
  if (const hosted_model* other = models.find(request.name); other != nullptr && other != &base) {
    throw error(fmt::format("the name {} is in use for the model '{}'; choose another",
                            in_quotes(request.name), other->service->model().names.front()),
                "lora_name");
  }
  base.service->load_adapter(request);
  return "Success: LoRA adapter '" + request.name + "' added successfully.";
}

std::string answer_unload_adapter(std::string_view body, const model_set& models) {
  const json_document document(body);
  const std::string name = document.root()["lora_name"].text();
  const hosted_model* const base = models.find(name);
  (base != nullptr ? *base : models.all().front()).service->unload_adapter(name);
  return "Success: LoRA adapter '" + name + "' removed successfully.";
}

}  // namespace troupe
