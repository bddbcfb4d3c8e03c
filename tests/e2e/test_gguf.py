"""GGUF files that llama.cpp's tools have made, from a path and from a mock hub."""

import json
import shutil

import pytest

from accuracy import check_float32
from asking import ask, random_prompt
from gguf_cases import CONVERTED, FIXTURES, QUANTIZED, SPLIT, file_of, shape_of
from gpus import ON_GPU, PATIENT
from mock_hub import MODEL
from model_cases import CONVERSATIONS, SHORT_CONTEXT, expected
from server import refusal, serve
from tiny_adapters import ADAPTERS
from tiny_model import EOS, VOCABULARY
from variants import sanitizing_only

EXACT = ("--dtype", "float32")
TWO = ("--tensor-parallel-size", 2, *PATIENT)
VARIANT = pytest.mark.variant


@pytest.mark.parametrize(
    "name", sanitizing_only(["llama-q4_k_m", "gpt-oss", "gpt2"], CONVERTED | QUANTIZED)
)
def test_float32_gives_the_text_and_logprobs_of_transformers(name, report):
    most_tokens = SHORT_CONTEXT if name == "phi3" else 1024
    with serve(file_of(name), *EXACT) as server:
        report(f"{name}.gguf, {check_float32(server, f'gguf-{name}', most_tokens)}")


@VARIANT
def test_a_long_context_takes_the_tensor_of_long_factors():
    with serve(file_of("phi3"), *EXACT, "--max-model-len", 640) as server:
        check_float32(server, "gguf-phi3", least_tokens=SHORT_CONTEXT)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("llama-q4_k_m", TWO),
        pytest.param("llama", TWO, marks=VARIANT),
        pytest.param("gpt-oss", (*TWO, "--enable-expert-parallel"), marks=VARIANT),
    ],
)
def test_two_ranks_are_as_accurate(name, flags):
    with serve(file_of(name), *EXACT, *flags) as server:
        check_float32(server, f"gguf-{name}", most_tokens=SHORT_CONTEXT)


@VARIANT
def test_so_is_a_gpu(gpu):
    flags = (*EXACT, *ON_GPU, "--max-num-batched-tokens", 16)
    with serve(file_of("llama-q4_k_m"), *flags, env=gpu) as server:
        check_float32(server, "gguf-llama-q4_k_m", most_tokens=2)


def test_the_file_gives_the_template_the_end_token_and_the_defaults():
    with serve(file_of("llama")) as server:
        for messages, case in zip(
            CONVERSATIONS, expected("gguf-llama")["conversations"], strict=True
        ):
            assert server.call("/tokenize", messages=messages)["tokens"] == case["ids"]
        [ended] = server.complete("A", logit_bias={EOS: 100})["choices"]
        assert (ended["text"], ended["finish_reason"]) == ("", "stop")
        # Its top_k is 1, and the rows that pad its embedding outscore every token.
        drawn = ask(server, "A", temperature=2, seed=1).token_ids
        assert drawn == ask(server, "A").token_ids
        assert max(drawn) < VOCABULARY


@pytest.mark.parametrize("name", sanitizing_only(["llama"], ["llama", "gpt2", "phi3"]))
def test_an_adapter_does_to_a_gguf_what_it_does_to_the_safetensors(name, tmp_path):
    with shape_of(name):
        original = CONVERTED[name].write(tmp_path / "model")
        adapter = ADAPTERS[name]["all"].write(CONVERTED[name], tmp_path / "adapter")
    flags = (*EXACT, "--enable-lora", "--lora-modules", f"tuned={adapter}")
    prompt = random_prompt(20)
    with serve(original, *flags) as theirs, serve(file_of(name), *flags) as ours:
        wanted, tuned = (ask(server, prompt, model="tuned") for server in (theirs, ours))
        assert tuned.token_ids == wanted.token_ids
        assert tuned.logprobs == pytest.approx(wanted.logprobs, abs=1e-4)
        assert ask(ours, prompt).logprobs != pytest.approx(wanted.logprobs, abs=1e-2)


def test_a_file_is_known_by_its_contents_and_refused_if_truncated(tmp_path):
    (tmp_path / "blob").write_bytes(file_of("llama").read_bytes()[:-100])
    assert "blob is truncated" in refusal(tmp_path / "blob")


