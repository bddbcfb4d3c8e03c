"""gpt-oss's channels and end tokens, on a model whose weights make it follow a script."""

import json

import numpy as np
import pytest

from server import serve
from test_openai_sdk import client_of
from tiny_model import (
    VOCABULARY,
    TinyModel,
    model_config,
    tokenizer,
    weights,
    write_json,
    write_weights,
)

CALLING = "commentary to=functions.alarm "
# The tokens that may follow each, the likelier first. A presence penalty turns to the next.
SCRIPT = {
    "assistant": ["<|channel|>"],
    "<|channel|>": ["analysis", "final", CALLING],
    "analysis": ["<|message|>"],
    "<|message|>": ["Hm.", "Seven.", '{"hour":7}'],
    "Hm.": ["<|end|>"],
    "<|end|>": ["<|start|>"],
    "<|start|>": ["assistant"],
    "final": ["<|message|>"],
    "Seven.": ["<|return|>"],
    CALLING: ["<|constrain|>"],
    "<|constrain|>": ["json"],
    "json": ["<|message|>"],
    '{"hour":7}': ["<|call|>"],
    "<|return|>": ["Hm."],
    "<|call|>": ["Hm."],
}
IDS = {word: VOCABULARY + index for index, word in enumerate(SCRIPT)}
TEMPLATE = (
    "{% for message in messages %}<|start|>{{ message.role }}"
    "{% if message.role == 'assistant' %}<|channel|>final{% endif %}"
    "<|message|>{{ message.content }}<|end|>{% endfor %}<|start|>assistant"
)
ALARM = {"type": "function", "function": {"name": "alarm", "parameters": {"type": "object"}}}


def write_scripted(folder):
    """Each word's embedding is one large number, which drowns what the layers add."""
    ends = {"eos_token_id": [IDS["<|return|>"], IDS["<|call|>"]]}
    model = TinyModel(
        "gpt_oss",
        padding_rows=len(IDS),
        config={"eos_token_id": IDS["<|return|>"]},
        generation_config=ends,
    )
    model.write(folder)
    tensors = weights(model, model_config(model))
    inputs, outputs = tensors["model.embed_tokens.weight"], tensors["lm_head.weight"]
    inputs[VOCABULARY:], outputs[:] = 0, 0
    tensors["model.norm.weight"][:] = 1 / np.sqrt(inputs.shape[1])
    for place, (word, followers) in enumerate(SCRIPT.items()):
        inputs[IDS[word], place] = 4096
        for rank, follower in enumerate(followers):
            outputs[IDS[follower], place] = 20 - rank / 2
    write_weights(folder, tensors, model.dtype, 1)

    words = tokenizer()
    for token in words["added_tokens"]:
        token["content"] = token["content"].replace("<|end|>", "<|unused|>")
    usual = words["added_tokens"][0]
    words["added_tokens"] += [
        usual | {"id": token, "content": word, "special": word.startswith("<|")}
        for word, token in IDS.items()
    ]
    write_json(folder / "tokenizer.json", words)
    write_json(
        folder / "tokenizer_config.json", {"eos_token": "<|return|>", "chat_template": TEMPLATE}
    )
    return folder


@pytest.mark.variant
def test_an_answer_goes_on_after_its_analysis_and_ends_with_return_or_call(tmp_path):
    with serve(write_scripted(tmp_path)) as server, client_of(server) as sdk:
        asking = {
            "model": server.model,
            "messages": [{"role": "user", "content": "When?"}],
            "temperature": 0,
            "presence_penalty": 2,
            "max_tokens": 40,
        }
        calling = {"tools": [ALARM], "logit_bias": {IDS["final"]: -9, IDS["Seven."]: -9}}
        [answer] = sdk.chat.completions.create(**asking).choices
        [called] = sdk.chat.completions.create(**asking, **calling).choices
        with sdk.chat.completions.stream(**asking) as stream:
            [streamed] = stream.get_final_completion().choices
    for choice in (answer, streamed):
        assert (choice.message.reasoning, choice.message.content) == ("Hm.", "Seven.")
        assert choice.finish_reason == "stop"
    [call] = called.message.tool_calls
    assert (called.finish_reason, called.message.reasoning) == ("tool_calls", "Hm.")
    assert (call.function.name, json.loads(call.function.arguments)) == ("alarm", {"hour": 7})
