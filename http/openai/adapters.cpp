#include "http/openai/adapters.hpp"

#include "http/field.hpp"

namespace troupe {

std::string answer_load_adapter(std::string_view body, generation_service& service) {
  constexpr std::size_t max_path_bytes = 4096;
  const json_document document(body);
  const field& root = document.root();
  const adapter_request request{.name = root["lora_name"].text(),
                                .path = root["lora_path"].text(max_path_bytes),
                                .replaces = root["load_inplace"].boolean().value_or(false)};
  service.load_adapter(request);
  return "Success: LoRA adapter '" + request.name + "' added successfully.";
}

std::string answer_unload_adapter(std::string_view body, generation_service& service) {
  const json_document document(body);
  const std::string name = document.root()["lora_name"].text();
  service.unload_adapter(name);
  return "Success: LoRA adapter '" + name + "' removed successfully.";
}

}  // namespace troupe
