#include <fmt/core.h>

#include "tests/http/api_fixture.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

generation_request translated(std::string_view path, std::string body) {
  api_fixture api;
  api.open(path, std::move(body));
  return api.last_stream().request;
}

/// A later key replaces an earlier one, so `fields` may override the prompt.
std::string with_prompts(std::string_view fields) {
  return fmt::format(R"({{"prompt": "ab", "messages": [{{"role": "user"}}], {}}})", fields);
}

generation_request completion_with(std::string_view fields) {
  return translated(completion_path, with_prompts(fields));
}

generation_request chat_with(std::string_view fields) {
  return translated(chat_path, with_prompts(fields));
}

std::string normalized(std::string_view messages) {
  const auto request = chat_with(fmt::format(R"("messages": {})", messages));
  return std::get<chat_prompt>(request.prompts.at(0)).messages_json;
}

/// The `param` of the 400 that the fields get.
std::string refused_param(std::string_view path, std::string_view fields) {
  api_fixture api;
  const reply_part reply = api.call("POST", path, with_prompts(fields));
  if (!reply.head || reply.head->status != 400 || api.service.opened() > 0) {
    return "(not refused)";
  }
  return json_document(reply.body).root()["error"]["param"].text();
}

/// `count` copies of `pattern` with commas between, where `{}` is the copy's index.
std::string list_of(int count, std::string_view pattern) {
  std::string text;
  for (int index = 0; index < count; ++index) {
    text.append(index == 0 ? "" : ",").append(fmt::format(fmt::runtime(pattern), index));
  }
  return text;
}

TEST_CASE("a level of effort sets a budget and tells the template, and yields to the caller") {
  const auto variables_of = [](const generation_request& request) {
    return std::get<chat_prompt>(request.prompts.at(0)).variables_json;
  };
  const auto none = chat_with(R"("reasoning_effort": "none")");
  CHECK(none.thinking_budget == 0);
  CHECK(variables_of(none) == R"({"reasoning_effort":"none","enable_thinking":false})");
  const auto low = chat_with(
      R"("reasoning_effort": "low", "thinking_token_budget": 5, "chat_template_kwargs": {"a": 1})");
  CHECK(low.thinking_budget == 5);
  CHECK(variables_of(low) == R"({"reasoning_effort":"low","enable_thinking":true,"a":1})");
}

TEST_CASE("every field reaches the engine's request") {
  const auto request = completion_with(R"(
    "model": "alias", "temperature": 0.5, "top_p": 0.25, "top_k": 7, "seed": 9, "logprobs": 3,
    "logit_bias": {"5": -1.5, "6": 1e9}, "max_tokens": 4.0, "stop": ["x", "yz"], "ignore_eos": true,
    "stop_token_ids": [2], "skip_special_tokens": false, "add_special_tokens": false,
    "split_special_tokens": true, "cache_salt": "pepper", "timeout_ms": 1500,
    "first_token_timeout_ms": 2.5)");
  CHECK(std::get<std::string>(request.prompts.at(0)) == "ab");
  CHECK(request.temperature == 0.5F);
  CHECK(request.top_p == 0.25F);
  CHECK(request.top_k == 7);
  CHECK(request.seed == 9U);
  CHECK(request.top_logprobs == 3);
  REQUIRE(request.logit_bias.size() == 2);
  CHECK(request.logit_bias[0].token == 5);
  CHECK(request.logit_bias[0].bias == -1.5F);
  CHECK(request.logit_bias[1].bias == 100);
  CHECK(request.max_tokens == 4);
  CHECK(request.stop == std::vector<std::string>{"x", "yz"});
  CHECK(request.stop_token_ids == std::vector<token_id>{2});
  CHECK(request.ignore_eos);
  CHECK_FALSE(request.skip_special_tokens);
  CHECK(request.encoding.add_special_tokens == false);
  CHECK(request.encoding.split_special_tokens);
  CHECK(request.cache_salt == "pepper");
  CHECK((request.timeout == 1500ms));
  CHECK((request.first_token_timeout == 2500us));
  CHECK((request.arrival == api_fixture().arrival));
}

