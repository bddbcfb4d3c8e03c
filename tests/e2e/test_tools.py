"""Tool calls and reasoning, on a tiny model that says only what a grammar or a bias makes it."""

import json

import openai
import pytest

from server import serve
from test_openai_sdk import client_of
from tiny_model import CHAT_TEMPLATE, EOS

CHAT = "/v1/chat/completions"
ASK = [{"role": "user", "content": "Hi"}]
HOUR = {"type": "object", "properties": {"hour": {"enum": [7, 8]}}, "required": ["hour"]}
CITY = {"type": "object", "properties": {"city": {"enum": ["Tromsø"]}}, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": "alarm", "parameters": HOUR, "strict": True}},
    {"type": "function", "function": {"name": "weather", "parameters": CITY}},
]
ALLOWED = {"alarm": [{"hour": 7}, {"hour": 8}], "weather": [{"city": "Tromsø"}]}
# It ends as soon as it may, and writes no white space that it need not.
TERSE = {str(EOS): 100, **{str(ord(space)): -50 for space in " \t\r\n"}}
SIGNS = {
    "hermes": "<tool_call>",
    "qwen_xml": "<tool_call><function=<parameter=",
    "llama3": '<|start_header_id|>"parameters"',
    "mistral_list": "[TOOL_CALLS]",
    "mistral_args": "[TOOL_CALLS][ARGS]",
    "granite": "<|tool_call|><|start_of_role|>",
    "deepseek_v3": "<｜tool▁calls▁begin｜>```json",
    "deepseek_v3.1": "<｜tool▁calls▁begin｜>",
    "deepseek_v4": "<｜DSML｜tool_calls>",
    "deepseek_v4.1": "<｜DSML｜ calls>",
    "harmony": "<|channel|><|message|>",
}


def request(server, **fields):
    usual = {"model": server.model, "messages": ASK, "temperature": 0, "max_tokens": 200}
    return {**usual, "logit_bias": TERSE, **fields}


def prompt_of(server, **fields):
    return server.call("/detokenize", tokens=server.call("/tokenize", **fields)["tokens"])["prompt"]


def saying(text):
    return {"structured_outputs": {"choice": [text]}}


def history(call_id="call_1"):
    function = {"name": "alarm", "arguments": '{"hour":7}'}
    calls = [{"id": call_id, "type": "function", "function": function}]
    result = {"role": "tool", "tool_call_id": call_id, "content": "set"}
    return [*ASK, {"role": "assistant", "content": None, "tool_calls": calls}, result]


@pytest.mark.parametrize("name", SIGNS)
def test_each_format_is_enforced_and_read_whole_and_streamed(tiny_folder, name):
    template = f"{{# {SIGNS[name]} #}}{CHAT_TEMPLATE}"
    flags = ("--chat-template", template, "--threads", 1)
    with serve(tiny_folder, *flags) as server, client_of(server) as sdk:
        fields = request(server, tools=TOOLS[:1], tool_choice="required", parallel_tool_calls=False)
        # Of gpt-oss's channels it takes commentary, since analysis would end with its end token.
        fields["logit_bias"] = {**TERSE, str(ord("c")): 50}
        [whole] = sdk.chat.completions.create(**fields).choices
        with sdk.chat.completions.stream(**fields) as stream:
            [streamed] = stream.get_final_completion().choices
        # The grammar that waits for a call lets the model end without one.
        [free] = sdk.chat.completions.create(**{**fields, "tool_choice": "auto"}).choices
    for choice in (whole, streamed):
        [call] = choice.message.tool_calls
        assert choice.finish_reason == "tool_calls" and not choice.message.content
        assert json.loads(call.function.arguments) in ALLOWED[call.function.name]
        assert call.function.arguments == whole.message.tool_calls[0].function.arguments
    assert whole.message.tool_calls[0].id != streamed.message.tool_calls[0].id
    assert (free.finish_reason, free.message.tool_calls) == ("stop", None)


