"""A tokenizer in the style of Llama 2 puts a space before a text, which no client should see."""

import pytest

from contexts import new_context
from server import serve
from tiny_model import BOS, TinyModel, tokenizer, write_json

PIECES = ["▁", "a", "b", "▁a"]
SPACE, A, B, SPACE_A = range(256, 260)


def replace(old, new):
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = TinyModel().write(tmp_path_factory.mktemp("sentencepiece"))
    spellings = [f"<0x{byte:02X}>" for byte in range(256)] + PIECES
    spellings += [f"<unused{token}>" for token in range(len(spellings), BOS)]
    vocab = {spelling: token for token, spelling in enumerate(spellings)}
    normalizers = [{"type": "Prepend", "prepend": "▁"}, replace(" ", "▁")]
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    decoders = [replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}, strip]
    sections = {
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": None,
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {"type": "BPE", "vocab": vocab, "merges": ["▁ a"], "byte_fallback": True},
    }
    write_json(folder / "tokenizer.json", tokenizer() | sections)
    with serve(folder) as running:
        yield running


def choice(server, prompt, **fields):
    return server.complete(prompt, return_token_ids=True, **fields)["choices"][0]


def test_an_answer_keeps_the_space_that_a_whole_text_loses(server):
    forced = {"allowed_token_ids": [SPACE_A], "max_tokens": 2}
    assert choice(server, "b", **forced)["text"] == " a a"
    assert choice(server, "ab", echo=True, **forced)["text"] == "ab a a"
    assert choice(server, "b", stop="a ", **forced)["text"] == " "
    assert server.call("/detokenize", tokens=[SPACE_A, SPACE_A])["prompt"] == "a a"


def test_guides_see_the_real_bytes(server):
    assert choice(server, "b", guided_choice=["a é"], max_tokens=9)["text"] == "a é"
    bias = {A: 100, SPACE_A: 100}
    banned = {"allowed_token_ids": [A, SPACE_A, B], "logit_bias": bias, "bad_words": ["a"]}
    assert choice(server, "b", max_tokens=2, **banned)["text"] == "bb"


def test_a_prompt_follows_a_context_without_a_space(server):
    context = new_context(server, prompt="b")
    answer = choice(server, "a a", context=context, max_tokens=1)
    assert answer["prompt_token_ids"] == [BOS, SPACE, B, A, SPACE_A]
