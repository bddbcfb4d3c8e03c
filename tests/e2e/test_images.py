"""Images in conversations: against transformers, and beside the cache, chunks and other APIs."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from accuracy import ALTERNATIVES, TOLERANCE, errors, greedy_tokens
from backends import Backend
from gpus import ON_GPU, PATIENT, emulated, needs_emulator, needs_real_gpu
from server import refusal, serve
from stalls import runs
from vision_models import (
    SMOLVLM,
    TINY_VISION_MODELS,
    conversations,
    data_url,
    expected,
    gray_png,
    image_bytes,
    png_header,
    user,
    write_qwen,
    write_smolvlm,
)

CHAT = "/v1/chat/completions"
EXACT = ("--dtype", "float32")
GPU = (*ON_GPU, "--max-num-batched-tokens", 40)
VARIANT = pytest.mark.variant


def chat(server, messages, tokens=4, **fields):
    as_ids = {"return_token_ids": True, "return_tokens_as_token_ids": True}
    scores = {"logprobs": True, "top_logprobs": ALTERNATIVES}
    usual = {"max_tokens": tokens, "temperature": 0, "ignore_eos": True, **as_ids, **scores}
    return server.call(CHAT, messages=messages, **{**usual, **fields})


def scores(reply, choice=0):
    return [
        {int(top["token"].removeprefix("token_id:")): top["logprob"] for top in row["top_logprobs"]}
        for row in reply["choices"][choice]["logprobs"]["content"]
    ]


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def with_url(url):
    return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]


def largest_error(server, name):
    found = []
    for messages, reference in zip(conversations(name), expected(name)["answers"], strict=True):
        assert server.call("/tokenize", messages=messages)["tokens"] == reference["ids"]
        reply = chat(server, messages, len(reference["top_ids"]))
        assert reply["choices"][0]["token_ids"] == greedy_tokens(reference)
        assert reply["choices"][0]["message"]["content"] == reference["text"]
        found += errors(scores(reply), reference)
    return max(found)


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    folder = write_qwen(tmp_path_factory.mktemp("qwen"))
    with serve(folder, "--limit-mm-per-prompt", '{"image": 3, "video": 0}') as server:
        yield server


@pytest.mark.parametrize("name", TINY_VISION_MODELS)
@pytest.mark.parametrize(
    "devices",
    [
        pytest.param(Backend(("--max-num-batched-tokens", 7, "--max-num-seqs", 2)), id="chunks"),
        pytest.param(Backend(GPU, emulated()), id="emulated", marks=[needs_emulator, VARIANT]),
        pytest.param(Backend(GPU, {"TROUPE_GPU_MODULE": None}), id="real", marks=needs_real_gpu),
    ],
)
def test_float32_gives_the_tokens_and_logprobs_of_transformers(devices, name, tmp_path):
    with devices.serve(TINY_VISION_MODELS[name](tmp_path), *EXACT) as server:
        assert largest_error(server, name) <= TOLERANCE
        for width, height, count in expected(name)["token_counts"]:
            messages = with_url(data_url(png_header(width, height)))
            assert server.call("/tokenize", messages=messages)["count"] == count, (width, height)


@VARIANT
def test_two_ranks_take_the_features_once(tmp_path):
    with serve(write_smolvlm(tmp_path), *EXACT, "--tensor-parallel-size", 2, *PATIENT) as server:
        assert largest_error(server, "tiny-smolvlm") <= TOLERANCE


@needs_emulator
@pytest.mark.parametrize("name", [pytest.param("tiny-smolvlm", marks=VARIANT), "tiny-qwen2.5-vl"])
def test_tensor_cores_stay_near_transformers(name, tmp_path):
    """In float16, rounding moves these by about 0.01, and another image moves them by over 1."""
    reference = expected(name)["answers"][0]
    flags = (*GPU, "--dtype", "float16")
    with serve(TINY_VISION_MODELS[name](tmp_path), *flags, env=emulated()) as server:
        first = scores(chat(server, conversations(name)[0], 1))
    assert max(errors(first, {key: reference[key][:1] for key in reference})) < 0.05


@pytest.mark.real_model
def test_smolvlm_describes_a_picture_as_transformers_does(report):
    with serve(SMOLVLM, *EXACT) as server:
        error = largest_error(server, SMOLVLM)
    report(f"{SMOLVLM}, --dtype float32: largest error {error:.1e}")
    assert error <= TOLERANCE


@VARIANT
def test_a_tile_may_have_a_margin_beyond_its_last_patch(tmp_path):
    def answer(side):
        model = write_smolvlm(tmp_path / str(side))
        config = json.loads((model / "config.json").read_text())
        config["vision_config"]["image_size"] = side
        (model / "config.json").write_text(json.dumps(config))
        unscaled = {"max_image_size": {"longest_edge": side}, "do_resize": False}
        (model / "preprocessor_config.json").write_text(json.dumps(unscaled))
        with serve(model) as server:
            reply = chat(server, with_url(data_url(gray_png(side))))
        return reply["prompt_token_ids"], scores(reply)

    assert answer(34) == answer(30)


def test_an_image_is_encoded_once_and_its_kv_answers_only_itself(qwen):
    opening = "A long opening, which fills more than two blocks of the cache. "
    first, other = ([user(opening, image, "Well?")] for image in ("clear.png", "gray.png"))
    hits = qwen.metric("vllm:mm_cache_hits_total")
    cold, similar, warm = (chat(qwen, messages) for messages in (first, other, first))
    assert cold["prompt_token_ids"] == similar["prompt_token_ids"]
    assert qwen.metric("vllm:mm_cache_hits_total") == hits + 1
    assert scores(warm) == scores(cold) != scores(similar)
    assert cached(warm) == cold["usage"]["prompt_tokens"] - 1
    assert 32 <= cached(similar) < 64

    apart = chat(qwen, other, cache_salt="apart")
    assert (scores(apart), cached(apart)) == (scores(similar), 0)
    assert qwen.metric("vllm:mm_cache_hits_total") == hits + 1


def test_answers_do_not_depend_on_chunks_company_or_preemption(qwen, tmp_path):
    asked = [*conversations("tiny-qwen2.5-vl"), [user("a", "plain.jpg", "b")]]
    alone = [scores(chat(qwen, messages, 40)) for messages in asked]
    flags = ("--max-num-batched-tokens", 13, "--max-num-seqs", 4, "--mm-processor-cache-gb", 0)
    with serve(write_qwen(tmp_path), *flags, "--kv-cache-memory-bytes", "28K") as server:
        with ThreadPoolExecutor(len(asked)) as pool:
            assert list(pool.map(lambda each: scores(chat(server, each, 40)), asked)) == alone
        assert scores(chat(server, asked[0], 40, n=2), choice=1) == alone[0]
        assert server.metric("vllm:mm_cache_hits_total") == 0


def test_stored_kv_is_found_under_its_image_alone(tmp_path, tmp_path_factory):
    model = write_qwen(tmp_path)
    first, other = (
        [user(image, "Describe it at length. " * 8)] for image in ("clear.png", "gray.png")
    )

    def loaded_tokens():
        flags = ("--kv-disk", tmp_path_factory.mktemp("kv"))
        with serve(model, *flags) as server:
            cold = chat(server, first)
        with serve(model, *flags) as server:
            similar, loaded = chat(server, other), chat(server, first)
        assert cached(similar) == 0 and scores(loaded) == scores(cold)
        return cached(loaded)

    assert any(tokens > 64 for tokens in runs(loaded_tokens))


def test_responses_and_messages_take_images_too(qwen):
    file = image_bytes("plain.png")
    usual = chat(qwen, [user("plain.png", "What is this?")], ignore_eos=False)
    text = usual["choices"][0]["message"]["content"]

    parts = [{"type": "input_image", "image_url": data_url(file)}]
    parts.append({"type": "input_text", "text": "What is this?"})
    items = [{"role": "user", "content": parts}]
    response = qwen.call("/v1/responses", input=items, max_output_tokens=4, temperature=0)
    assert response["output"][0]["content"][0]["text"] == text

    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(file).decode()}
    image = {"type": "image", "source": source}
    turns = [{"role": "user", "content": [image, {"type": "text", "text": "What is this?"}]}]
    message = qwen.call("/v1/messages", messages=turns, max_tokens=4, temperature=0)
    assert message["content"][0]["text"] == text
    counted = qwen.call("/v1/messages/count_tokens", messages=turns)
    assert counted["input_tokens"] == usual["usage"]["prompt_tokens"]

    call = {"type": "tool_use", "id": "c", "name": "look", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [image]}
    turns += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    asked = qwen.metric("vllm:mm_cache_queries_total")
    qwen.call("/v1/messages", messages=turns, max_tokens=1)
    assert qwen.metric("vllm:mm_cache_queries_total") == asked + 2


@pytest.mark.parametrize(
    ("messages", "fields", "words"),
    [
        (with_url("data:image/png;base64,@@"), {}, "image 1 has data that is not base64"),
        (with_url("data:text/plain,hello"), {}, "data:image/png;base64"),
        (with_url(data_url(b"GIF89a")), {}, "not a PNG, JPEG or WebP"),
        (with_url(data_url(png_header(9000, 9000))), {}, "9000 by 9000 pixels"),
        (with_url(data_url(png_header(402, 2))), {}, "200 times"),
        (with_url(data_url(image_bytes("plain.png")[:2000])), {}, "cut off"),
        (with_url("picture.png"), {}, "data:, http: or https:"),
        ([user(*["tiny.png"] * 4)], {}, "4 images"),
        ([user("tiny.png", "<|image_pad|>")], {}, "split_special_tokens"),
        ([{**user("tiny.png"), "role": "assistant"}], {}, "images from a user or a tool"),
        ([user("plain.png")], {"truncate_prompt_tokens": 20}, "cannot be cut"),
        ([user("plain.png")], {"max_tokens": 1000}, "maximum context length"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_is_a_400_that_says_why(qwen, messages, fields, words):
    reply = qwen.post(CHAT, messages=messages, **fields)
    assert reply.status_code == 400
    assert words in reply.json()["error"]["message"]


def test_text_may_spell_out_the_image_token(qwen):
    chat(qwen, [user("tiny.png", "<|image_pad|>")], split_special_tokens=True)


def test_a_context_refuses_images(qwen):
    reply = qwen.post("/v1/contexts", messages=[user("tiny.png")])
    assert reply.status_code == 400 and "cannot go with images" in reply.text


@VARIANT
def test_flags_scale_images_or_turn_them_off(tmp_path):
    model, messages = write_smolvlm(tmp_path), [user("plain.png")]
    with serve(model, "--mm-processor-kwargs", '{"do_image_splitting": false}') as server:
        image_token = json.loads((model / "config.json").read_text())["image_token_id"]
        assert chat(server, messages)["prompt_token_ids"].count(image_token) == 9
    assert "fps" in refusal(model, "--mm-processor-kwargs", '{"fps": 2}')
    (model / "preprocessor_config.json").unlink()
    assert "preprocessor_config.json" in refusal(model)
    with serve(model, "--limit-mm-per-prompt", '{"image": 0}') as server:
        assert "without images" in server.post(CHAT, messages=messages).text
        chat(server, [user("Only text.")])
