#include <limits>

#include "http/json_writer.hpp"
#include "tests/http/api_fixture.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

const std::string chat_fields = R"({"messages": [{"role": "user", "content": "a"}])";
const std::string whole_completion = R"({"prompt": "a"})";
const std::string streamed_completion = R"({"prompt": "a", "stream": true})";
const std::string expected_usage = R"({"prompt_tokens":2,"completion_tokens":3,"total_tokens":5,)"
                                   R"("prompt_tokens_details":{"cached_tokens":1}})";
const std::string expected_timings =
    R"({"queue_ms":1.5,"first_token_ms":2,"paused_ms":3,"total_ms":4000,"steps":5,)"
    R"("preemptions":6,"recomputed_tokens":7,"draft_tokens":8,"accepted_draft_tokens":9})";

/// The payloads of a body that holds nothing but one-line `data:` events.
std::vector<std::string> events_in(std::string_view body) {
  std::vector<std::string> events;
  while (!body.empty()) {
    const std::size_t end = body.find('\n');
    REQUIRE(body.starts_with("data: "));
    REQUIRE(body.substr(end, 2) == "\n\n");
    events.emplace_back(body.substr(6, end - 6));
    body.remove_prefix(end + 2);
  }
  return events;
}

/// The reply to a request whose stream says "x", "" and "y".
reply_part reply_to(std::string_view path, std::string body) {
  api_fixture api;
  const auto open = api.open(path, std::move(body));
  api.last_stream().accept();
  api.last_stream().say("x");
  api.last_stream().say("");
  api.last_stream().finish("y");
  return api.poll(*open);
}

/// The `logprobs` of a reply that is one token: the first half of a character.
std::string logprobs_for(std::string_view path, std::string body) {
  api_fixture api;
  const auto open = api.open(path, std::move(body));
  const float impossible = -std::numeric_limits<float>::infinity();
  api.last_stream().accept();
  api.last_stream().sink(
      choice_delta{.token = {bird_1, impossible, {{letter_a, -0.5F}, {bird_2, -2}}},
                   .text_offset = 7,
                   .finish = finish_reason::length,
                   .summary = fake_summary()});
  return json_document(api.poll(*open).body).root()["choices"].first_item()["logprobs"].to_json();
}

TEST_CASE("a whole chat reply has the message, the usage and the timings") {
  const reply_part reply = reply_to(chat_path, chat_fields + R"(, "return_token_ids": true})");
  CHECK(reply.last);
  CHECK(find_header(reply.head.value().headers, "Content-Type") == "application/json");
  CHECK_THAT(member(reply.body, "id"), mentions("chatcmpl-"));
  CHECK(member(reply.body, "object") == R"("chat.completion")");
  CHECK(member(reply.body, "model") == R"("org/model")");
  CHECK(member(reply.body, "choices") ==
        R"([{"index":0,"message":{"role":"assistant","content":"xy"},"logprobs":null,)"
        R"("finish_reason":"length","stop_reason":null,"token_ids":[1,1,2]}])");
  CHECK(member(reply.body, "prompt_token_ids") == "[1,2]");
  CHECK(member(reply.body, "usage") == expected_usage);
  CHECK(member(reply.body, "timings") == expected_timings);
}

TEST_CASE("rows are written off the I/O thread, in full digits and as valid JSON") {
  api_fixture api;
  const auto open =
      api.open(completion_path, R"({"prompt": "a", "stream": true, "return_logits": true})");
  api.last_stream().accept();
  const float infinity = std::numeric_limits<float>::infinity();
  api.last_stream().sink(
      choice_delta{.token = {.token = letter_a, .logits = {1.0000001F, -infinity, 1e-30F}}});
  CHECK(open->poll().body.empty());
  CHECK_THAT(api.poll(*open).body, mentions(R"("logits":[[1.0000001,null,1e-30]])"));
  CHECK(api.last_stream().acknowledged == 0);
  api.last_stream().sink(error_info{error_kind::timeout, "too late"});
  const reply_part last = api.poll(*open);
  CHECK(api.last_stream().acknowledged == 1);
  CHECK(last.last);
  CHECK_THAT(last.body, mentions("too late"));
}

