#include "http/responses/requests.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <ctime>

#include "base/excerpt.hpp"
#include "base/owned_id.hpp"
#include "http/json_writer.hpp"
#include "http/openai/guidance.hpp"
#include "http/openai/models.hpp"
#include "http/openai/prompts.hpp"
#include "http/openai/unsupported_fields.hpp"
#include "http/responses/replies.hpp"
#include "http/translation/chat_fields.hpp"
#include "http/translation/message_list.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_metadata_entries = 16;
constexpr std::size_t max_included = 64;

void refuse_unsupported(const field& body) {
  refuse_completion_fields(body);
  refuse_unless(body["background"], "false");
  refuse_unless(body["conversation"], "");
  refuse_unless(body["prompt"], "");
  refuse_unless(body["moderation"], "");
  refuse_unless(body["context_management"], "[]");
  refuse_unless(body["truncation"], R"("disabled")");
  refuse_unless(body["top_logprobs"], "0");
  refuse_unless(body["text"]["verbosity"], R"("medium")");
  refuse_unless(body["reasoning"]["mode"], R"("standard")");
  // All else that can be included belongs to things that a response here never has.
  for (const field& extra : body["include"].items(max_included)) {
    if (extra.text() == "message.output_text.logprobs") {
      refuse_type(extra, "use /v1/chat/completions for log-probabilities");
    }
  }
}

void read_message(const field& item, message_list& messages) {
  const field role = item["role"];
  auto content = message_content::read(item["content"], role.text() == "user");
  if (role.text() == "assistant") {
    messages.add_text(role.text(), content.text());
  } else if (role.text() == "user" || role.text() == "system" || role.text() == "developer") {
    messages.add_message(role.text(), std::move(content));
  } else {
    role.refuse("must be user, assistant, system or developer");
  }
}

void read_item(const field& item, message_list& messages) {
  const field type = item["type"];
  if (!type || type.text() == "message") {
    read_message(item, messages);
  } else if (type.text() == "function_call") {
    // As in a stored turn, one that was cut off is left out.
    if (!item["status"].is_one_of(R"(["incomplete"])")) {
      messages.add_call(item["call_id"].text(), item["name"].text(),
                        arguments_as_json(item["arguments"]));
    }
  } else if (type.text() == "function_call_output") {
    messages.add_result(item["call_id"].text(),
                        message_content::read(item["output"].required(), true));
  } else if (type.text() == "reasoning") {
    for (const field& part : item["content"].items(max_item_parts)) {
      messages.add_reasoning(part["text"].text());
    }
  } else {
    refuse_type(type, "send message, function_call, function_call_output and reasoning items");
  }
}

std::string read_input(const field& input) {
  message_list messages;
  if (input.is_text()) {
    messages.add_message("user", message_content(input.text()));
  } else if (input && !input.is_array()) {
    input.refuse("must be a string or an array of items");
  } else {
    for (const field& item : input.items(max_conversation_items)) {
      read_item(item, messages);
    }
  }
  return messages.to_json();
}

/// Instructions hold for one response only, so they are in no stored turn.
std::string whole_conversation(const field& body, const response_options& options) {
  message_list opening;
  if (const field instructions = body["instructions"];
      instructions && !instructions.text().empty()) {
    opening.add_message("system", message_content(instructions.text()));
  }
  std::string messages = opening.to_json();
  if (options.previous) {
    append_json_items(messages, conversation_until(*options.previous));
  }
  append_json_items(messages, options.input_json);
  if (messages.empty()) {
    body["input"].required().refuse("must hold at least one message");
  }
  return messages;
}

const std::string& function_name(const field& tool) {
  if (const field type = tool["type"]; type.text() != "function") {
    refuse_type(type, "only function tools are");
  }
  return tool["name"].text();
}

tool_choice read_mode(const field& mode) {
  if (!mode || mode.text() == "auto") {
    return tool_choice::automatic;
  }
  if (mode.text() != "none" && mode.text() != "required") {
    mode.refuse("must be none, auto or required");
  }
  return mode.text() == "none" ? tool_choice::none : tool_choice::required;
}

void keep_allowed(std::vector<field>& tools, const field& allowed) {
  std::vector<std::string_view> names;
  for (const field& entry : allowed.required().items(max_function_tools)) {
    const std::string_view name = names.emplace_back(function_name(entry));
    if (std::ranges::find(tools, name, function_name) == tools.end()) {
      entry.refuse(fmt::format("names '{}', which is not among the tools", excerpt(name)));
    }
  }
  std::erase_if(tools, [&](const field& tool) {
    return std::ranges::find(names, function_name(tool)) == names.end();
  });
}

