#pragma once

#include <vector>

#include "engine/request.hpp"
#include "http/field.hpp"

namespace troupe {

/// OpenAI's API holds arguments as JSON in a string, and templates want the object.
std::string arguments_as_json(const field& arguments);

/// A text, token ids, or a list of up to `limit` of either.
std::vector<prompt> read_prompt_list(const field& given, std::size_t limit);

/// Reads `prompt`, which is such a list.
std::vector<prompt> read_prompts(const field& body);

/// A JSON array of the messages, in the one form that chat templates expect.
std::string read_messages(const field& messages);

/// Reads `messages` and the template's settings.
chat_prompt read_conversation(const field& body);

prompt_options read_prompt_options(const field& body);

}  // namespace troupe
