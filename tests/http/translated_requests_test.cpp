#include <fmt/core.h>

#include "tests/http/translation_fixture.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

constexpr std::string_view weather_function =
    R"([{"type": "function", "function": {"name": "f", "description": "d",
         "parameters": {"type": "object"}, "strict": true}}])";

constexpr std::string_view tool_conversation = R"([
  {"role": "system", "content": "s"},
  {"role": "user", "content": "u\nv"},
  {"role": "assistant", "content": "t", "reasoning_content": "r", "tool_calls": [
    {"id": "c1", "type": "function", "function": {"name": "f", "arguments": {"x": 1}}},
    {"id": "c2", "type": "function", "function": {"name": "f", "arguments": {}}}]},
  {"role": "tool", "content": "one", "tool_call_id": "c1"},
  {"role": "tool", "content": "Error: two", "tool_call_id": "c2"},
  {"role": "user", "content": "w"}])";

void check_tool_conversation(const chat_prompt& chat) {
  CHECK(chat.messages_json == as_chat_reads(tool_conversation));
  CHECK(chat.tools.tools_json == compact(weather_function));
  CHECK(chat.tools.choice == tool_choice::named);
  CHECK(chat.tools.name == "f");
  CHECK_FALSE(chat.tools.allows_several);
}

TEST_CASE("a response's items become the conversation that chat would have") {
  const generation_request request = request_of(responses_path, R"({
    "instructions": "s", "input": [
      {"role": "user", "content": [{"type": "input_text", "text": "u"},
                                   {"type": "input_text", "text": "v"}]},
      {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "r"}]},
      {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "t"}]},
      {"type": "function_call", "call_id": "c1", "name": "f", "arguments": "{\"x\": 1}"},
      {"type": "function_call", "call_id": "c2", "name": "f", "arguments": ""},
      {"type": "function_call_output", "call_id": "c1", "output": "one"},
      {"type": "function_call_output", "call_id": "c2",
       "output": [{"type": "input_text", "text": "Error: two"}]},
      {"type": "reasoning", "summary": [], "encrypted_content": "opaque"},
      {"role": "user", "content": "w"}],
    "tools": [{"type": "function", "name": "f", "description": "d", "strict": true,
               "parameters": {"type": "object"}}],
    "tool_choice": {"type": "function", "name": "f"}, "parallel_tool_calls": false,
    "text": {"format": {"type": "json_schema", "name": "n", "schema": {"enum": [1]}}},
    "reasoning": {"effort": "low", "summary": "auto"}, "max_output_tokens": 9, "temperature": 0.5,
    "include": ["reasoning.encrypted_content"], "background": false, "truncation": "disabled",
    "prompt_cache_key": "k", "conversation": null})");
  const chat_prompt chat = chat_of(request);
  check_tool_conversation(chat);
  CHECK(member(chat.variables_json, "reasoning_effort") == R"("low")");
  CHECK(request.constraint.value().source == R"({"enum":[1]})");
  CHECK(request.constraint.value().param == "text.format.schema");
  CHECK(request.default_max_tokens == 9);
  CHECK(request.temperature == 0.5F);
}

TEST_CASE("a message's blocks become the conversation that chat would have") {
  const generation_request request = request_of("/v1/messages?beta=true", R"({
    "system": [{"type": "text", "text": "x-anthropic-billing-header: cch=1"},
               {"type": "text", "text": "s", "cache_control": {"type": "ephemeral"}}],
    "messages": [
      {"role": "user", "content": "u"},
      {"role": "user", "content": [{"type": "text", "text": "v"}]},
      {"role": "assistant", "content": [
        {"type": "thinking", "thinking": "r", "signature": "any"},
        {"type": "redacted_thinking", "data": "opaque"}, {"type": "text", "text": "t"},
        {"type": "tool_use", "id": "c1", "name": "f", "input": {"x": 1}},
        {"type": "tool_use", "id": "c2", "name": "f", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "c1", "content": "one"},
        {"type": "tool_result", "tool_use_id": "c2", "is_error": true,
         "content": [{"type": "text", "text": "two"}]},
        {"type": "text", "text": "w"}]}],
    "tools": [{"name": "f", "description": "d", "input_schema": {"type": "object"},
               "strict": true}],
    "tool_choice": {"type": "tool", "name": "f", "disable_parallel_tool_use": true},
    "thinking": {"type": "enabled", "budget_tokens": 7}, "max_tokens": 9, "top_k": 4,
    "stop_sequences": ["z"], "metadata": {"user_id": "ann"},
    "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    "output_config": {"effort": "max",
                      "format": {"type": "json_schema", "schema": {"enum": [1]}}}})");
  const chat_prompt chat = chat_of(request);
  check_tool_conversation(chat);
  CHECK_FALSE(chat.continues_final_message);
  CHECK(chat.variables_json ==
        R"({"enable_thinking":true,"thinking":true,"reasoning_effort":"max"})");
  CHECK(request.thinking_budget == 7);
  CHECK(request.constraint.value().source == R"({"enum":[1]})");
  CHECK(request.default_max_tokens == 9);
  CHECK(request.top_k == 4);
  CHECK(request.stop == std::vector<std::string>{"z"});
}