TEST_CASE("a whole reply that grows past its limit of numbers is refused") {
  api_fixture api;
  const auto open = api.open(chat_path, chat_fields + R"(, "return_logits": true})");
  api.last_stream().accept();
  api.last_stream().sink(choice_delta{
      .token = {.token = letter_a, .logits = std::vector<float>(max_readout_numbers + 1)}});
  CHECK_THAT(error_member(api.poll(*open), "message"), mentions("'stream'"));
}

TEST_CASE("a list of prompts gets its choices in order, each with its reason to stop") {
  api_fixture api;
  const auto open =
      api.open(completion_path, R"({"prompt": ["a", "b"], "return_token_ids": true})");
  const fake_stream& stream = api.last_stream();
  stream.accept();
  stream.sink(choice_delta{1, {space}, "y", 0, finish_reason::stop, token_id{space}});
  stream.sink(
      choice_delta{0, {letter_a}, "x", 0, finish_reason::stop, "END", "", {}, fake_summary()});
  CHECK(member(api.poll(*open).body, "choices") ==
        R"([{"index":0,"text":"x","logprobs":null,"finish_reason":"stop","stop_reason":"END",)"
        R"("prompt_token_ids":[1,2],"token_ids":[1]},)"
        R"({"index":1,"text":"y","logprobs":null,"finish_reason":"stop","stop_reason":3,)"
        R"("prompt_token_ids":[1,2],"token_ids":[3]}])");
}

TEST_CASE("a chat stream has a chunk per token, the role once, and the timings last") {
  const auto events = events_in(reply_to(chat_path, chat_fields + R"(, "stream": true})").body);
  REQUIRE(events.size() == 4);
  CHECK(member(events[0], "object") == R"("chat.completion.chunk")");
  CHECK(member(events[0], "choices") ==
        R"([{"index":0,"delta":{"role":"assistant","content":"x"},"logprobs":null,)"
        R"("finish_reason":null}])");
  CHECK(member(events[1], "choices") ==
        R"([{"index":0,"delta":{"content":""},"logprobs":null,"finish_reason":null}])");
  CHECK_THAT(events[2], mentions(R"("finish_reason":"length")"));
  CHECK(member(events[1], "timings") == "null");
  CHECK(member(events[2], "timings") == expected_timings);
  CHECK(member(events[2], "usage") == "null");
  CHECK(member(events[2], "id") == member(events[0], "id"));
  CHECK(events[3] == "[DONE]");
}

TEST_CASE("the usage chunk comes last if asked for, and running usage with every chunk") {
  const std::string fields = R"({"prompt": "a", "stream": true, "stream_options": )";
  const auto once =
      events_in(reply_to(completion_path, fields + R"({"include_usage": true}})").body);
  REQUIRE(once.size() == 5);
  CHECK(member(once[2], "usage") == "null");
  CHECK(member(once[2], "timings") == "null");
  CHECK(member(once[3], "choices") == "[]");
  CHECK(member(once[3], "usage") == expected_usage);
  CHECK(member(once[3], "timings") == expected_timings);

  const auto running =
      events_in(reply_to(completion_path, fields + R"({"continuous_usage_stats": true}})").body);
  CHECK(member(running.at(1), "usage") ==
        R"({"prompt_tokens":2,"completion_tokens":2,"total_tokens":4})");
}

TEST_CASE("choices open in index order even if a later one has the first token") {
  api_fixture api;
  const auto open = api.open(completion_path,
                             R"({"prompt": ["a", "b"], "stream": true, "return_token_ids": true})");
  api.last_stream().accept();
  api.last_stream().say("late", 1);
  api.last_stream().say("early", 0);
  const auto events = events_in(api.poll(*open).body);
  REQUIRE(events.size() == 3);
  CHECK_THAT(events[0], mentions(R"({"index":0,"text":"",)"));
  CHECK_THAT(events[0], mentions(R"("prompt_token_ids":[1,2],"token_ids":[]})"));
  CHECK_THAT(events[1], mentions(R"({"index":1,"text":"late",)"));
  CHECK_THAT(events[2],
             mentions(R"("early","logprobs":null,"finish_reason":null,"token_ids":[1])"));
}