def test_a_tool_loop_runs_through_chat(tiny):
    with client_of(tiny) as sdk:
        fields = request(tiny, tools=TOOLS[:1], tool_choice="required", parallel_tool_calls=False)
        message = sdk.chat.completions.create(**fields).choices[0].message
        [call] = message.tool_calls
        result = {"role": "tool", "tool_call_id": call.id, "content": "set"}
        fields = request(tiny, messages=[*ASK, message, result], tools=TOOLS[:1])
        extra = {"return_token_ids": True, **saying("Done.")}
        reply = sdk.chat.completions.create(
            **{**fields, "logit_bias": {str(ord("D")): 100}}, extra_body=extra
        )
    assert (reply.choices[0].finish_reason, reply.choices[0].message.content) == ("stop", "Done.")
    prompt = tiny.call("/detokenize", tokens=reply.prompt_token_ids)["prompt"]
    assert json.dumps(json.loads(call.function.arguments)) in prompt and "\nset\n" in prompt


def test_a_named_tool_is_called_and_a_limit_cuts_the_call(tiny):
    named = {"type": "function", "function": {"name": "weather"}}
    fields = request(tiny, tools=TOOLS, tool_choice=named)
    reply = tiny.call(CHAT, **fields)
    [call] = reply["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"city": "Tromsø"}
    fields["max_tokens"] = reply["usage"]["completion_tokens"] - 18
    [cut] = tiny.call(CHAT, **fields)["choices"]
    [begun] = cut["message"]["tool_calls"]
    assert cut["finish_reason"] == "length"
    assert call["function"]["arguments"].startswith(begun["function"]["arguments"])
    [early] = tiny.call(CHAT, **fields | {"max_tokens": 16})["choices"]
    assert not early["message"]["content"] and not early["message"].get("tool_calls")


def test_a_constraint_beside_tools_allows_its_answer_or_a_call(tiny):
    def message(first_byte):
        bias = {**TERSE, str(ord(first_byte)): 50}
        fields = request(tiny, tools=TOOLS, logit_bias=bias, **saying("Yes"))
        return tiny.call(CHAT, **fields)["choices"][0]["message"]

    assert message("Y") == {"role": "assistant", "content": "Yes"}
    assert message("<")["tool_calls"]


def test_a_template_without_tools_gets_them_and_their_history_as_text(tiny):
    prompt = prompt_of(tiny, messages=history(), tools=TOOLS)
    assert prompt.startswith("<|begin|><|turn|>system\n")
    assert json.dumps(TOOLS[1], ensure_ascii=False) in prompt
    assert prompt.endswith(
        '<|turn|>assistant\n<tool_call>\n{"name": "alarm", "arguments": {"hour": 7}}\n</tool_call>'
        "<|end_of_turn|>\n<|turn|>user\n<tool_response>\nset\n</tool_response><|end_of_turn|>\n"
        "<|turn|>assistant\n"
    )
    fields = {"messages": history(), "tools": TOOLS[:1]}
    reply = tiny.call(CHAT, **request(tiny, max_tokens=1, return_token_ids=True, **fields))
    assert reply["prompt_token_ids"] == tiny.call("/tokenize", **fields)["tokens"]
    assert prompt_of(tiny, messages=ASK, tools=TOOLS, tool_choice="none") == prompt_of(
        tiny, messages=ASK
    )


def test_a_template_with_tools_gets_objects_and_ids_that_it_takes(tiny_folder):
    template = (
        "{# [TOOL_CALLS] #}{% for t in tools or [] %}{{ t.function.name + t.function.description }}"
        "{% endfor %}{% for m in messages %};{{ m.tool_call_id }}{% for c in m.tool_calls %}"
        "{{ c.id }};{{ c.function.arguments | tojson }}{% endfor %}{% endfor %}"
    )
    with serve(tiny_folder, "--chat-template", template) as server:
        prompt = prompt_of(server, messages=history(), tools=TOOLS)
    names, _, call_id, arguments, result_id = prompt.split(";")
    assert (names, arguments) == ("alarmweather", '{"hour": 7}')
    assert call_id == result_id and len(call_id) == 9


def test_a_context_keeps_its_tools_and_calls(tiny):
    tiny.call("/v1/contexts", id="clock", messages=ASK, tools=TOOLS[:1])
    kept = {"context": "clock", "messages": [], "tools": TOOLS[:1], "tool_choice": "required"}
    answer = tiny.call(CHAT, **request(tiny, append=True, **kept))["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": answer["tool_calls"][0]["id"], "content": "set"}
    export = tiny.http.get("/v1/contexts/clock/content").content
    octets = {"Content-Type": "application/octet-stream"}
    assert tiny.http.post("/v1/contexts?id=copy", content=export, headers=octets).status_code == 200
    fields = request(tiny, context="copy", messages=[result], max_tokens=1, return_token_ids=True)
    whole = tiny.call("/tokenize", messages=[*ASK, answer, result], tools=TOOLS[:1])
    assert tiny.call(CHAT, **fields)["prompt_token_ids"] == whole["tokens"]


def test_reasoning_comes_apart_from_the_content(tiny_folder):
    template = CHAT_TEMPLATE + "{{ '<think>\\n' if add_generation_prompt }}"
    with serve(tiny_folder, "--chat-template", template) as server, client_of(server) as sdk:
        extra = {"thinking_token_budget": 3, **saying("Yes")}
        fields = request(server, logit_bias={str(EOS): 100, str(ord("m")): 90}, extra_body=extra)
        reply = sdk.chat.completions.create(**fields)
        deltas = [c.choices[0].delta for c in sdk.chat.completions.create(stream=True, **fields)]
        extra["include_reasoning"] = False
        hidden = sdk.chat.completions.create(**fields).choices[0].message
    message = reply.choices[0].message
    assert (message.reasoning, message.reasoning_content, message.content) == ("mmm", "mmm", "Yes")
    assert "".join(getattr(delta, "reasoning", "") for delta in deltas) == "mmm"
    assert "".join(delta.content for delta in deltas) == "Yes"
    assert hidden.to_dict() == {"role": "assistant", "content": "Yes"}
    after = len("Yes") + 1
    details = reply.usage.completion_tokens_details
    assert details.reasoning_tokens == reply.usage.completion_tokens - after


def test_the_final_message_goes_on_where_it_ends(tiny):
    begun = [*ASK, {"role": "assistant", "content": "One, "}]
    expected = prompt_of(tiny, messages=ASK) + "One, "
    assert prompt_of(tiny, messages=begun, continue_final_message=True) == expected


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"tools": [{"function": {"name": 'a"b'}}]}, "tools[0].function.name"),
        ({"tools": TOOLS * 2}, "tools"),
        ({"tool_choice": "required"}, "tool_choice"),
        (
            {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "other"}}},
            "tool_choice",
        ),
        ({"extra_body": {"continue_final_message": True}}, "continue_final_message"),
    ],
)
def test_a_wrong_request_is_refused_before_its_stream_opens(tiny, fields, param):
    with client_of(tiny) as sdk, pytest.raises(openai.BadRequestError) as refused:
        sdk.chat.completions.create(**request(tiny, stream=True, **fields))
    assert refused.value.param == param


def test_only_a_strict_tool_needs_a_schema_that_can_be_enforced(tiny):
    def status(strict):
        function = {"name": "f", "parameters": {"not": {"required": ["a"]}}, "strict": strict}
        fields = request(tiny, tools=[{"function": function}], tool_choice="required", max_tokens=1)
        return tiny.post(CHAT, **fields).status_code

    assert (status(False), status(True)) == (200, 400)


@pytest.mark.parametrize("demand", [saying("a"), {"tools": TOOLS, "tool_choice": "required"}])
def test_a_continued_message_cannot_begin_a_grammar(tiny, demand):
    fields = {"continue_final_message": True, "add_generation_prompt": False, **demand}
    reply = tiny.post(CHAT, messages=[*ASK, {"role": "assistant", "content": "{"}], **fields)
    assert reply.status_code == 400 and "continued" in reply.text
