#include "http/openai/prompts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "http/json_writer.hpp"
#include "http/openai/message_content.hpp"
#include "http/openai/tools.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_prompts = 1024;
constexpr std::size_t max_messages = 100'000;
/// For a message's keys and tool calls, and for the template's variables.
constexpr std::size_t max_entries = 10'000;

constexpr std::array<std::string_view, 6> roles{"system",    "developer", "user",
                                                "assistant", "tool",      "function"};

void check_role(const field& role) {
  if (std::ranges::find(roles, role.text()) == roles.end()) {
    role.refuse("must be system, developer, user, assistant, tool or function");
  }
}

}  // namespace

std::string arguments_as_json(const field& arguments) {
  if (!arguments || (arguments.is_text() && arguments.text().empty())) {
    return "{}";
  }
  if (arguments.is_text()) {
    return json_document(arguments.text(), arguments.path()).root().to_json();
  }
  return arguments.to_json();
}

namespace {

/// `object` with its keys in their order, and `value_json` under `key`, which comes last if it is
/// new. Nulls are left out: templates ask whether a key is there, not whether it is null.
std::string with_member(const field& object, std::string_view key, std::string_view value_json) {
  std::string out;
  json_writer writer(out);
  writer.begin_object();
  bool is_new = true;
  for (const auto& [name, value] : object.members(max_entries)) {
    if (name == key) {
      writer.key(name).raw(value_json);
      is_new = false;
    } else if (value) {
      writer.key(name).raw(value.to_json());
    }
  }
  if (is_new) {
    writer.key(key).raw(value_json);
  }
  writer.end_object();
  return out;
}

void write_tool_calls(json_writer& writer, const field& tool_calls) {
  const std::vector<field> calls = tool_calls.items(max_entries);
  if (calls.empty()) {
    return;
  }
  writer.key("tool_calls").begin_array();
  for (const field& call : calls) {
    const field function = call["function"];
    const std::string arguments = arguments_as_json(function.required()["arguments"]);
    writer.raw(with_member(call, "function", with_member(function, "arguments", arguments)));
  }
  writer.end_array();
}

void write_message(json_writer& writer, const field& message) {
  check_role(message["role"]);
  writer.begin_object();
  bool has_content = false;
  for (const auto& [name, value] : message.members(max_entries)) {
    if (name == "content") {
      const bool may_have_images = message["role"].is_one_of(R"(["user", "tool"])");
      message_content::read(value, may_have_images).write(writer.key(name));
      has_content = true;
    } else if (name == "tool_calls") {
      write_tool_calls(writer, value);
    } else {
      writer.key(name).raw(value.to_json());
    }
  }
  if (!has_content) {
    writer.key("content").text("");
  }
  writer.end_object();
}

prompt read_prompt(const field& given) {
  if (given.is_text()) {
    return given.text();
  }
  if (!given.is_array()) {
    given.refuse("must be a string or an array of token ids");
  }
  return given.token_ids();
}

}  // namespace

std::vector<prompt> read_prompt_list(const field& given, std::size_t limit) {
  const bool is_list = given.required().is_array() &&
                       (given.first_item().is_text() || given.first_item().is_array());
  std::vector<prompt> prompts;
  for (const field& item : is_list ? given.items(limit) : std::vector{given}) {
    prompts.push_back(read_prompt(item));
  }
  return prompts;
}

std::vector<prompt> read_prompts(const field& body) {
  refuse_conversation_fields(body);
  return read_prompt_list(body["prompt"], max_prompts);
}

std::string read_messages(const field& messages) {
  const std::vector<field> items = messages.required().items(max_messages);
  if (items.empty()) {
    messages.refuse("must hold at least one message");
  }
  std::string out;
  json_writer writer(out);
  writer.begin_array();
  for (const field& message : items) {
    write_message(writer, message);
  }
  writer.end_array();
  return out;
}

chat_prompt read_conversation(const field& body) {
  const field messages = body["messages"];
  const bool only_answers = body["context"] && messages && messages.is_one_of("[[]]");
  chat_prompt conversation{.messages_json = only_answers ? "[]" : read_messages(messages)};
  if (const field variables = body["chat_template_kwargs"];
      !variables.members(max_entries).empty()) {
    conversation.variables_json = variables.to_json();
  }
  const bool continues = body["continue_final_message"].boolean().value_or(false);
  const bool opens_turn = body["add_generation_prompt"].boolean().value_or(!continues);
  if (continues && opens_turn) {
    body["continue_final_message"].refuse("needs 'add_generation_prompt' to be false");
  }
  conversation.add_generation_prompt = opens_turn;
  conversation.continues_final_message = continues;
  conversation.tools = read_tool_use(body);
  return conversation;
}

prompt_options read_prompt_options(const field& body) {
  return {.add_special_tokens = body["add_special_tokens"].boolean(),
          .split_special_tokens = body["split_special_tokens"].boolean().value_or(false)};
}

}  // namespace troupe
