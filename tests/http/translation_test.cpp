#include <fmt/core.h>

#include "http/responses/store.hpp"
#include "tests/http/api_fixture.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

constexpr std::string_view responses_path = "/v1/responses";
constexpr std::string_view messages_path = "/v1/messages";
constexpr std::size_t any_size = 1000;

std::string response_body(std::string_view fields = R"("stream": false)") {
  return fmt::format(R"({{"input": "a", {}}})", fields);
}

std::string message_body(std::string_view fields = R"("stream": false)") {
  return fmt::format(R"({{"max_tokens": 3, "messages": [{{"role": "user", "content": "a"}}], {}}})",
                     fields);
}

std::string compact(std::string_view array) {
  return json_document::of_array(array, "expected").root().to_json();
}

generation_request request_of(std::string_view path, std::string body) {
  api_fixture api;
  const auto open = api.open(path, std::move(body));
  return api.last_stream().request;
}

chat_prompt chat_of(const generation_request& request) {
  return std::get<chat_prompt>(request.prompts.at(0));
}

choice_delta ending(finish_reason finish) {
  choice_delta delta{.finish = finish, .summary = fake_summary()};
  delta.summary->usage.reasoning_tokens = 2;
  return delta;
}

using script = std::vector<stream_event>;

/// Thinks, speaks and makes two calls, with kinds that change inside a delta.
script busy_answer() {
  return {choice_delta{.reasoning = "hm"},
          choice_delta{},
          choice_delta{.text = "So", .reasoning = "m"},
          choice_delta{.text = ".", .tool_calls = {{0, "c1", "f", ""}}},
          choice_delta{.tool_calls = {{0, "", "", R"({"x":)"}}},
          choice_delta{.tool_calls = {{0, "", "", "1}"}, {1, "c2", "g", "{}"}}},
          ending(finish_reason::tool_calls)};
}

script cut_off_call() {
  return {choice_delta{.text = "So", .tool_calls = {{0, "c1", "f", R"({"x":)"}}},
          ending(finish_reason::length)};
}

script plain_answer() {
  return {choice_delta{.text = "b"}, ending(finish_reason::stop)};
}

script failing_answer() {
  return {choice_delta{.text = "b"}, error_info{error_kind::timeout, "too late"}};
}

std::string play(api_fixture& api, std::string_view path, std::string body, const script& events) {
  const auto open = api.open(path, std::move(body));
  api.last_stream().accept();
  std::ranges::for_each(events, api.last_stream().sink);
  const reply_part reply = api.poll(*open);
  REQUIRE(reply.last);
  return reply.body;
}

std::string play(std::string_view path, std::string body, const script& events) {
  api_fixture api;
  return play(api, path, std::move(body), events);
}

std::string text_member(std::string_view object, std::string_view key) {
  return json_document(object).root()[key].text();
}

/// The payloads of a stream, each of which has to be named after its type.
std::vector<std::string> typed_events_in(std::string_view body) {
  std::vector<std::string> events;
  while (!body.empty()) {
    const std::size_t data = body.find("\ndata: ") + 7;
    const std::string& event = events.emplace_back(body.substr(data, body.find("\n\n") - data));
    const std::string whole =
        fmt::format("event: {}\ndata: {}\n\n", text_member(event, "type"), event);
    REQUIRE(body.substr(0, whole.size()) == whole);
    body.remove_prefix(whole.size());
  }
  return events;
}

/// A line for each event: its type without `prefix`, and whichever of `keys` it has.
std::string outline(const std::vector<std::string>& events, std::string_view prefix,
                    const std::vector<std::string_view>& keys) {
  std::string lines;
  for (const std::string& event : events) {
    const std::string type = text_member(event, "type");
    lines += '\n' + type.substr(type.starts_with(prefix) ? prefix.size() : 0);
    for (const std::string_view key : keys) {
      if (const std::string value = member(event, key); value != "null") {
        lines += ' ' + value;
      }
    }
  }
  return lines;
}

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

