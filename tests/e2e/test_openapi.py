"""/openapi.json is valid, and real requests and replies fit it, with no field that it lacks.

tests/http/built_in_replies_test.cpp holds its routes to the router's.
"""

import json
import re

import openapi_spec_validator
import pytest
from jsonschema import Draft202012Validator, ValidationError

from pooling_models import EMBEDDERS
from server import ROOT, chunks_in, serve
from test_split_prefill import fingerprint_of
from test_tools import TERSE, TOOLS
from tiny_adapters import TinyAdapter
from tiny_model import CHAT_TEMPLATE, TinyModel

SOURCE = json.loads((ROOT / "http/openapi.json").read_text())
ASK = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
INSIGHT = {
    "max_tokens": 3,
    "echo": True,
    "prompt_logprobs": 1,
    "return_loss": True,
    "return_logits": True,
    "return_hidden_states": True,
    "return_token_ids": True,
    "trace": True,
    "prediction": {"type": "content", "content": "Yes"},
    "stream_options": {"include_usage": True, "continuous_usage_stats": True},
}
THINKING = {"thinking_token_budget": 2, "logit_bias": TERSE | {str(ord("m")): 90}}
FUNCTION = TOOLS[0]["function"]
CALLS = {
    "/v1/chat/completions": [
        {"messages": ASK, "logprobs": True, "top_logprobs": 2, **INSIGHT},
        {"messages": ASK, "tools": TOOLS, "tool_choice": "required", **THINKING},
    ],
    "/v1/completions": [
        {"prompt": ["Hi", "Ho"], "logprobs": 2, **INSIGHT},
        {"prompt": [1, 2], "n": 2, "use_beam_search": True, "timeout_ms": 100_000},
        {"prompt": "Hi", "stop": "a", "logit_bias": {str(ord("a")): 100}},
    ],
    "/v1/responses": [
        {"input": "Hi", "max_output_tokens": 9, "thinking_token_budget": 0, "ignore_eos": True},
        {
            "input": "Hi",
            "tools": [{"type": "function", **FUNCTION}],
            "tool_choice": "required",
            **THINKING,
        },
    ],
    "/v1/messages": [
        {"messages": ASK, "max_tokens": 9, "system": "Be brief."},
        {
            "messages": ASK,
            "max_tokens": 200,
            "tools": [{"name": "alarm", "input_schema": FUNCTION["parameters"]}],
            "tool_choice": {"type": "any"},
            "thinking": {"type": "adaptive"},
            **THINKING,
        },
    ],
}


def resolved(node):
    while "$ref" in node:
        _, *steps = node["$ref"].split("/")
        node = SOURCE[steps[0]][steps[1]][steps[2]] | {k: v for k, v in node.items() if k != "$ref"}
    return node


