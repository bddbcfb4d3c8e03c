#pragma once

namespace troupe {

class chat_template;

/// What a chat template writes of a conversation with tools. A template that fails writes nothing.
struct template_abilities {
  bool writes_system = false;
  bool writes_tools = false;
  bool writes_bare_tools = false;  ///< Those without a description and parameters.
  bool writes_calls = false;
  bool writes_calls_after_reasoning = false;  ///< In a message that has content too.
  bool writes_results = false;                ///< Even of a call that is only text.
  bool needs_parts = false;  ///< It writes a content that is a list of parts, and no string.
};

/// Renders a sample for each. `chat_template::abilities` keeps the result.
template_abilities try_abilities(const chat_template& source);

}  // namespace troupe