std::string as_chat_reads(std::string_view messages) {
  return chat_of(request_of(chat_path, fmt::format(R"({{"messages": {}}})", messages)))
      .messages_json;
}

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

TEST_CASE("a response's events open, fill and close each item in turn") {
  const auto events =
      typed_events_in(play(responses_path, response_body(R"("stream": true)"), busy_answer()));
  CHECK(outline(events, "response.", {"output_index", "delta", "text", "arguments"}) == R"(
created
in_progress
output_item.added 0
content_part.added 0
reasoning_text.delta 0 "hm"
reasoning_text.delta 0 "m"
reasoning_text.done 0 "hmm"
content_part.done 0
output_item.done 0
output_item.added 1
content_part.added 1
output_text.delta 1 "So"
output_text.delta 1 "."
output_text.done 1 "So."
content_part.done 1
output_item.done 1
output_item.added 2
function_call_arguments.delta 2 "{\"x\":"
function_call_arguments.delta 2 "1}"
function_call_arguments.done 2 "{\"x\":1}"
output_item.done 2
output_item.added 3
function_call_arguments.delta 3 "{}"
function_call_arguments.done 3 "{}"
output_item.done 3
completed)");
  for (std::size_t index = 0; index < events.size(); ++index) {
    CHECK(member(events[index], "sequence_number") == std::to_string(index));
  }
  CHECK(member(member(events.back(), "response"), "output") ==
        fmt::format("[{},{},{},{}]", member(events[8], "item"), member(events[15], "item"),
                    member(events[20], "item"), member(events[24], "item")));
}

TEST_CASE("a whole response has the items, the usage and the metadata") {
  const std::string reply =
      play(responses_path, response_body(R"("metadata": {"k": "v"})"), busy_answer());
  CHECK(member(reply, "output") == compact(fmt::format(R"([
    {{"id": "rs{0}_0", "type": "reasoning", "status": "completed", "summary": [],
      "content": [{{"type": "reasoning_text", "text": "hmm"}}]}},
    {{"id": "msg{0}_1", "type": "message", "status": "completed", "role": "assistant",
      "content": [{{"type": "output_text", "annotations": [], "logprobs": [], "text": "So."}}]}},
    {{"id": "fc{0}_2", "type": "function_call", "status": "completed", "call_id": "c1",
      "name": "f", "arguments": "{{\"x\":1}}"}},
    {{"id": "fc{0}_3", "type": "function_call", "status": "completed", "call_id": "c2",
      "name": "g", "arguments": "{{}}"}}])",
                                                       text_member(reply, "id").substr(4))));
  CHECK(text_member(reply, "status") == "completed");
  CHECK(member(reply, "metadata") == R"({"k":"v"})");
  CHECK(member(reply, "usage") ==
        R"({"input_tokens":2,"input_tokens_details":{"cached_tokens":1,"cache_write_tokens":0},)"
        R"("output_tokens":3,"output_tokens_details":{"reasoning_tokens":2},"total_tokens":5})");
}

TEST_CASE("a response that is cut off is incomplete, and can be continued without its call") {
  api_fixture api;
  const std::string last =
      typed_events_in(play(api, responses_path, response_body(R"("stream": true)"), cut_off_call()))
          .back();
  const std::string response = member(last, "response");
  CHECK(text_member(last, "type") == "response.incomplete");
  CHECK(member(response, "incomplete_details") == R"({"reason":"max_output_tokens"})");
  const json_document parsed(response);
  CHECK(parsed.root()["output"].items(any_size).at(0)["status"].text() == "completed");
  CHECK(parsed.root()["output"].items(any_size).at(1)["status"].text() == "incomplete");

  play(api, responses_path, response_body(R"("previous_response_id": )" + member(response, "id")),
       plain_answer());
  CHECK(chat_of(api.last_stream().request).messages_json == as_chat_reads(R"([
    {"role": "user", "content": "a"}, {"role": "assistant", "content": "So"},
    {"role": "user", "content": "a"}])"));
}