def closed(node):
    """The schema without references, and with no room for fields that it does not name."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    schema = {key: closed(value) for key, value in resolved(node).items()}
    if parts := schema.pop("allOf", None):
        schema["properties"] = {k: v for part in parts for k, v in part["properties"].items()}
        schema["required"] = [name for part in parts for name in part.get("required", [])]
    return schema | {"additionalProperties": False} if "properties" in schema else schema


def check(value, schema):
    Draft202012Validator(closed(schema)).validate(value)


class Caller:
    """Checks each request and its reply, and notes the operations that have succeeded."""

    def __init__(self):
        self.succeeded = set()

    def __call__(self, server, method, pattern, body=None, name="", status=200):
        operation = SOURCE["paths"][pattern][method]
        if body is not None and status == 200:
            check(body, operation["requestBody"]["content"]["application/json"]["schema"])
        reply = server.http.request(method, re.sub(r"\{\w+\}", name, pattern), json=body)
        assert reply.status_code == status, reply.text
        described = resolved(operation["responses"]["200" if status == 200 else "default"])
        kind = reply.headers["content-type"].partition(";")[0]
        content = described["content"][kind]
        if kind == "application/json":
            check(reply.json(), content["schema"])
        elif kind == "text/event-stream":
            events = list(chunks_in([reply.content]))
            assert events
            check(events, {"items": content["x-itemSchema"]})
        if status == 200:
            self.succeeded.add((method, pattern))
        return reply


@pytest.fixture(scope="module")
def server(tiny_folder, tmp_path_factory):
    """Its template has reasoning and calls."""
    shelf = tmp_path_factory.mktemp("adapters")
    TinyAdapter(("q_proj",), 2, 2).write(TinyModel(), shelf / "one")
    template = "{# <tool_call> #}" + CHAT_TEMPLATE + "{{ '<think>\\n' if add_generation_prompt }}"
    flags = ("--chat-template", template, "--lora-dir", shelf, "--served-model-name", "tiny")
    with serve(tiny_folder, *flags) as running:
        yield running


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    with serve(EMBEDDERS["bert-mean"].write(tmp_path_factory.mktemp("embedder"))) as running:
        yield running


def test_the_served_description_is_valid_and_has_the_program_s_version(server):
    served = server.http.get("/openapi.json").json()
    openapi_spec_validator.validate(served, cls=openapi_spec_validator.OpenAPIV31SpecValidator)
    assert served == SOURCE | {"info": SOURCE["info"] | server.http.get("/version").json()}


def call_generation(call, server):
    for path, bodies in CALLS.items():
        for body in bodies:
            for stream in (False, True):
                call(server, "post", path, body | {"temperature": 0, "stream": stream})
    greedy = CALLS["/v1/responses"][0] | {"temperature": 0}
    stored = call(server, "post", "/v1/responses", greedy).json()["id"]
    call(server, "get", "/v1/responses/{id}", name=stored)
    call(server, "delete", "/v1/responses/{id}", name=stored)
    # Their logits are more than a socket holds, so they wait for their reader.
    unread = {"max_tokens": 1000, "ignore_eos": True, "return_logits": True, "n": 8}
    with server.stream("mine", prompt="a", **unread):
        call(server, "post", "/v1/requests/{id}/cancel", name="mine")
    call(server, "post", "/prefill/v1", {"fingerprint": fingerprint_of(server), "tokens": [1] * 20})


def call_contexts(call, server):
    call(server, "post", "/v1/contexts", {"id": "talk", "messages": ASK, "ttl_s": 600})
    call(server, "post", "/v1/contexts", {"prompt": "Hi", "window": {"keep": 1, "size": 64}})
    call(server, "post", "/v1/contexts/{id}/fork", {"id": "twin"}, "talk")
    call(server, "post", "/v1/contexts/{id}/rewind", {"tokens": 2}, "twin")
    call(server, "get", "/v1/contexts")
    call(server, "get", "/v1/contexts/{id}", name="twin")
    call(server, "get", "/v1/contexts/{id}/content", name="talk")
    call(server, "delete", "/v1/contexts/{id}", name="talk")


def call_pooling(call, embedder):
    for form in ("float", "base64"):
        call(embedder, "post", "/v1/embeddings", {"input": ["a", "b"], "encoding_format": form})
    for path in ("/v1/rerank", "/v2/rerank", "/rerank"):
        call(embedder, "post", path, {"query": "a", "documents": ["b", {"text": "c"}]})
    for path in ("/v1/score", "/score"):
        call(embedder, "post", path, {"text_1": "a", "text_2": ["b", "c"]})


def call_the_rest(call, server):
    call(server, "post", "/v1/load_lora_adapter", {"lora_name": "one", "lora_path": "one"})
    for path in ("/v1/models", "/health", "/version", "/metrics", "/openapi.json", "/"):
        call(server, "get", path)
    call(server, "get", "/v1/models/{id}", name="one")
    call(server, "post", "/v1/unload_lora_adapter", {"lora_name": "one"})
    call(server, "get", "/web/{name}", name="main.js")
    call(server, "post", "/tokenize", {"messages": ASK})
    call(server, "post", "/detokenize", {"tokens": [1, 2]})
    call(server, "post", "/v1/messages/count_tokens", {"messages": ASK})


def test_every_operation_answers_as_described(server, embedder):
    call = Caller()
    call_generation(call, server)
    call_contexts(call, server)
    call_pooling(call, embedder)
    call_the_rest(call, server)
    paths = SOURCE["paths"]
    methods = {(method, path) for path in paths for method in paths[path] if method != "parameters"}
    assert call.succeeded == methods


def test_errors_are_as_described(server):
    call = Caller()
    call(server, "post", "/v1/completions", {"prompt": "a", "top_p": 2}, status=400)
    call(server, "post", "/v1/messages", {"messages": ASK}, status=400)
    call(server, "get", "/v1/models/{id}", name="another", status=404)


def test_the_check_finds_a_field_that_is_missing_wrong_or_not_described(server):
    reply = server.complete("Hi", max_tokens=1)
    schema = {"$ref": "#/components/schemas/CompletionReply"}
    check(reply, schema)
    for change in ({"usage": {}}, {"created": "now"}, {"timings": reply["timings"] | {"new": 1}}):
        with pytest.raises(ValidationError):
            check(reply | change, schema)


def test_every_field_that_the_docs_list_for_requests_is_described():
    docs = (ROOT / "docs/api.md").read_text()
    tables = docs[docs.index("## Request fields") : docs.index("### Fields that are refused")]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE))
    fields = set(re.findall(r"`(\w+)", first_cells))
    schemas = SOURCE["components"]["schemas"]
    chat, completion = (closed(schemas[f"{kind}Request"]) for kind in ("Chat", "Completion"))
    assert len(fields) > 50 and not fields - {*chat["properties"], *completion["properties"]}


def test_a_model_lists_what_it_can_do(server, embedder):
    generating, pooling = (each.http.get("/v1/models").json() for each in (server, embedder))
    assert generating["data"][0]["capabilities"] == ["completion", "chat"]
    assert pooling["data"][0]["capabilities"] == ["embedding", "score"]