TEST_CASE("min_p and the penalties reach the engine's request on both routes") {
  const auto request =
      translated(GENERATE(as<std::string_view>(), completion_path, chat_path), with_prompts(R"(
    "min_p": 0.25, "repetition_penalty": 1.5, "frequency_penalty": -2, "presence_penalty": 2)"));
  CHECK(request.min_p == 0.25F);
  CHECK(request.repetition_penalty == 1.5F);
  CHECK(request.frequency_penalty == -2);
  CHECK(request.presence_penalty == 2);
}

TEST_CASE("the tenant is the valid key that was presented, else the user") {
  const auto tenant = [](const std::vector<std::string>& keys, header_list headers, int user) {
    api_fixture api(keys);
    api.open(chat_path, with_prompts(fmt::format(R"("user": "{}")", user)), std::move(headers));
    return api.last_stream().request.tenant;
  };
  const http_header first{"Authorization", "Bearer first"};
  const http_header second{"Authorization", "Bearer second"};
  CHECK(tenant({}, {}, 1) == tenant({}, {}, 1));
  CHECK(tenant({}, {}, 1) != tenant({}, {}, 2));
  CHECK(tenant({}, {first}, 1) == tenant({}, {first}, 2));
  CHECK(tenant({}, {first}, 1) != tenant({}, {second}, 1));
  CHECK(tenant({"first"}, {{"x-api-key", "made up"}, first}, 1) == tenant({}, {first}, 2));
  CHECK_THAT(tenant({}, {first}, 1), !mentions("first"));
}

TEST_CASE("of two spellings of one token in logit_bias, the later counts") {
  const auto biases = chat_with(R"("logit_bias": {"5": 1, "05": 2})").logit_bias;
  REQUIRE(biases.size() == 1);
  CHECK(biases[0].bias == 2);
}

TEST_CASE("null means absent, and unknown keys and neutral values are ignored") {
  const auto request = chat_with(R"(
    "model": "", "temperature": null, "seed": null, "stop": null, "stream_options": null,
    "logit_bias": null, "max_tokens": null, "prediction": null, "made_up": {"by": ["a client"]},
    "n": 1, "min_p": null, "length_penalty": 1.0, "tools": [], "tool_choice": "auto",
    "response_format": {"type": "text"}, "echo": false, "suffix": "", "top_logprobs": 0)");
  CHECK_FALSE(request.temperature);
  CHECK_FALSE(request.min_p);
  CHECK_FALSE(request.repetition_penalty);
  CHECK(request.frequency_penalty == 0);
  CHECK(request.presence_penalty == 0);
  CHECK_FALSE(request.seed);
  CHECK_FALSE(request.max_tokens);
  CHECK_FALSE(request.default_max_tokens);
  CHECK_FALSE(request.top_logprobs);
  CHECK(request.stop.empty());
  CHECK(request.skip_special_tokens);
}

TEST_CASE("edge values mean what OpenAI and vLLM make of them") {
  CHECK(completion_with(R"("logprobs": false)").default_max_tokens == 16);
  CHECK(chat_with(R"("max_completion_tokens": 5, "max_tokens": 9)").max_tokens == 5);
  CHECK(chat_with(R"("top_k": -1)").top_k == 0);
  CHECK(chat_with(R"("top_p": 0)").top_p == 0.0F);
  CHECK(chat_with(R"("seed": 3.0)").seed == 3);
  CHECK(chat_with(R"("temperature": 1e-30)").temperature == 0.0F);
  CHECK(chat_with(R"("stop": "x")").stop == std::vector<std::string>{"x"});
  CHECK(chat_with(R"("stop": [])").stop.empty());
  CHECK(chat_with(R"("logprobs": true)").top_logprobs == 0);
  CHECK(chat_with(R"("logprobs": true, "top_logprobs": 20)").top_logprobs == 20);
  CHECK(chat_with(R"("seed": 18446744073709551615)").seed == UINT64_MAX);
  CHECK(chat_with(R"("seed": -9223372036854775803)").seed == 0x8000000000000005U);
}

TEST_CASE("a prompt is a text, token ids, or a list of either") {
  using ids = std::vector<token_id>;
  CHECK(completion_with(R"("prompt": [1, 2])").prompts.size() == 1);
  CHECK(std::get<ids>(completion_with(R"("prompt": [1, 2])").prompts.at(0)) == ids{1, 2});
  CHECK(std::get<ids>(completion_with(R"("prompt": [[1], [2]])").prompts.at(1)) == ids{2});
  CHECK(std::get<std::string>(completion_with(R"("prompt": ["a", "b"])").prompts.at(1)) == "b");
  CHECK(completion_with(R"("prompt": [)" + list_of(1024, "[{}]") + "]").prompts.size() == 1024);
}

TEST_CASE("messages reach the template with text content and their keys in order") {
  CHECK(
      normalized(R"([{"name": "é", "role": "developer", "content": null, "x": [1], "y": null}])") ==
      R"([{"name":"é","role":"developer","content":"","x":[1],"y":null}])");
  CHECK(normalized(R"([{"role": "user", "content": [{"type": "text", "text": ""}, "a",
                                                    {"type": "text", "text": "b"}]}])") ==
        R"([{"role":"user","content":"\na\nb"}])");
  CHECK(normalized(R"([{"role": "assistant", "tool_calls": []}])") ==
        R"([{"role":"assistant","content":""}])");
  CHECK(normalized(R"([{"role": "assistant", "content": "", "tool_calls": [
            {"function": {"arguments": "{\"z\": 1, \"a\": null}", "name": "f"}, "id": "1"},
            {"function": {"name": "g"}}]}])") ==
        R"([{"role":"assistant","content":"","tool_calls":[)"
        R"({"function":{"arguments":{"z":1,"a":null},"name":"f"},"id":"1"},)"
        R"({"function":{"name":"g","arguments":{}}}]}])");

  const auto request =
      chat_with(R"("chat_template_kwargs": {"z": false, "a": 1}, "add_generation_prompt": false)");
  CHECK(std::get<chat_prompt>(request.prompts.at(0)).variables_json == R"({"z":false,"a":1})");
  CHECK_FALSE(std::get<chat_prompt>(request.prompts.at(0)).add_generation_prompt);
}

