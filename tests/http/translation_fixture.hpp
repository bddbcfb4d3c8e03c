#pragma once

// For the tests of the Responses and Messages APIs, which are translated to chat and back.

#include <fmt/core.h>

#include "tests/http/api_fixture.hpp"

namespace troupe::test {

constexpr std::string_view responses_path = "/v1/responses";
constexpr std::string_view messages_path = "/v1/messages";

inline std::string response_body(std::string_view fields = R"("stream": false)") {
  return fmt::format(R"({{"input": "a", {}}})", fields);
}

inline std::string message_body(std::string_view fields = R"("stream": false)") {
  return fmt::format(R"({{"max_tokens": 3, "messages": [{{"role": "user", "content": "a"}}], {}}})",
                     fields);
}

inline std::string compact(std::string_view array) {
  return json_document::of_array(array, "expected").root().to_json();
}

inline generation_request request_of(std::string_view path, std::string body) {
  api_fixture api;
  const auto open = api.open(path, std::move(body));
  return api.last_stream().request;
}

inline chat_prompt chat_of(const generation_request& request) {
  return std::get<chat_prompt>(request.prompts.at(0));
}

inline std::string as_chat_reads(std::string_view messages) {
  return chat_of(request_of(chat_path, fmt::format(R"({{"messages": {}}})", messages)))
      .messages_json;
}

}  // namespace troupe::test
