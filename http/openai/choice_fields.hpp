#pragma once

#include "engine/request.hpp"
#include "http/field.hpp"

namespace troupe {

/// Reads how many choices a prompt gets, and where the prompt and the choices are cut.
void read_choice_fields(const field& body, generation_request& request);

void read_truncation(const field& body, generation_request& request);

/// Reads `priority`, and `user` as the tenant. An API key replaces that later.
void read_owner(const field& body, generation_request& request);

}  // namespace troupe
