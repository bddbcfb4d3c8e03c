#include "client/requests.hpp"

#include <nlohmann/json.hpp>

#include "base/json.hpp"

namespace troupe {
namespace {

std::string body_with(const char* key, json input, const answer_wishes& wishes,
                      const client_options& client) {
  json body;
  body["model"] = client.model;
  body[key] = std::move(input);
  body["stream"] = true;
  if (wishes.wants_usage) {
    body["stream_options"]["include_usage"] = true;
  }
  if (wishes.max_tokens) {
    body["max_tokens"] = *wishes.max_tokens;
  }
  for (const std::string& fields : client.fields) {
    body.merge_patch(parse_json(fields, "--extra-body"));
  }
  return body.dump(-1, ' ', /*ensure_ascii=*/false, json::error_handler_t::replace);
}

}  // namespace

std::string chat_body(const std::vector<chat_turn>& messages, const answer_wishes& wishes,
                      const client_options& client) {
  json list = json::array();
  for (const auto& [role, content] : messages) {
    json& message = list.emplace_back();
    message["role"] = role;
    message["content"] = content;
  }
  return body_with("messages", std::move(list), wishes, client);
}

std::string completion_body(const std::string& prompt, const answer_wishes& wishes,
                            const client_options& client) {
  return body_with("prompt", prompt, wishes, client);
}

}  // namespace troupe
