#include "cli/adapter_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/excerpt.hpp"
#include "engine/adapter_registry.hpp"
#include "http/field.hpp"
#include "model/hub/locate.hpp"
#include "model/peft_adapter.hpp"

namespace troupe {

int adapter_options::most_named() const {
  // In vLLM, --max-loras bounds only the adapters in one batch, so there may be more modules.
  return std::max(static_cast<int>(modules.size()), folder.empty() ? 0 : max_loras);
}

adapter_limits adapter_options::limits() const {
  // An adapter is loaded beside the one that it replaces.
  const int slots = std::min(most_named() + (folder.empty() ? 0 : 1), max_adapters);
  return {slots, slots > 0 ? max_rank : 0};
}

adapter_module parse_adapter_module(const std::string& text) {
  if (text.starts_with('{')) {
    const json_document given(text, "--lora-modules");
    const field base = given.root()["base_model_name"];
    return {given.root()["name"].text(), given.root()["path"].text(),
            base.is_text() ? base.text() : ""};
  }
  const std::size_t sign = text.find('=');
  if (sign == std::string::npos) {
    throw error(fmt::format(
        "--lora-modules has {}, but takes NAME=PATH, or a JSON object with name and path",
        in_quotes(text)));
  }
  return {text.substr(0, sign), text.substr(sign + 1)};
}

void check_adapter_options(const adapter_options& options,
                           const std::vector<std::string>& model_names) {
  if (std::ssize(options.modules) > max_adapters) {
    throw error(fmt::format("--lora-modules has {} adapters, but may have at most {}",
                            options.modules.size(), max_adapters));
  }
  std::set<std::string> names;
  for (const adapter_module& each : options.modules) {
    check_adapter_name(each.name, model_names);
    if (!names.insert(each.name).second) {
      throw error(fmt::format("--lora-modules names '{}' twice", each.name));
    }
  }
  if (std::error_code ignored;
      !options.folder.empty() && !std::filesystem::is_directory(options.folder, ignored)) {
    throw error(
        fmt::format("--lora-dir is {}, which is no folder", in_quotes(options.folder.string())));
  }
}

adapter_plan plan_adapters(const adapter_options& options, const model_spec& spec) {
  adapter_plan plan{{.spec = spec,
                     .limits = options.limits(),
                     .most_named = options.most_named(),
                     .folder = options.folder}};
  for (const auto& [name, source, base] : options.modules) {
    try {
      const adapter_files files = find_adapter_files(locate_adapter(source));
      plan.size_bytes += peft_adapter(files, spec, options.max_rank).size_bytes();
      plan.setup.at_start.push_back({name, source, files});
    } catch (const error& failure) {
      throw refusal_of_adapter(name, failure);
    }
  }
  return plan;
}

}  // namespace troupe
