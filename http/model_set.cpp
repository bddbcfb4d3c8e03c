#include "http/model_set.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "actors/generation_service.hpp"
#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "engine/adapter_registry.hpp"
#include "http/field.hpp"
#include "http/merged_metrics.hpp"

namespace troupe {

const hosted_model* model_set::find(std::string_view name) const {
  const auto found = std::ranges::find_if(models_, [&](const hosted_model& each) {
    const served_model& model = each.service->model();
    return std::ranges::find(model.names, name) != model.names.end() ||
           (model.adapters && model.adapters->find(name));
  });
  return found == models_.end() ? nullptr : &*found;
}

const hosted_model& model_set::named(std::string_view name) const {
  if (const hosted_model* const found = find(name)) {
    return *found;
  }
  std::string choices;
  for (const hosted_model& each : models_) {
    choices += choices.empty() ? "" : &each == &models_.back() ? " or " : ", ";
    choices += fmt::format("'{}'", each.service->model().names.front());
  }
  throw error(error_kind::not_found,
              fmt::format("the model '{}' is not served here; ask for {}", excerpt(name), choices),
              "model");
}

const hosted_model& model_set::requested_in(const field& body) const {
  const field name = body["model"];
  const bool has_choice = models_.size() > 1 && name.is_text() && !name.text().empty();
  return has_choice ? named(name.text()) : models_.front();
}

const hosted_model& model_set::requested_in(std::string_view body) const {
  if (models_.size() == 1) {
    return models_.front();
  }
  std::optional<json_document> document;
  try {
    document.emplace(body);
  } catch (const error&) {
    return models_.front();
  }
  return requested_in(document->root());
}

std::string model_set::fault() const {
  for (const hosted_model& each : models_) {
    if (std::string cause = each.service->fault(); !cause.empty()) {
      return models_.size() == 1 ? cause : each.service->model().names.front() + ": " + cause;
    }
  }
  return {};
}

std::string model_set::metrics() const {
  std::vector<std::string> texts(models_.size());
  std::ranges::transform(models_, texts.begin(),
                         [](const hosted_model& each) { return each.service->metrics(); });
  return texts.size() == 1 ? std::move(texts.front()) : merge_metrics(texts);
}

}  // namespace troupe
