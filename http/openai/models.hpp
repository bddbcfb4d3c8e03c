#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/served_adapter.hpp"
#include "engine/served_model.hpp"
#include "http/field.hpp"
#include "http/model_set.hpp"

namespace troupe {

std::string list_models(const model_set& models, std::int64_t created_unix_seconds);

/// Throws `error` unless the model or an adapter is served under `name`.
std::string show_model(const served_model& model, std::string_view name,
                       std::int64_t created_unix_seconds);

/// Throws `error` if the body asks for another model. One that names none means the served one.
/// Gives the adapter that it names, or null.
adapter_lease check_requested_model(const field& body, const served_model& model);

/// What replies have as their `model`.
const std::string& name_in_replies(const served_model& model, const adapter_lease& adapter);

std::vector<adapter_lease> adapters_of(const served_model& model);

}  // namespace troupe
