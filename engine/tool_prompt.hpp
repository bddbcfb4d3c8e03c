#pragma once

#include "base/json.hpp"
#include "text/chat_template.hpp"

namespace troupe {

/// Makes a conversation with tools or earlier calls fit the template, and leaves any other as it
/// is. What the template cannot write goes into the messages' text. The tools are
/// `variables.tools`.
void fit_tools_to_template(const chat_template& source, json& messages, json& variables);

/// Throws `error` unless each call's `arguments` is the object that templates want. Wire formats
/// have parsed those that came as text, and contexts keep the others as they came.
void check_call_arguments(json& messages);

}  // namespace troupe