TEST_CASE("every tool_choice has its counterpart") {
  const auto for_response = [](std::string_view choice) {
    const std::string body = response_body(fmt::format(
        R"("tools": [{{"type": "function", "name": "f"}}, {{"type": "function", "name": "g"}}],
           "tool_choice": {})",
        choice));
    return chat_of(request_of(responses_path, body)).tools;
  };
  CHECK(for_response("null").choice == tool_choice::automatic);
  CHECK(for_response(R"("none")").choice == tool_choice::none);
  CHECK(for_response(R"("required")").choice == tool_choice::required);
  const tool_use allowed = for_response(R"({"type": "allowed_tools", "mode": "required",
                                            "tools": [{"type": "function", "name": "g"}]})");
  CHECK(allowed.choice == tool_choice::required);
  CHECK(allowed.tools_json == R"([{"type":"function","function":{"name":"g"}}])");

  const auto for_message = [](std::string_view type) {
    const std::string body = message_body(fmt::format(
        R"("tools": [{{"name": "f", "input_schema": {{}}}}], "tool_choice": {{"type": "{}"}})",
        type));
    return chat_of(request_of(messages_path, body)).tools.choice;
  };
  CHECK(for_message("auto") == tool_choice::automatic);
  CHECK(for_message("any") == tool_choice::required);
  CHECK(for_message("none") == tool_choice::none);
}

TEST_CASE("a final assistant message is a prefill, unless it is empty") {
  for (const std::string_view prefill : {"b", ""}) {
    const std::string body =
        fmt::format(R"({{"max_tokens": 1, "messages": [{{"role": "user", "content": "a"}},
                        {{"role": "assistant", "content": "{}"}}]}})",
                    prefill);
    const chat_prompt chat = chat_of(request_of(messages_path, body));
    CHECK(chat.continues_final_message == !prefill.empty());
    CHECK(chat.add_generation_prompt == prefill.empty());
  }
}

TEST_CASE("a response refuses what it cannot honour, and names the field") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"{}", "input"},
      {R"({"input": []})", "input"},
      {R"({"input": [{"type": "item_reference", "id": "x"}]})", "input[0].type"},
      {R"({"input": [{"role": "user", "content": [{"type": "input_file"}]}]})",
       "input[0].content[0].type"},
      {R"({"input": [{"type": "function_call", "call_id": "c", "name": "f", "arguments": "1"}]})",
       "input[0].arguments"},
      {response_body(R"("background": true)"), "background"},
      {response_body(R"("conversation": "c")"), "conversation"},
      {response_body(R"("truncation": "auto")"), "truncation"},
      {response_body(R"("include": ["message.output_text.logprobs"])"), "include[0]"},
      {response_body(R"("tools": [{"type": "web_search"}])"), "tools[0].type"},
      {response_body(R"("tool_choice": "any")"), "tool_choice"},
      {response_body(R"("tool_choice": {"type": "mcp"})"), "tool_choice.type"},
      {response_body(R"("text": {"format": {"type": "json_schema"}})"), "text.format.schema"},
      {response_body(R"("reasoning": {"effort": "huge"})"), "reasoning.effort"},
      {response_body(R"("metadata": {"k": 1})"), "metadata.k"},
      {response_body(R"("top_p": 2)"), "top_p"},
  };
  api_fixture api;
  for (const auto& [body, param] : cases) {
    INFO(body);
    const reply_part reply = api.call("POST", responses_path, body);
    CHECK(reply.head.value().status == 400);
    CHECK(error_member(reply, "param") == fmt::format("\"{}\"", param));
  }
}

TEST_CASE("a message refuses what it cannot honour, and names the field") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"messages": [{"role": "user", "content": "a"}]})", "max_tokens"},
      {R"({"messages": []})", "messages"},
      {R"({"messages": [{"role": "tool", "content": "a"}]})", "messages[0].role"},
      {R"({"messages": [{"role": "user", "content": [{"type": "document"}]}]})",
       "messages[0].content[0].type"},
      {R"({"messages": [{"role": "assistant", "content": [
           {"type": "tool_use", "id": "c", "name": "f", "input": {}}]}]})",
       "messages"},
      {message_body(R"("tools": [{"type": "bash_20250124", "name": "bash"}])"), "tools[0].type"},
      {message_body(R"("tools": [{"name": "f", "input_schema": 1}])"), "tools[0].input_schema"},
      {message_body(R"("thinking": {"type": "enabled"})"), "thinking.budget_tokens"},
      {message_body(R"("stop_sequences": [""])"), "stop_sequences[0]"},
      {message_body(R"("mcp_servers": [{}])"), "mcp_servers"},
      {message_body(R"("return_loss": true)"), "return_loss"},
      {message_body(R"("prompt_logprobs": 0)"), "prompt_logprobs"},
      {message_body(R"("context_management": {"edits": [{"type": "compact"}]})"),
       "context_management.edits[0].type"},
  };
  api_fixture api;
  for (const auto& [body, param] : cases) {
    INFO(body);
    const reply_part reply = api.call("POST", messages_path, body);
    CHECK(reply.head.value().status == 400);
    CHECK_THAT(error_member(reply, "message"), mentions(fmt::format("'{}'", param)));
  }
}

}  // namespace
}  // namespace troupe::test
