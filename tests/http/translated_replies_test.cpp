#include <fmt/core.h>

#include "tests/http/translation_fixture.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

constexpr std::size_t any_size = 1000;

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
