#include "model/quantized/quantized_checkpoint.hpp"

#include <utility>

#include "model/quantized/module_reader.hpp"

namespace troupe {
namespace {

/// The module whose weight `name` is, if that is quantized.
std::optional<module_reader> find_quantized(const checkpoint& files,
                                            const checkpoint_quantization& settings,
                                            std::string_view name) {
  constexpr std::string_view suffix = ".weight";
  if (!name.ends_with(suffix)) {
    return std::nullopt;
  }
  name.remove_suffix(suffix.size());
  module_reader module(files, settings, std::string(name));
  return module.is_quantized() ? std::optional(std::move(module)) : std::nullopt;
}

}  // namespace

quantized_checkpoint::quantized_checkpoint(const std::filesystem::path& folder,
                                           checkpoint_quantization settings)
    : files_(folder), settings_(std::move(settings)) {}

bool quantized_checkpoint::contains(std::string_view name) const {
  return files_.contains(name) || find_quantized(files_, settings_, name);
}

stored_tensor quantized_checkpoint::tensor(std::string_view name) const {
  const auto module = find_quantized(files_, settings_, name);
  return module ? module->weight() : files_.tensor(name);
}

}  // namespace troupe
