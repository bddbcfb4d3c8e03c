#include "http/translation/message_list.hpp"

#include "http/json_writer.hpp"

namespace troupe {
namespace {

void append_after(char separator, std::string& whole, std::string_view part) {
  if (!whole.empty() && !part.empty()) {
    whole += separator;
  }
  whole += part;
}

}  // namespace

void message_list::add_text(std::string_view role, std::string_view text) {
  turn_of(role).content.add_text(text);
}

void message_list::add_message(std::string_view role, message_content content) {
  messages_.push_back({.role = std::string(role), .content = std::move(content)});
}

void message_list::add_reasoning(std::string_view text) {
  if (!text.empty()) {
    append_after('\n', turn_of("assistant").reasoning, text);
  }
}

void message_list::add_call(std::string_view id, std::string_view name,
                            std::string_view arguments_json) {
  std::string call;
  json_writer writer(call);
  writer.begin_object().key("id").text(id).key("type").text("function");
  writer.key("function").begin_object().key("name").text(name);
  writer.key("arguments").raw(arguments_json).end_object().end_object();
  append_json_items(turn_of("assistant").calls_json, call);
}

void message_list::add_result(std::string_view call_id, message_content content) {
  add_message("tool", std::move(content));
  messages_.back().call_id = call_id;
}

std::string_view message_list::last_role() const {
  return messages_.empty() ? "" : std::string_view(messages_.back().role);
}

bool message_list::ends_with_calls() const {
  return !messages_.empty() && !messages_.back().calls_json.empty();
}

std::string message_list::to_json() const {
  std::string out;
  json_writer writer(out);
  for (const message& next : messages_) {
    next.content.write(writer.begin_object().key("role").text(next.role).key("content"));
    if (!next.reasoning.empty()) {
      writer.key("reasoning_content").text(next.reasoning);
    }
    if (!next.calls_json.empty()) {
      writer.key("tool_calls").begin_array().raw(next.calls_json).end_array();
    }
    if (next.role == "tool") {
      writer.key("tool_call_id").text(next.call_id);
    }
    writer.end_object();
  }
  return out;
}

message_list::message& message_list::turn_of(std::string_view role) {
  if (last_role() != role) {
    add_message(role, {});
  }
  return messages_.back();
}

void append_json_items(std::string& list, std::string_view items) {
  append_after(',', list, items);
}

}  // namespace troupe