TEST_CASE("a failure ends a stream of either API with its own events") {
  const auto events =
      typed_events_in(play(responses_path, response_body(R"("stream": true)"), failing_answer()));
  CHECK(outline({events.end() - 2, events.end()}, "response.",
                {"sequence_number", "code", "message"}) == R"(
error 5 "timeout" "too late"
failed 6)");
  CHECK(text_member(member(events.back(), "response"), "status") == "failed");

  CHECK(typed_events_in(play(messages_path, message_body(R"("stream": true)"), failing_answer()))
            .back() == R"({"type":"error","error":{"type":"timeout_error","message":"too late"}})");
}

TEST_CASE("a chain of responses keeps its turns past a deletion, but not its instructions") {
  api_fixture api;
  const std::string first =
      play(api, responses_path, response_body(R"("instructions": "old")"), busy_answer());
  const std::string after_first = R"("previous_response_id": )" + member(first, "id");
  const std::string second = play(api, responses_path, "{" + after_first + R"(, "input": [
    {"type": "function_call_output", "call_id": "c1", "output": "one"}]})",
                                  plain_answer());

  const std::string path = "/v1/responses/" + text_member(first, "id");
  CHECK(api.call("GET", path).body == first);
  CHECK(member(api.call("DELETE", path).body, "deleted") == "true");
  CHECK(api.call("GET", path).head.value().status == 404);
  CHECK(api.call("DELETE", path).head.value().status == 404);
  CHECK(error_member(api.call("POST", responses_path, response_body(after_first)), "param") ==
        R"("previous_response_id")");

  const std::string third =
      play(api, responses_path,
           response_body(R"("instructions": "new", "store": false, "previous_response_id": )" +
                         member(second, "id")),
           plain_answer());
  CHECK(chat_of(api.last_stream().request).messages_json == as_chat_reads(R"([
    {"role": "system", "content": "new"}, {"role": "user", "content": "a"},
    {"role": "assistant", "content": "So.", "reasoning_content": "hmm", "tool_calls": [
      {"id": "c1", "type": "function", "function": {"name": "f", "arguments": {"x": 1}}},
      {"id": "c2", "type": "function", "function": {"name": "g", "arguments": {}}}]},
    {"role": "tool", "content": "one", "tool_call_id": "c1"},
    {"role": "assistant", "content": "b"}, {"role": "user", "content": "a"}])"));
  CHECK(api.call("GET", "/v1/responses/" + text_member(third, "id")).head.value().status == 404);
}