TEST_CASE("log-probabilities carry raw bytes and only finite numbers") {
  CHECK(
      logprobs_for(chat_path, chat_fields + R"(, "logprobs": true, "top_logprobs": 2})") ==
      R"({"content":[{"token":"�","logprob":-9999,"bytes":[240,159],"top_logprobs":[)"
      R"({"token":"a","logprob":-0.5,"bytes":[97]},{"token":"�","logprob":-2,"bytes":[166]}]}]})");
  CHECK(logprobs_for(completion_path, R"({"prompt": "a", "logprobs": 2})") ==
        R"({"tokens":["�"],"token_logprobs":[-9999],"top_logprobs":[{"a":-0.5,"�":-2}],)"
        R"("text_offset":[7]})");
  CHECK_THAT(logprobs_for(completion_path,
                          R"({"prompt": "a", "logprobs": 2, "return_tokens_as_token_ids": true})"),
             mentions(R"([{"token_id:1":-0.5,"token_id:5":-2,"token_id:4":-9999}])"));
}

TEST_CASE("any text is written as one line of JSON that reads back the same") {
  std::string text = "é🦩\u2028\u0085";
  for (int code = 0; code < 128; ++code) {
    text += static_cast<char>(code);
  }
  std::string out;
  json_writer(out).begin_object().key("text").text(text + "\xff").end_object();
  CHECK(json_document(out).root()["text"].text() == text + "�");
  for (const char* line_break : {"\n", "\r", "\u2028", "\u0085"}) {
    CHECK(out.find(line_break) == std::string::npos);
  }
}

TEST_CASE("a failure before acceptance has its own status, even for a stream") {
  struct expectation {
    error_kind kind;
    int status;
    std::string code;
    std::string should_retry;
  };
  const std::vector<expectation> expectations{
      {error_kind::invalid_input, 400, "null"},
      {error_kind::context_length, 400, R"("context_length_exceeded")"},
      {error_kind::not_found, 404, R"("not_found")"},
      {error_kind::conflict, 409, R"("conflict")", "false"},
      {error_kind::queue_full, 429, R"("queue_full")"},
      {error_kind::timeout, 408, R"("timeout")", "false"},
      {error_kind::cancelled, 499, R"("cancelled")", "false"},
      {error_kind::unavailable, 503, R"("unavailable")"},
      {error_kind::internal, 500, R"("internal_error")"},
  };
  api_fixture api;
  for (const expectation& expected : expectations) {
    const auto open = api.open(completion_path, streamed_completion);
    api.last_stream().sink(error_info{expected.kind, "the cause", "prompt"});
    const reply_part reply = api.poll(*open);
    CHECK(reply.head.value().status == expected.status);
    CHECK(error_member(reply, "code") == expected.code);
    CHECK(error_member(reply, "message") == R"("the cause")");
    CHECK(error_member(reply, "param") == R"("prompt")");
    CHECK(find_header(reply.head->headers, "x-should-retry") == expected.should_retry);
    const bool is_passing = expected.status == 429 || expected.status == 503;
    CHECK(find_header(reply.head->headers, "Retry-After") == (is_passing ? "1" : ""));
  }
}

TEST_CASE("a stream's head follows acceptance, and a later failure is its last event") {
  api_fixture api;
  const auto open = api.open(completion_path, streamed_completion);
  api.last_stream().accept();
  const reply_part start = api.poll(*open);
  CHECK(find_header(start.head.value().headers, "Content-Type").starts_with("text/event-stream"));
  CHECK(start.body.empty());
  CHECK_FALSE(start.last);

  api.last_stream().sink(error_info{error_kind::timeout, "late"});
  open->abort({error_kind::unavailable, "a second ending"});
  const reply_part end = api.poll(*open);
  CHECK(end.last);
  CHECK(events_in(end.body) ==
        std::vector<std::string>{
            R"({"error":{"message":"late","type":"timeout_error","param":null,"code":"timeout"}})",
            "[DONE]"});
}