@pytest.fixture
def repository(tmp_path):
    """Like some published ones, it has a config.json that is of no use."""
    folder = tmp_path / "repository"
    (folder / "BF16").mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "llama"}))
    (folder / "mmproj-BF16.gguf").write_bytes(b"GGUF")
    for part in FIXTURES.glob(f"{SPLIT}-0*"):
        shutil.copy(part, folder / "BF16" / part.name.replace(SPLIT, "tiny-BF16"))
    return folder


def with_second_model(folder):
    shutil.copy(file_of("granite"), folder / "tiny-Q8_0.gguf")
    return folder


def fetched(hub):
    return sorted(r.name for r in hub.requests if r.method == "GET" and r.at_storage)


PARTS = [f"BF16/tiny-BF16-0000{part}-of-00002.gguf" for part in (1, 2)]


def test_a_quant_fetches_only_its_parts_and_then_needs_no_hub(hub, repository):
    hub.publish(with_second_model(repository))
    with serve(f"{MODEL}:bf16", *EXACT) as server:
        assert server.model == f"{MODEL}:bf16"
        check_float32(server, f"gguf-{SPLIT}", most_tokens=2)
    assert fetched(hub) == PARTS
    hub.requests.clear()
    with serve(f"{MODEL}:BF16"):
        assert not hub.requests
    assert "not fully cached" in refusal(f"{MODEL}:Q8_0", env={"HF_HUB_OFFLINE": "1"})


def test_a_file_deep_in_a_repository_is_found_in_the_cache(hub, repository):
    (repository / "a/b").mkdir(parents=True)
    with_second_model(repository / "a/b")
    hub.publish(repository)
    for env in ({}, {"HF_HUB_OFFLINE": "1"}):
        with serve(f"{MODEL}:Q8_0", env=env):
            assert fetched(hub) == ["a/b/tiny-Q8_0.gguf"]


def test_a_missing_part_is_fetched_again(hub, repository, tmp_path):
    hub.publish(repository)
    with serve(f"{MODEL}:BF16"):
        [link] = tmp_path.glob(f"home/**/{PARTS[1]}")
    link.resolve().unlink()
    with serve(f"{MODEL}:BF16"):
        assert fetched(hub) == [*PARTS, PARTS[1]]


@pytest.mark.parametrize("has_config", [True, pytest.param(False, marks=VARIANT)])
def test_a_repository_with_one_gguf_model_needs_no_quant(hub, repository, has_config):
    if not has_config:
        (repository / "config.json").unlink()
    hub.publish(repository)
    with serve(MODEL):
        assert fetched(hub) == PARTS
    with serve(MODEL, env={"HF_HUB_OFFLINE": "1"}) as server:
        assert ask(server, "A", 1).token_ids


def test_a_file_larger_than_the_free_space_is_refused_at_once(hub, repository):
    hub.publish(repository)
    hub.every_reply = lambda reply: reply.headers.update({"X-Linked-Size": str(9 * 10**12)})
    assert "more on disk" in refusal(f"{MODEL}:BF16")
    assert not fetched(hub)


def test_safetensors_win_over_a_gguf_that_is_cached(hub, tmp_path):
    hub.publish(with_second_model(tmp_path / "published"))
    with serve(f"{MODEL}:Q8_0"), serve(MODEL):
        assert fetched(hub) == ["model.safetensors", "tiny-Q8_0.gguf"]


def test_what_there_is_is_listed_if_no_one_file_is_named(hub, repository):
    assert "has no GGUF model; leave out ':Q8_0'" in refusal(f"{MODEL}:Q8_0")
    hub.publish(with_second_model(repository))
    for name in (MODEL, f"{MODEL}:Q2_K", f"{MODEL}:tiny", repository, f"{repository}:Q2_K"):
        assert refusal(name).endswith(f"names: {PARTS[0]}, tiny-Q8_0.gguf")
    assert not fetched(hub)
    assert "has no revision 'old'" in refusal(f"{MODEL}:Q8_0", "--revision", "old")
    hub.every_reply = lambda reply: setattr(reply, "body", b'{"sha": 1}')
    assert "no valid list of files" in refusal(f"{MODEL}:Q8_0")


@VARIANT
def test_a_folder_takes_a_quant_as_a_repository_does(hub, repository):
    with serve(repository, *EXACT) as server:
        check_float32(server, f"gguf-{SPLIT}", most_tokens=2)
    with serve(f"{with_second_model(repository)}:q8_0", *EXACT) as server:
        check_float32(server, "gguf-granite", most_tokens=2)
    assert "cannot open" in refusal("./absent:Q8_0")
    assert not hub.requests
