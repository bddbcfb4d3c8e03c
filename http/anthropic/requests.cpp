#include "http/anthropic/requests.hpp"

#include <fmt/core.h>

#include <climits>

#include "engine/prompt_encoding.hpp"
#include "http/anthropic/replies.hpp"
#include "http/openai/models.hpp"
#include "http/openai/prompts.hpp"
#include "http/openai/requests.hpp"
#include "http/openai/unsupported_fields.hpp"
#include "http/translation/chat_fields.hpp"
#include "http/translation/message_list.hpp"

namespace troupe {
namespace {

void refuse_unsupported(const field& body) {
  refuse_completion_fields(body);
  for (const char* name : {"container", "compaction", "thread", "resumption"}) {
    refuse_unless(body[name], "");
  }
  refuse_unless(body["mcp_servers"], "[]");
  // Claude Code always sends an edit that keeps everything.
  for (const field& edit : body["context_management"]["edits"].items(max_item_parts)) {
    if (!edit["keep"].is_one_of(R"(["all", {"type": "all"}])")) {
      refuse_type(edit["type"], "the server does not edit conversations");
    }
  }
}

void add_system_text(std::string_view text, message_list& messages) {
  // Claude Code's note for billing is no instruction. It changes from request to request, and
  // would keep all that follows it from being found in the cache.
  if (!text.empty() && !text.starts_with("x-anthropic-billing-header")) {
    messages.add_text("system", text);
  }
}

void read_system(const field& system, message_list& messages) {
  if (!system.is_array()) {
    add_system_text(message_content::read(system, false).text(), messages);
    return;
  }
  for (const field& block : system.items(max_item_parts)) {
    if (const field type = block["type"]; type.text() != "text") {
      refuse_type(type, "send only text");
    }
    add_system_text(block["text"].text(), messages);
  }
}

void read_user_block(const field& block, message_list& messages) {
  const field type = block["type"];
  if (type.text() == "text") {
    messages.add_text("user", block["text"].text());
  } else if (type.text() == "tool_result") {
    auto result = message_content::read(block["content"], true);
    // Templates have no place for the flag, so the text has to tell.
    result.prepend(block["is_error"].boolean().value_or(false) ? "Error: " : "");
    messages.add_result(block["tool_use_id"].text(), std::move(result));
  } else if (type.text() == "image") {
    messages.add_user_image(block);
  } else {
    refuse_type(type, "a user's blocks are text, image and tool_result");
  }
}

/// Empty text adds nothing, so that an empty prefill is none.
void add_assistant_text(std::string_view text, message_list& messages) {
  if (!text.empty()) {
    messages.add_text("assistant", text);
  }
}

void read_assistant_block(const field& block, message_list& messages) {
  const field type = block["type"];
  if (type.text() == "text") {
    add_assistant_text(block["text"].text(), messages);
  } else if (type.text() == "thinking") {
    messages.add_reasoning(block["thinking"].text());
  } else if (type.text() == "tool_use") {
    messages.add_call(block["id"].text(), block["name"].text(), object_json(block["input"]));
  } else if (type.text() != "redacted_thinking") {
    refuse_type(type, "an assistant's blocks are text, thinking and tool_use");
  }
}

void read_turn(const field& turn, message_list& messages) {
  const field role = turn["role"];
  const field content = turn["content"];
  if (!content.required().is_text() && !content.is_array()) {
    content.refuse("must be a string or an array of blocks");
  }
  const bool is_user = role.text() == "user";
  if (role.text() == "system") {
    read_system(content, messages);
  } else if (!is_user && role.text() != "assistant") {
    role.refuse("must be user, assistant or system");
  } else if (content.is_array()) {
    for (const field& block : content.items(max_item_parts)) {
      is_user ? read_user_block(block, messages) : read_assistant_block(block, messages);
    }
  } else if (is_user) {
    messages.add_text("user", content.text());
  } else {
    add_assistant_text(content.text(), messages);
  }
}

message_list read_turns(const field& body) {
  const field turns = body["messages"];
  turns.required().first_item();
  message_list messages;
  read_system(body["system"], messages);
  for (const field& turn : turns.items(max_conversation_items)) {
    read_turn(turn, messages);
  }
  if (messages.ends_with_calls()) {
    turns.refuse("ends with a tool_use block; add a user's message with its tool_result");
  }
  return messages;
}

tool_choice read_choice_type(const field& type) {
  if (type.text() == "auto") {
    return tool_choice::automatic;
  }
  if (type.text() == "any") {
    return tool_choice::required;
  }
  if (type.text() != "tool" && type.text() != "none") {
    type.refuse("must be auto, any, tool or none");
  }
  return type.text() == "tool" ? tool_choice::named : tool_choice::none;
}

tool_use read_message_tools(const field& body) {
  const std::vector<field> tools = body["tools"].items(max_function_tools);
  for (const field& tool : tools) {
    if (const field type = tool["type"]; type && type.text() != "custom") {
      refuse_type(type, "only tools with an input_schema are");
    }
    tool["input_schema"].required();
    refuse_unless(tool["input_examples"], "[]");
  }
  const field choice = body["tool_choice"];
  tool_use use{.allows_several = !choice["disable_parallel_tool_use"].boolean().value_or(false)};
  if (choice) {
    use.choice = read_choice_type(choice["type"]);
  }
  if (use.choice == tool_choice::named) {
    use.name = choice["name"].text();
  }
  use.tools_json = functions_json(tools, "input_schema");
  return use;
}

std::optional<output_constraint> read_output_format(const field& body) {
  const field newer = body["output_config"]["format"];
  const field format = newer ? newer : body["output_format"];
  if (!format) {
    return std::nullopt;
  }
  if (const field type = format["type"]; type.text() != "json_schema") {
    refuse_type(type, "use json_schema");
  }
  return read_answer_schema(format["schema"]);
}

bool asks_for_thinking(const field& thinking) {
  const field type = thinking["type"];
  if (!thinking || type.text() == "disabled") {
    return false;
  }
  if (type.text() != "enabled" && type.text() != "adaptive") {
    refuse_type(type, "use enabled, adaptive or disabled");
  }
  return true;
}

chat_fields read_chat_fields(const field& body, const message_list& messages) {
  // Templates have two names for the switch.
  const char* thinks = asks_for_thinking(body["thinking"]) ? "true" : "false";
  chat_fields chat{.messages_json = messages.to_json(),
                   .variables = {{"enable_thinking", thinks}, {"thinking", thinks}}};
  if (const field effort = body["output_config"]["effort"]) {
    if (!effort.is_one_of(R"(["low", "medium", "high", "xhigh", "max"])")) {
      effort.refuse("must be low, medium, high, xhigh or max");
    }
    chat.variables.emplace_back("reasoning_effort", effort.to_json());
  }
  if (const field user = body["metadata"]["user_id"]) {
    chat.user = user.text();
  }
  return chat;
}

/// All but `max_tokens`, which a count goes without.
generation_request read_generation(const field& body, const served_model& model) {
  refuse_unsupported(body);
  const message_list messages = read_turns(body);
  generation_request request = read_as_chat(body, read_chat_fields(body, messages), model);
  auto& conversation = std::get<chat_prompt>(request.prompts.front());
  conversation.tools = read_message_tools(body);
  conversation.continues_final_message = messages.last_role() == "assistant";
  conversation.add_generation_prompt = !conversation.continues_final_message;
  add_constraint(request, read_output_format(body));
  if (const field thinking = body["thinking"]; thinking["type"].is_one_of(R"(["enabled"])")) {
    request.thinking_budget = thinking["budget_tokens"].required().integer(0, INT_MAX);
  }
  if (const field stops = body["stop_sequences"]) {
    request.stop = read_stop_strings(stops);
  }
  return request;
}

}  // namespace

generation_call read_message_request(std::string_view body, const served_model& model,
                                     const std::string& reply_id) {
  const json_document document(body);
  const field& root = document.root();
  generation_request request = read_generation(root, model);
  // Clients have to name a limit, and name one that fits Claude, so it gives way to the context.
  request.default_max_tokens = root["max_tokens"].required().integer(1, INT_MAX);
  const field thinking = root["thinking"];
  message_options options{
      .id = reply_id,
      .model_name = name_in_replies(model, request.adapter),
      .max_tokens = *request.default_max_tokens,
      .shows_thinking =
          asks_for_thinking(thinking) && !thinking["display"].is_one_of(R"(["omitted"])"),
  };
  if (root["stream"].boolean().value_or(false)) {
    return {std::move(request), make_message_events(std::move(options))};
  }
  return {std::move(request), make_message_collector(std::move(options))};
}

std::string answer_count_tokens(std::string_view body, const served_model& model,
                                const std::stop_token& abandoned) {
  const json_document document(body);
  const generation_request request = read_generation(document.root(), model);
  return fmt::format(
      R"({{"input_tokens":{}}})",
      encode_prompt(model, request.prompts.front(), request.encoding, abandoned).size());
}

}  // namespace troupe