TEST_CASE("a whole reply that fails midway is only the error") {
  api_fixture api;
  const auto open = api.open(completion_path, whole_completion);
  api.last_stream().accept();
  api.last_stream().say("x");
  CHECK(api.poll(*open).empty());
  api.last_stream().sink(error_info{error_kind::timeout, "late"});
  CHECK(api.poll(*open).head.value().status == 408);
}

TEST_CASE("ready events share one wake and one part, and are acknowledged once passed on") {
  const bool streamed = GENERATE(false, true);
  api_fixture api;
  const auto open = api.open(completion_path, streamed ? streamed_completion : whole_completion);
  const fake_stream& stream = api.last_stream();
  api.wakes = 0;
  stream.accept();
  for (int count = 0; count < 100; ++count) {
    stream.say("x");
  }
  CHECK(api.wakes == 1);
  CHECK(events_in(open->poll().body).size() == (streamed ? 100 : 0));
  CHECK(stream.acknowledged == (streamed ? 0 : 100));
  CHECK(open->poll().empty());
  CHECK(stream.acknowledged == 100);
}

TEST_CASE("a stream's token wakes its connection at once, and a whole reply's only in a batch") {
  const bool streamed = GENERATE(false, true);
  api_fixture api;
  const auto open = api.open(completion_path, streamed ? streamed_completion : whole_completion);
  const fake_stream& stream = api.last_stream();
  stream.accept();
  open->poll();
  api.wakes = 0;
  stream.say("x");
  CHECK(api.wakes == (streamed ? 1 : 0));
  for (int count = 1; count < 32; ++count) {
    stream.say("x");
  }
  CHECK(api.wakes == 1);
  open->poll();
  stream.say("x");
  stream.sink(choice_delta{.finish = finish_reason::stop, .summary = fake_summary()});
  CHECK(api.wakes == 2);
}

TEST_CASE("an abandoned request drops its stream, and later events go nowhere") {
  api_fixture api;
  api.open(completion_path, streamed_completion, {{"X-Request-Id", "job"}});
  CHECK(api.last_stream().dropped);
  api.wakes = 0;
  api.last_stream().accept();
  CHECK(api.wakes == 0);
  CHECK(api.call("POST", "/v1/requests/job/cancel").head.value().status == 404);
}

TEST_CASE("cancelling by a caller's id ends all requests that share it, read or not") {
  api_fixture api;
  const header_list shared{{"X-Request-Id", "job 17/a"}};
  const auto running = api.open(completion_path, whole_completion, shared);
  const auto other = api.open(completion_path, whole_completion, {{"X-Request-Id", "job 18"}});
  const auto unread = api.begin("POST", completion_path, whole_completion, shared);

  CHECK(api.call("POST", "/v1/requests/job%2017%2Fa/cancel").body ==
        R"({"id":"job 17/a","cancelled":2})");
  CHECK(api.poll(*running).head.value().status == 499);
  CHECK(api.poll(*unread).head.value().status == 499);
  CHECK(api.poll(*other).empty());
  CHECK(api.service.opened() == 2);
  CHECK(api.call("POST", "/v1/requests/job%2017%2Fa/cancel").head.value().status == 404);
}

TEST_CASE("a stream is cancelled by its reply's id, which its head already tells") {
  api_fixture api;
  const auto open = api.open(completion_path, streamed_completion);
  api.last_stream().accept();
  api.last_stream().say("x");
  const reply_part start = api.poll(*open);
  const std::string id = json_document(events_in(start.body).at(0)).root()["id"].text();
  CHECK(find_header(start.head.value().headers, "X-Request-Id") == id);
  CHECK(api.call("POST", "/v1/requests/" + id + "/cancel").head.value().status == 200);
  CHECK_THAT(events_in(api.poll(*open).body).at(0), mentions(R"("code":"cancelled")"));
}

}  // namespace
}  // namespace troupe::test