TEST_CASE("the store forgets its oldest responses, and counts the turns that are continued") {
  constexpr std::size_t limit_bytes = 35'000;
  const std::string large(10'000, 'x');
  response_store store(limit_bytes);
  store.add("a", large, nullptr, large);
  store.add("b", large, store.turn_to_continue("a"), "1");
  CHECK(store.response_json("a") == large);
  store.add("c", large, store.turn_to_continue("b"), "2");
  CHECK_THAT(error_of([&] { store.response_json("a"); }), mentions("no stored response"));
  CHECK(conversation_until(*store.turn_to_continue("c")) == large + ",1,2");
  CHECK(store.size_bytes() > 3 * large.size());
  CHECK(store.size_bytes() <= limit_bytes);
  store.remove("b");
  store.remove("c");
  CHECK(store.size_bytes() == 0);
}

TEST_CASE("a long chain takes memory in proportion to its length, and goes without recursion") {
  constexpr std::size_t turns = 100'000;
  response_store store;
  store.add("0", "{}", nullptr, "{}");
  for (std::size_t turn = 1; turn < turns; ++turn) {
    const std::string previous = std::to_string(turn - 1);
    store.add(std::to_string(turn), "{}", store.turn_to_continue(previous), "{}");
    store.remove(previous);
  }
  CHECK(store.size_bytes() < 300 * turns);
  store.remove(std::to_string(turns - 1));
  CHECK(store.size_bytes() == 0);
}

TEST_CASE("a message's events open, fill and close each block in turn") {
  const auto events = typed_events_in(
      play(messages_path, message_body(R"("stream": true, "thinking": {"type": "adaptive"})"),
           busy_answer()));
  CHECK(outline(events, "content_block_", {"index", "content_block", "delta"}) ==
        R"(
message_start
start 0 {"type":"thinking","thinking":"","signature":""}
delta 0 {"type":"thinking_delta","thinking":"hm"}
delta 0 {"type":"thinking_delta","thinking":"m"}
delta 0 {"type":"signature_delta","signature":)" +
            member(member(events.front(), "message"), "id") + R"(}
stop 0
start 1 {"type":"text","text":""}
delta 1 {"type":"text_delta","text":"So"}
delta 1 {"type":"text_delta","text":"."}
stop 1
start 2 {"type":"tool_use","id":"c1","name":"f","input":{}}
delta 2 {"type":"input_json_delta","partial_json":"{\"x\":"}
delta 2 {"type":"input_json_delta","partial_json":"1}"}
stop 2
start 3 {"type":"tool_use","id":"c2","name":"g","input":{}}
delta 3 {"type":"input_json_delta","partial_json":"{}"}
stop 3
message_delta {"stop_reason":"tool_use","stop_sequence":null}
message_stop)");
}

TEST_CASE("a whole message hides thinking that was not asked for, and counts the cache apart") {
  const std::string reply = play(messages_path, message_body(), busy_answer());
  CHECK(member(reply, "content") == compact(R"([{"type": "text", "text": "So."},
    {"type": "tool_use", "id": "c1", "name": "f", "input": {"x": 1}},
    {"type": "tool_use", "id": "c2", "name": "g", "input": {}}])"));
  CHECK(member(reply, "usage") ==
        R"({"input_tokens":1,"cache_read_input_tokens":1,"cache_creation_input_tokens":0,)"
        R"("output_tokens":3,"output_tokens_details":{"thinking_tokens":2}})");
}

TEST_CASE("a message is well formed however it ends") {
  const std::string cut = play(messages_path, message_body(), cut_off_call());
  CHECK(text_member(cut, "stop_reason") == "max_tokens");
  CHECK_THAT(member(cut, "content"), mentions(R"("name":"f","input":{})"));

  const std::string empty = play(messages_path, message_body(), {ending(finish_reason::stop)});
  CHECK(text_member(empty, "stop_reason") == "end_turn");
  CHECK(member(empty, "content") == R"([{"type":"text","text":""}])");

  const std::string full =
      play(messages_path, R"({"max_tokens": 99, "messages": [{"role": "user", "content": "a"}]})",
           {ending(finish_reason::length)});
  CHECK(text_member(full, "stop_reason") == "model_context_window_exceeded");
}

TEST_CASE("every error under /v1/messages has Anthropic's shape") {
  const auto check = [](const reply_part& reply, int status, std::string_view type) {
    INFO(reply.body);
    CHECK(reply.head.value().status == status);
    CHECK(text_member(reply.body, "type") == "error");
    CHECK(text_member(member(reply.body, "error"), "type") == type);
  };
  api_fixture api({"key"});
  const header_list key{{"X-Api-Key", "key"}};
  check(api.call("POST", messages_path, "{}", {{"x-api-key", "no"}}), 401, "authentication_error");
  check(api.call("POST", messages_path, "{", key), 400, "invalid_request_error");
  check(api.call("GET", messages_path, "", key), 405, "invalid_request_error");
  check(api.call("POST", "/v1/messages/batches", "", key), 404, "not_found_error");
  check(api.call("POST", "/v1/messages/count_tokens", message_body(R"("model": "x")"), key), 404,
        "not_found_error");
  check(api.routes.refuse({.path = "/v1/messages"}, refusal_reply(413, "", "big"))->poll(), 413,
        "request_too_large");

  const auto open = api.open(messages_path, message_body(), key);
  api.last_stream().sink(error_info{error_kind::queue_full, "full"});
  const reply_part full = api.poll(*open);
  check(full, 429, "rate_limit_error");
  CHECK(find_header(full.head.value().headers, "Retry-After") == "1");
}

}  // namespace
}  // namespace troupe::test
