#include "cli/model_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/excerpt.hpp"

namespace troupe {
namespace {

bool drafts_with_weights(const speculation_options& speculation) {
  return speculation.has_model() || speculation.method == draft_method::mtp;
}

/// The number of models if there is none with that name.
std::size_t base_of(const adapter_module& adapter, const serve_options& options) {
  if (adapter.base.empty()) {
    return 0;
  }
  for (const auto* names : {&options.served_names, &options.models}) {
    if (const auto found = std::ranges::find(*names, adapter.base); found != names->end()) {
      return found - names->begin();
    }
  }
  return options.models.size();
}

void drop_flags_of_first_model(serve_options& own) {
  own.model = {own.models[own.model_index]};
  own.chat_template.clear();
  own.pooling = {};
  if (drafts_with_weights(own.speculation)) {
    own.speculation = {};
    own.capacity.draft_tokens = own.speculation.most_tokens;
  }
}

}  // namespace

void check_models(const serve_options& options) {
  const std::size_t count = options.models.size();
  if (count == 1) {
    return;
  }
  if (count > max_models) {
    throw error(
        fmt::format("{} models were given, but a server holds at most {}", count, max_models));
  }
  if (std::ranges::count(options.models, "") > 0) {
    throw error("one of the models is given as an empty word");
  }
  for (const std::string& model : options.models) {
    if (std::error_code unseen;
        (model == "true" || model == "false") && !std::filesystem::exists(model, unseen)) {
      throw error(fmt::format(
          "'{}' is no model, and a switch takes no value; see --help for its opposite", model));
    }
  }
  if (options.served_names.size() != count) {
    throw error(fmt::format(
        "--served-model-name takes one name for each of the {} models, in their order, but has {}",
        count, options.served_names.size()));
  }
  std::set<std::string> names;
  for (const std::string& name : options.served_names) {
    if (!names.insert(name).second) {
      throw error(fmt::format(
          "two models would be served as {}; name each with --served-model-name", in_quotes(name)));
    }
  }
  for (const adapter_module& adapter : options.adapters.modules) {
    if (base_of(adapter, options) == count) {
      throw error(
          fmt::format("--lora-modules gives {} the base_model_name {}, which is none of the models",
                      in_quotes(adapter.name), in_quotes(adapter.base)));
    }
  }
}

serve_options options_of_model(const serve_options& options, int index) {
  const auto count = static_cast<int>(options.models.size());
  serve_options own = options;
  if (count == 1) {
    return own;
  }
  own.model_index = own.worker.command.number = index;
  own.served_names = {options.served_names.at(index)};
  own.contexts_file.clear();  // Its entries choose their models.
  if (index > 0) {
    drop_flags_of_first_model(own);
  }
  if (own.speculation.method == draft_method::ngram) {
    own.speculation.method.reset();  // The default, which leaves out the models that pool.
  }
  std::erase_if(own.adapters.modules, [&](const adapter_module& adapter) {
    return std::cmp_not_equal(base_of(adapter, options), index);
  });
  own.capacity.adapters = own.adapters.limits();
  own.capacity.models = count;
  if (own.capacity.kv_cache_memory_bytes) {
    *own.capacity.kv_cache_memory_bytes /= count;
  }
  return own;
}

std::vector<std::string> flags_of_first_model(const serve_options& options) {
  std::vector<std::string> flags;
  for (const auto& [flag, is_given] :
       {std::pair{"--revision", options.model.revision != model_reference{}.revision},
        {"--chat-template", !options.chat_template.empty()},
        {"--runner, --convert or --task", options.pooling.task != model_task::automatic},
        {"--pooler-config", options.pooling.has_settings()},
        {"--speculative-config", drafts_with_weights(options.speculation)}}) {
    if (is_given && options.models.size() > 1) {
      flags.emplace_back(flag);
    }
  }
  return flags;
}

}  // namespace troupe
