"""The official clients of the Responses and Messages APIs work, and get what chat gets."""

import json

import anthropic
import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

from server import chunks_in, serve
from tiny_model import TinyModel

KEY = "sesame"
# Plain letters, since a tiny model's bytes seldom spell characters.
LETTERS = {str(token): 100 for token in range(ord("a"), ord("z") + 1)}
PLAIN = {"temperature": 0, "logit_bias": LETTERS}
SYSTEM = {"role": "system", "content": "Be brief."}
QUESTION = {"role": "user", "content": "Which colour has the sky above the sea?"}
COLOURS = ["red", "blue"]
PAINT = {"name": "paint", "description": "Paints the wall.", "strict": True}
PAINT_SCHEMA = {
    "type": "object",
    "properties": {"colour": {"type": "string", "enum": COLOURS}},
    "required": ["colour"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    # Tools that are described in a prompt take about a token a letter.
    folder = TinyModel(context=4096).write(tmp_path_factory.mktemp("long"))
    with serve(folder, "--api-key", KEY) as running:
        yield running


@pytest.fixture
def responses(server):
    direct = openai.DefaultHttpxClient(trust_env=False)
    url = f"{server.url}/v1"
    with openai.OpenAI(base_url=url, api_key=KEY, max_retries=0, http_client=direct) as sdk:
        yield sdk.responses


@pytest.fixture
def claude(server):
    direct = anthropic.DefaultHttpxClient(trust_env=False)
    url = server.url
    with anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0, http_client=direct) as sdk:
        yield sdk


def strictly(kind, value):
    return pydantic.TypeAdapter(kind).validate_json(json.dumps(value), strict=True)


def events(server, path, kind, **body):
    reply = server.post(path, stream=True, **body)
    assert reply.status_code == 200, reply.text
    return [strictly(kind, event) for event in chunks_in([reply.content])]


def chat(server, *messages):
    """The text and the size of the prompt."""
    reply = server.call("/v1/chat/completions", messages=messages, max_tokens=12, **PLAIN)
    return reply["choices"][0]["message"]["content"], reply["usage"]["prompt_tokens"]


def prompt_tokens(usage):
    return usage.input_tokens + usage.cache_read_input_tokens


def test_a_response_fits_the_sdks_types_and_says_what_chat_says(server):
    request = {"instructions": SYSTEM["content"], "input": [QUESTION], "max_output_tokens": 12}
    whole = strictly(Response, server.call("/v1/responses", **request, **PLAIN))
    assert (whole.output_text, whole.usage.input_tokens) == chat(server, SYSTEM, QUESTION)
    assert (whole.status, whole.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    seen = events(server, "/v1/responses", ResponseStreamEvent, **request, **PLAIN)
    deltas = [event.delta for event in seen if event.type == "response.output_text.delta"]
    assert "".join(deltas) == seen[-1].response.output_text == whole.output_text


def test_a_stored_response_is_continued_retrieved_and_deleted(server, responses):
    request = {"model": server.model, "max_output_tokens": 12, "extra_body": PLAIN}
    with responses.stream(input=QUESTION["content"], **request) as stream:
        first = list(stream)[-1].response
    second = responses.create(input=[QUESTION], previous_response_id=first.id, **request)
    expected = chat(server, QUESTION, {"role": "assistant", "content": first.output_text}, QUESTION)
    assert (second.output_text, second.usage.input_tokens) == expected
    assert responses.retrieve(second.id) == second
    responses.delete(second.id)
    with pytest.raises(openai.NotFoundError, match=second.id):
        responses.create(input="More.", previous_response_id=second.id, **request)


def test_a_message_fits_the_sdks_types_and_says_what_chat_says(server, claude):
    request = {"model": server.model, "system": SYSTEM["content"], "messages": [QUESTION]}
    text, size = chat(server, SYSTEM, QUESTION)
    reply = server.call("/v1/messages", max_tokens=12, **request, **PLAIN)
    whole = strictly(anthropic.types.Message, reply)
    assert (whole.content[0].text, whole.stop_reason) == (text, "max_tokens")
    assert whole.usage.cache_read_input_tokens > 0
    assert prompt_tokens(whole.usage) == size
    assert claude.beta.messages.count_tokens(**request).input_tokens == size

    kind = anthropic.types.RawMessageStreamEvent
    assert events(server, "/v1/messages", kind, max_tokens=2, **request)[-1].type == "message_stop"
    with claude.messages.stream(max_tokens=12, extra_body=PLAIN, **request) as stream:
        built = stream.get_final_message()
    assert (built.content[0].text, prompt_tokens(built.usage)) == (text, size)

    stop = text[6:9]
    cut = claude.messages.create(max_tokens=12, stop_sequences=[stop], extra_body=PLAIN, **request)
    assert (cut.stop_reason, cut.stop_sequence) == ("stop_sequence", stop)
    assert cut.content[0].text == text[: text.index(stop)]


def test_anthropics_client_gets_errors_in_its_own_shape(server, claude):
    request = {"model": server.model, "messages": [QUESTION], "max_tokens": 1}
    with pytest.raises(anthropic.AuthenticationError) as refused:
        claude.with_options(api_key="wrong").messages.create(**request)
    body = strictly(anthropic.types.ErrorResponse, refused.value.body)
    assert body.error.type == "authentication_error"
    large = server.http.post("/v1/messages?beta=true", content=b" " * (17 << 20))
    assert (large.status_code, large.json()["error"]["type"]) == (413, "request_too_large")


def test_a_tool_loop_runs_through_responses(server, responses):
    tools = [{"type": "function", "parameters": PAINT_SCHEMA, **PAINT}]
    request = {"model": server.model, "tools": tools, "temperature": 0}
    forced = {"input": [QUESTION], "tool_choice": {"type": "function", "name": "paint"}}
    forced |= {"parallel_tool_calls": False, "max_output_tokens": 300}
    with responses.stream(**request, **forced) as stream:
        first = stream.get_final_response()
    [call] = first.output
    assert (call.type, call.name) == ("function_call", "paint")
    assert json.loads(call.arguments) in [{"colour": colour} for colour in COLOURS]
    seen = events(server, "/v1/responses", ResponseStreamEvent, **request, **forced)
    assert seen[-1].response.output[0].arguments == call.arguments

    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Done."}
    request |= {"max_output_tokens": 8, "extra_body": PLAIN}
    chained = responses.create(input=[result], previous_response_id=first.id, **request)
    replayed = responses.create(input=[QUESTION, call, result], **request)
    assert chained.output_text == replayed.output_text != ""
    assert chained.usage.input_tokens == replayed.usage.input_tokens > first.usage.input_tokens


def test_a_call_that_was_cut_off_is_left_out_of_the_input(server):
    cut = {"type": "function_call", "call_id": "a", "name": "paint", "arguments": '{"col'}
    plain = server.call("/v1/responses", input=[QUESTION], max_output_tokens=1)
    again = [QUESTION, {**cut, "status": "incomplete"}]
    reply = server.call("/v1/responses", input=again, max_output_tokens=1)
    assert reply["usage"]["input_tokens"] == plain["usage"]["input_tokens"]


def test_chats_constraints_hold_here_too(server):
    colour = {"structured_outputs": {"choice": COLOURS}}
    response = server.call("/v1/responses", input=[QUESTION], **colour)
    assert response["output"][0]["content"][0]["text"] in COLOURS
    message = server.call("/v1/messages", messages=[QUESTION], max_tokens=9, **colour)
    assert message["content"][0]["text"] in COLOURS
    own = {"text": {"format": {"type": "json_object"}}}
    assert "one constraint" in server.post("/v1/responses", input="a", **colour, **own).text


def test_a_tool_loop_runs_through_messages(server, claude):
    request = {"model": server.model, "tools": [{"input_schema": PAINT_SCHEMA, **PAINT}]}
    choice = {"type": "tool", "name": "paint", "disable_parallel_tool_use": True}
    forced = {"messages": [QUESTION], "tool_choice": choice, **request}
    with claude.messages.stream(max_tokens=300, extra_body={"temperature": 0}, **forced) as stream:
        first = stream.get_final_message()
    [call] = first.content
    assert (first.stop_reason, call.type) == ("tool_use", "tool_use")
    assert call.name == "paint"
    assert call.input in [{"colour": colour} for colour in COLOURS]
    assert claude.messages.count_tokens(**forced).input_tokens == prompt_tokens(first.usage)

    result = {"type": "tool_result", "tool_use_id": call.id, "content": "Done."}
    turns = [
        QUESTION,
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [result]},
    ]
    second = claude.messages.create(messages=turns, max_tokens=8, extra_body=PLAIN, **request)
    assert second.content[0].text
    assert prompt_tokens(second.usage) > prompt_tokens(first.usage)
