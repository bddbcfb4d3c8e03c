#include "http/openai/models.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/generation_service.hpp"
#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "engine/adapter_registry.hpp"
#include "http/json_writer.hpp"
#include "http/message.hpp"

namespace troupe {
namespace {

/// Null for one of the model's own names.
adapter_lease look_up(const served_model& model, std::string_view name) {
  adapter_lease adapter = model.adapters ? model.adapters->find(name) : nullptr;
  if (!adapter && std::ranges::find(model.names, name) == model.names.end()) {
    throw error(error_kind::not_found,
                fmt::format("the model '{}' is not served here; ask for '{}'", excerpt(name),
                            model.names.front()),
                "model");
  }
  return adapter;
}

/// So that a client can offer only the models that fit its task.
void write_capabilities(json_writer& writer, const served_model& model) {
  writer.key("capabilities").begin_array();
  for (const auto& [name, holds] : {std::pair("completion", !model.pooling),
                                    {"chat", !model.pooling && model.chat_template},
                                    {"vision", model.images != nullptr},
                                    {"embedding", model.pooling && !model.pooling->scores_pairs},
                                    {"score", model.pooling.has_value()}}) {
    if (holds) {
      writer.text(name);
    }
  }
  writer.end_array();
}

void write_model(json_writer& writer, const served_model& model, std::string_view name,
                 const adapter_lease& adapter, std::int64_t created_unix_seconds) {
  writer.begin_object().key("id").text(name).key("object").text("model");
  writer.key("created").integer(created_unix_seconds).key("owned_by").text("troupe");
  writer.key("root").text(adapter ? adapter->source : model.source).key("parent");
  adapter ? writer.text(model.names.front()) : writer.null();
  write_capabilities(writer, model);
  writer.key("max_model_len").integer(model.max_model_len).end_object();
}

}  // namespace

std::string list_models(const model_set& models, std::int64_t created_unix_seconds) {
  std::string out;
  json_writer writer(out);
  writer.begin_object().key("object").text("list").key("data").begin_array();
  for (const hosted_model& each : models.all()) {
    const served_model& model = each.service->model();
    for (const std::string& name : model.names) {
      write_model(writer, model, name, nullptr, created_unix_seconds);
    }
    for (const adapter_lease& adapter : adapters_of(model)) {
      write_model(writer, model, adapter->name, adapter, created_unix_seconds);
    }
  }
  writer.end_array().end_object();
  return out;
}

std::string show_model(const served_model& model, std::string_view name,
                       std::int64_t created_unix_seconds) {
  std::string out;
  json_writer writer(out);
  write_model(writer, model, name, look_up(model, name), created_unix_seconds);
  return out;
}

adapter_lease check_requested_model(const field& body, const served_model& model) {
  const field name = body["model"];
  return name && !name.text().empty() ? look_up(model, name.text()) : nullptr;
}

const std::string& name_in_replies(const served_model& model, const adapter_lease& adapter) {
  return adapter ? adapter->name : model.names.front();
}

std::vector<adapter_lease> adapters_of(const served_model& model) {
  return model.adapters ? model.adapters->list() : std::vector<adapter_lease>();
}

}  // namespace troupe
