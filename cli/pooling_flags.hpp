#pragma once

#include <string>

#include "cli/serve_options.hpp"

namespace troupe {

/// Takes vLLM's --runner, --convert or --task.
void parse_task_flag(std::string_view flag, const std::string& text, pooling_options& into);
void parse_pooler_config(const std::string& text, pooling_options& into);

/// Throws `error` for a flag that cannot work with how the model pools.
void check_flags_for_pooling(const serve_options& options, const model_spec& spec);

}  // namespace troupe
