#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "http/openai/message_content.hpp"

namespace troupe {

/// Gathers another API's items or blocks into chat messages. What the assistant thinks, says and
/// calls in a row is one message, as it is in chat.
class message_list {
public:
  /// Goes on in the last message, after a line break, if that has the same role.
  void add_text(std::string_view role, std::string_view text);
  void add_user_image(const field& part) { turn_of("user").content.add_image(part); }
  void add_message(std::string_view role, message_content content);
  void add_reasoning(std::string_view text);
  void add_call(std::string_view id, std::string_view name, std::string_view arguments_json);
  void add_result(std::string_view call_id, message_content content);

  std::string_view last_role() const;
  bool ends_with_calls() const;

  /// JSON objects with commas between and no brackets around, so that lists can be joined.
  std::string to_json() const;

private:
  struct message {
    std::string role;
    message_content content;
    std::string reasoning;
    std::string calls_json;
    std::string call_id;
  };

  message& turn_of(std::string_view role);

  std::vector<message> messages_;
};

/// Appends to one list of JSON values with commas between them another, where either may be empty.
void append_json_items(std::string& list, std::string_view items);

}  // namespace troupe