TEST_CASE("a wrong, oversized or unsupported field is refused by name") {
  using cases = std::vector<std::pair<std::string, std::string>>;
  const cases for_both{
      {R"("model": 5)", "model"},
      {R"("temperature": -1)", "temperature"},
      {R"("temperature": [1])", "temperature"},
      {R"("top_p": 1.5)", "top_p"},
      {R"("top_k": -2)", "top_k"},
      {R"("seed": 18446744073709551616)", "seed"},
      {R"("max_tokens": -1)", "max_tokens"},
      {R"("max_tokens": 1.5)", "max_tokens"},
      {R"("max_completion_tokens": 4294967297)", "max_completion_tokens"},
      {R"("stop": {"at": "x"})", "stop"},
      {R"("stop": ["x", ""])", "stop[1]"},
      {R"("stop": ")" + std::string(1025, 'x') + '"', "stop"},
      {R"("stop": [)" + list_of(65, R"("{}")") + "]", "stop"},
      {R"("stop_token_ids": [1, 2147483648])", "stop_token_ids[1]"},
      {R"("logit_bias": {"1x": 1})", "logit_bias.1x"},
      {R"("logit_bias": {"4294967297": 1})", "logit_bias.4294967297"},
      {R"("logit_bias": {"1": "high"})", "logit_bias.1"},
      {R"("logit_bias": {)" + list_of(4097, R"("{}": 1)") + "}", "logit_bias"},
      {R"("stream": "yes")", "stream"},
      {R"("stream_options": {"include_usage": 1})", "stream_options.include_usage"},
      {R"("timeout_ms": 1e300)", "timeout_ms"},
      {R"("n": 0)", "n"},
      {R"("n": 129)", "n"},
      {R"("n": 2, "best_of": 3)", "best_of"},
      {R"("stop_token_sequences": [[1], []])", "stop_token_sequences[1]"},
      {R"("stop_token_sequences": [1])", "stop_token_sequences[0]"},
      {R"("truncate_prompt_tokens": 0)", "truncate_prompt_tokens"},
      {R"("priority": 0.5)", "priority"},
      {R"("echo": 1)", "echo"},
      {R"("min_p": -0.1)", "min_p"},
      {R"("min_p": 1.1)", "min_p"},
      {R"("presence_penalty": 2.1)", "presence_penalty"},
      {R"("presence_penalty": "1")", "presence_penalty"},
      {R"("frequency_penalty": -2.1)", "frequency_penalty"},
      {R"("repetition_penalty": 0)", "repetition_penalty"},
      {R"("repetition_penalty": 101)", "repetition_penalty"},
      {R"("min_tokens": -1)", "min_tokens"},
      {R"("allowed_token_ids": [])", "allowed_token_ids"},
      {R"("bad_words": [""])", "bad_words[0]"},
      {R"("reasoning_effort": "some")", "reasoning_effort"},
      {R"("structured_outputs": {"choice": []})", "structured_outputs.choice"},
      {R"("structured_outputs": {"regex": "a"}, "guided_json": {})", "guided_json"},
      {R"("prompt_logprobs": 21)", "prompt_logprobs"},
      {R"("tools": {})", "tools"},
      {R"("tool_choice": "any")", "tool_choice"},
      {R"("continue_final_message": true, "add_generation_prompt": true)",
       "continue_final_message"},
      {R"("response_format": {"type": "yaml"})", "response_format.type"},
      {R"("context": "")", "context"},
      {R"("context": 5)", "context"},
      {R"("append": "yes")", "append"},
  };
  const cases for_completions{
      {R"("prompt": null)", "prompt"},
      {R"("prompt": 5)", "prompt"},
      {R"("prompt": [])", "prompt"},
      {R"("prompt": [1, -1])", "prompt[1]"},
      {R"("prompt": ["a", 1])", "prompt[1]"},
      {R"("prompt": [[1, "a"]])", "prompt[0][1]"},
      {R"("prompt": [)" + list_of(1025, "[{}]") + "]", "prompt"},
      {R"("logprobs": 21)", "logprobs"},
  };
  const cases for_chat{
      {R"("messages": null)", "messages"},
      {R"("messages": "Hi")", "messages"},
      {R"("messages": [])", "messages"},
      {R"("messages": [5])", "messages[0]"},
      {R"("messages": [{"content": "a"}])", "messages[0].role"},
      {R"("messages": [{"role": "wizard"}])", "messages[0].role"},
      {R"("messages": [{"role": "user", "content": 5}])", "messages[0].content"},
      {R"("messages": [{"role": "user", "content": [{"type": "input_audio"}]}])",
       "messages[0].content[0].type"},
      {R"("messages": [{"role": "user", "content": [{"type": "image_url"}]}])",
       "messages[0].content[0].image_url"},
      {R"("messages": [{"role": "assistant", "tool_calls": [{"function": {"arguments": "[]"}}]}])",
       "messages[0].tool_calls[0].function.arguments"},
      {R"("chat_template_kwargs": [])", "chat_template_kwargs"},
      {R"("top_logprobs": 2)", "top_logprobs"},
      {R"("logprobs": true, "top_logprobs": 21)", "top_logprobs"},
  };
  const auto check_all = [](std::string_view path, const cases& list) {
    for (const auto& [fields, param] : list) {
      INFO(fields.substr(0, 100));
      CHECK(refused_param(path, fields) == param);
    }
  };
  check_all(chat_path, for_both);
  check_all(completion_path, for_both);
  check_all(completion_path, for_completions);
  check_all(chat_path, for_chat);
}

TEST_CASE("a body that is no JSON object is a 400 in OpenAI's shape") {
  api_fixture api;
  const std::vector<std::string> bodies{"",
                                        "[]",
                                        "null",
                                        R"({"prompt": "a")",
                                        R"({"prompt": "a"} more)",
                                        R"({"prompt": "\ud83e"})",
                                        "{\"prompt\": \"\xff\"}",
                                        R"({"x": )" + std::string(100'000, '[')};
  for (const std::string& body : bodies) {
    const reply_part reply = api.call("POST", completion_path, body);
    CHECK(reply.head.value().status == 400);
    CHECK_THAT(error_member(reply, "message"), mentions("the request body"));
    CHECK_THAT(reply.body, mentions(R"("type":"invalid_request_error","param":null,"code":null})"));
  }
}

}  // namespace
}  // namespace troupe::test
