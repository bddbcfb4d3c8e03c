#pragma once

#include "http/responses/store.hpp"
#include "http/wire_format.hpp"

namespace troupe {

/// OpenAI's Responses API. `store` has to outlive the requests that it reads.
wire_format responses_format(response_store& store, std::string owner);

}  // namespace troupe