tool_use read_response_tools(const field& body) {
  std::vector<field> tools = body["tools"].items(max_function_tools);
  std::ranges::for_each(tools, function_name);
  tool_use use{.allows_several = body["parallel_tool_calls"].boolean().value_or(true)};
  const field choice = body["tool_choice"];
  if (!choice || choice.is_text()) {
    use.choice = read_mode(choice);
  } else if (choice["type"].text() == "allowed_tools") {
    use.choice = read_mode(choice["mode"]);
    keep_allowed(tools, choice["tools"]);
  } else {
    use.choice = tool_choice::named;
    use.name = function_name(choice);
  }
  use.tools_json = functions_json(tools, "parameters");
  return use;
}

std::optional<output_constraint> read_text_format(const field& format) {
  const field type = format["type"];
  if (!format || type.text() == "text") {
    return std::nullopt;
  }
  if (type.text() == "json_object") {
    return output_constraint{constraint_kind::json_schema, R"({"type":"object"})", format.path()};
  }
  if (type.text() != "json_schema") {
    refuse_type(type, "use text, json_object or json_schema");
  }
  return read_answer_schema(format["schema"]);
}

generation_request read_generation(const field& body, const response_options& options,
                                   const served_model& model) {
  chat_fields chat{.messages_json = whole_conversation(body, options)};
  if (const field user = body[body["user"] ? "user" : "safety_identifier"]) {
    chat.user = user.text();
  }
  generation_request request = read_as_chat(body, chat, model);
  read_reasoning_effort(body["reasoning"]["effort"], request);
  if (body["thinking_token_budget"].is_one_of("[-1]")) {
    request.thinking_budget.reset();
  }
  std::get<chat_prompt>(request.prompts.front()).tools = read_response_tools(body);
  add_constraint(request, read_text_format(body["text"]["format"]));
  request.default_max_tokens = body["max_output_tokens"].integer(1, INT_MAX);
  return request;
}

std::string settings_of(const field& body, const std::string& model_name) {
  for (const auto& [name, value] : body["metadata"].members(max_metadata_entries)) {
    value.text();
  }
  std::string out;
  json_writer writer(out);
  const auto repeat = [&](std::string_view key, std::string_view otherwise) {
    const field given = body[key];
    if (given.is_text()) {
      writer.key(key).text(given.text());
    } else {
      writer.key(key).raw(given ? given.to_json() : std::string(otherwise));
    }
  };
  writer.key("created_at").integer(std::time(nullptr)).key("model").text(model_name);
  for (const char* key : {"instructions", "previous_response_id", "max_output_tokens",
                          "temperature", "top_p", "reasoning", "user"}) {
    repeat(key, "null");
  }
  repeat("metadata", "{}");
  repeat("tools", "[]");
  repeat("tool_choice", R"("auto")");
  repeat("parallel_tool_calls", "true");
  repeat("text", R"({"format":{"type":"text"}})");
  repeat("store", "true");
  writer.raw(R"("background":false,"truncation":"disabled")");
  return out;
}

generation_call read_response_request(std::string_view text, const served_model& model,
                                      const std::string& reply_id, response_store& store,
                                      const std::string& owner) {
  const json_document document(text);
  const field& body = document.root();
  refuse_unsupported(body);
  response_options options{.id = reply_id, .input_json = read_input(body["input"])};
  if (const field previous = body["previous_response_id"]) {
    options.previous = store.turn_to_continue(owned_id(previous.text(), owner));
  }
  generation_request request = read_generation(body, options, model);
  options.settings_json = settings_of(body, name_in_replies(model, request.adapter));
  if (body["store"].boolean().value_or(true)) {
    options.store = &store;
    options.stored_id = owned_id(reply_id, owner);
  }
  if (body["stream"].boolean().value_or(false)) {
    return {std::move(request), make_response_events(std::move(options))};
  }
  return {std::move(request), make_response_collector(std::move(options))};
}

}  // namespace

wire_format responses_format(response_store& store, std::string owner) {
  return {"resp_",
          [&store, owner = std::move(owner)](std::string_view body, const served_model& model,
                                             const std::string& reply_id) {
            return read_response_request(body, model, reply_id, store, owner);
          }};
}

}  // namespace troupe
