#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/request.hpp"
#include "engine/served_model.hpp"
#include "http/field.hpp"

namespace troupe {

constexpr std::size_t max_conversation_items = 100'000;
constexpr std::size_t max_item_parts = 10'000;
constexpr std::size_t max_function_tools = 1024;

/// What another API says in its own way, put as chat has it.
struct chat_fields {
  std::string messages_json;  ///< As a `message_list` writes them.
  /// Names and JSON values for the template. The body's `chat_template_kwargs` win over them.
  std::vector<std::pair<std::string_view, std::string>> variables;
  std::string user;
};

/// Has chat's reader make the request, from `own` and from the controls in `body` that every API
/// shares. So these have one meaning and one set of limits, and a conversation has one prompt.
generation_request read_as_chat(const field& body, const chat_fields& own,
                                const served_model& model);

/// A `tool_use::tools_json` of tools that have their parameters under `schema_key`. The engine
/// checks their names, and that they can meet the choice.
std::string functions_json(const std::vector<field>& tools, std::string_view schema_key);

/// Refuses what is absent or no object.
std::string object_json(const field& given);

output_constraint read_answer_schema(const field& schema);

/// Refuses the API's `own` constraint beside one from the chat's fields.
void add_constraint(generation_request& request, std::optional<output_constraint> own);

/// Refuses a value unless it is among `neutral`: JSON values, with commas between, that ask for
/// nothing.
void refuse_unless(const field& given, std::string_view neutral);

/// Refuses a `type` by its name. `remedy` is such as "send only text".
[[noreturn]] void refuse_type(const field& type, std::string_view remedy);

}  // namespace troupe
