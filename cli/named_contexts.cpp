#include "cli/named_contexts.hpp"

#include <fmt/core.h>

#include <future>
#include <set>

#include "actors/generation_service.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "cache/context_table.hpp"
#include "http/contexts/requests.hpp"

namespace troupe {
namespace {

/// Gives a failure without a message if all went well.
error_info generate(generation_service& service, generation_request request) {
  const auto ending = std::make_shared<std::promise<error_info>>();
  std::future<error_info> outcome = ending->get_future();
  request.arrival = steady_clock::now();
  const auto stream = service.open(std::move(request), [ending](stream_event event) {
    if (auto* failure = std::get_if<error_info>(&event)) {
      ending->set_value(std::move(*failure));
    } else if (const auto* delta = std::get_if<choice_delta>(&event);
               delta != nullptr && delta->summary) {
      ending->set_value({});
    }
  });
  return outcome.get();
}

}  // namespace

named_contexts::named_contexts(std::filesystem::path file,
                               const std::vector<std::string>& model_names)
    : file_(std::move(file)) {
  if (file_.empty()) {
    return;
  }
  text_ = read_text_file(file_);
  try {
    std::set<std::pair<std::string, std::string>> ids;
    const auto list = json_document::of_array(text_, "contexts");
    for (const field& entry : list.root().items(context_table::max_contexts)) {
      const field model = entry["model"];
      const std::string home(model.is_text() ? model.text() : model_names.front());
      if (const field id = entry["id"]; !ids.emplace(home, read_context_id(id)).second) {
        id.refuse("is that of an earlier context");
      }
      read_new_context(entry, {.names = model_names});
    }
  } catch (const error& failure) {
    throw error(fmt::format("{}: {}", file_.string(), failure.what()));
  }
}

model_set named_contexts::make(const model_set& models) const {
  std::vector<hosted_model> filled(models.all().begin(), models.all().end());
  const auto list = json_document::of_array(text_, "contexts");
  for (const field& entry : list.root().items(context_table::max_contexts)) {
    // Only now are there adapters to name.
    hosted_model& home = filled[&models.requested_in(entry) - models.all().data()];
    generation_service& service = *home.service;
    const generation_request request = read_new_context(entry, service.model());
    const std::string id = request.new_context.value_or(context_label{}).id;
    if (const error_info failure = generate(service, request); !failure.message.empty()) {
      throw error(
          fmt::format("{}: cannot make the context '{}': {}", file_.string(), id, failure.message));
    }
    log_info(
        fmt::format("the context '{}' has {} tokens", id, service.contexts().show(id).info.tokens));
    home.named_contexts.insert(id);
  }
  return model_set(std::move(filled));
}

}  // namespace troupe
