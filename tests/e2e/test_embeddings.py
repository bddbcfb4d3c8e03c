"""Embeddings, reranking and scores of pairs."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import pooling_models as cases
from mock_hub import MODEL, mock_hub
from pooling_models import EMBEDDERS, POOL_FLAGS, QUERY, RERANKERS, TEXTS
from server import eventually, refusal, serve
from tiny_model import BOS, EOS, VOCABULARY, write_json, write_weights
from variants import sanitizing_only

EXPECTED = json.loads(cases.FIXTURE.read_text())
EXACT = ("--dtype", "float32")
TOLERANCE = 2e-3


def embed(server, inputs, **fields):
    reply = server.call("/v1/embeddings", input=inputs, **fields)
    assert [item["index"] for item in reply["data"]] == list(range(len(reply["data"])))
    return np.array([item["embedding"] for item in reply["data"]], np.float32)


def scores_in(reply):
    return np.array([item["score"] for item in reply["data"]])


def gap(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    return np.abs(actual - np.array(expected)).max()


def complaint(server, path, **body):
    reply = server.post(path, **body)
    assert reply.status_code == 400, reply.text
    return reply.json()["error"]["message"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("pooling")
    return {name: model.write(root / name) for name, model in (EMBEDDERS | RERANKERS).items()}


@pytest.fixture(scope="module")
def embedder(folders):
    with serve(folders["bert-mean"]) as server:
        yield server


@pytest.fixture(scope="module")
def reranker(folders):
    with serve(folders["bert-pairs"]) as server:
        yield server


# Accuracy


@pytest.mark.parametrize("name", sanitizing_only(["bert-cls-dense"], EMBEDDERS))
def test_vectors_are_those_of_sentence_transformers(name, backend, folders, report):
    with backend.serve(folders[name], *EXACT, *EMBEDDERS[name].flags) as server:
        vectors = embed(server, TEXTS)
        error = gap(vectors, EXPECTED[name][0]["vectors"])
        report(f"{name} with {backend.flags[:2]}: off by {error:.1e}")
        assert error < TOLERANCE
        assert np.array_equal(embed(server, TEXTS[2]), vectors[2:3])


@pytest.mark.parametrize("name", sanitizing_only(["bert-pairs"], RERANKERS))
def test_scores_of_whole_and_cut_pairs_are_those_of_transformers(name, backend, folders, report):
    errors = []
    with backend.serve(folders[name], *EXACT, *RERANKERS[name].flags) as server:
        for case in EXPECTED[name][: 2 if backend.flags else None]:
            cut = {"truncate_prompt_tokens": case["kept"]}
            reply = server.call("/v1/score", text_1=QUERY, text_2=TEXTS, **cut)
            logits = np.array(case["logits"])
            is_raw = RERANKERS[name].config == cases.RAW
            errors.append(gap(scores_in(reply), logits if is_raw else 1 / (1 + np.exp(-logits))))
            assert reply["usage"]["prompt_tokens"] == case["tokens"]
    report(f"{name} with {backend.flags[:2]}: off by {max(errors):.1e}")
    assert max(errors) < TOLERANCE


@pytest.mark.variant
def test_16_bit_tensors_go_through_the_head(backend, folders):
    with backend.serve(folders["bert-cls-dense"], "--dtype", "float16") as server:
        # Some twenty roundings of 2^-11 each, in a vector of length 1.
        assert gap(embed(server, TEXTS), EXPECTED["bert-cls-dense"][0]["vectors"]) < 1e-2


@pytest.mark.parametrize("name", sanitizing_only(["bert-mean"], ["bert-mean", "bert-cls-dense"]))
def test_ranks_and_replicas_give_the_same_vectors(name, folders):
    with serve(folders[name], *EXACT, "-tp", 2, "-dp", 2) as server:
        vectors = embed(server, TEXTS)
        assert gap(vectors, EXPECTED[name][0]["vectors"]) < TOLERANCE
        # A short input alone is too few rows to divide among the ranks.
        assert np.array_equal(embed(server, TEXTS[1]), vectors[1:2])


@pytest.mark.variant
def test_an_encoder_can_be_quantized(folders):
    with serve(folders["bert-cls-dense"], "--quantization", "int8") as server:
        error = gap(embed(server, TEXTS), EXPECTED["bert-cls-dense"][0]["vectors"])
    # The same roundings as in 16 bits, but of 2^-8.
    assert 1e-4 < error < 8e-2


@pytest.mark.variant
def test_norms_may_have_tensorflows_names(tmp_path):
    folder = EMBEDDERS["bert-mean"].write(tmp_path)
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): values
        for name, values in cases.encoder(EMBEDDERS["bert-mean"])[1].items()
    }
    write_weights(folder, renamed, "f32", 1)
    with serve(folder, *EXACT) as server:
        assert gap(embed(server, TEXTS), EXPECTED["bert-mean"][0]["vectors"]) < TOLERANCE


def test_an_adapter_of_a_bare_encoder_agrees_with_peft(folders, tmp_path):
    adapter = cases.write_adapter(tmp_path / "adapter")
    expected = EXPECTED[cases.ADAPTED][0]
    with serve(folders[cases.ADAPTED], *EXACT, "--lora-modules", f"tuned={adapter}") as server:
        assert gap(embed(server, TEXTS, model="tuned"), expected["adapted"]) < TOLERANCE
        assert gap(embed(server, TEXTS), expected["vectors"]) < TOLERANCE
    assert gap(np.array(expected["adapted"]), expected["vectors"]) > 0.05


@pytest.mark.real_model
def test_a_real_embedder_agrees_with_sentence_transformers(report):
    with serve(cases.REAL_EMBEDDER, *EXACT) as server:
        error = gap(embed(server, cases.REAL_TEXTS), EXPECTED["real"][0]["vectors"])
        assert "maximum context length is 256" in complaint(
            server, "/v1/embeddings", input="a " * 300
        )
    report(f"{cases.REAL_EMBEDDER}: off by {error:.1e}")
    assert error < TOLERANCE


@pytest.mark.real_model
def test_a_real_reranker_agrees_with_sentence_transformers(report):
    with serve(cases.REAL_RERANKER, *EXACT) as server:
        reply = server.call("/v1/score", text_1=cases.REAL_QUERY, text_2=cases.REAL_TEXTS)
    error = gap(scores_in(reply), EXPECTED["real"][0]["scores"])
    report(f"{cases.REAL_RERANKER}: off by {error:.1e}")
    assert error < TOLERANCE


# Batches and the cache


def test_2048_inputs_share_steps_and_each_has_the_bits_that_it_has_alone(embedder):
    texts = [f"{number} {'x' * (number % 7)}" for number in range(2048)]
    before = embedder.metric("vllm:prompt_tokens_total")
    with ThreadPoolExecutor() as pool:
        together = pool.submit(embedder.call, "/v1/embeddings", input=texts)
        alone = {index: embed(embedder, texts[index], user="other")[0] for index in (0, 700, 2047)}
        reply = together.result()
    for index, vector in alone.items():
        assert np.array_equal(np.array(reply["data"][index]["embedding"], np.float32), vector)
    assert eventually(embedder.is_idle)
    assert embedder.metric("vllm:prompt_tokens_total") - before > reply["usage"]["prompt_tokens"]
    assert embedder.metric("vllm:generation_tokens_total") == 0
    assert "2048" in complaint(embedder, "/v1/embeddings", input=[*texts, "one more"])


def test_an_encoder_takes_nothing_from_the_cache(embedder):
    for _ in range(2):
        reply = embedder.call("/v1/embeddings", input=[TEXTS[3]] * 3)
        assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] == 0


def test_last_token_pooling_is_chunked_and_cached_with_the_same_bits(folders):
    flags = (*EXACT, *POOL_FLAGS, "--max-num-batched-tokens", 7)
    with serve(folders["qwen3-last"], *flags) as server:
        cold, warm = (server.call("/v1/embeddings", input=TEXTS[3]) for _ in range(2))
    assert cold["timings"]["steps"] > 5 and cold["data"] == warm["data"]
    cached = warm["usage"]["prompt_tokens_details"]["cached_tokens"]
    assert cached == warm["usage"]["prompt_tokens"] - 1
    expected = EXPECTED["qwen3-last"][0]["vectors"][3]
    assert gap(np.array(cold["data"][0]["embedding"]), expected) < TOLERANCE


def test_a_timeout_frees_all_inputs(embedder):
    reply = embedder.post("/v1/embeddings", input=[TEXTS[3]] * 2048, timeout_ms=1)
    assert reply.status_code == 408
    assert eventually(embedder.is_idle)


# The routes


def test_openais_client_reads_base64(embedder):
    # The bundle for a GPU runs this file where the client may be missing.
    openai = pytest.importorskip("openai")
    client = openai.OpenAI(base_url=f"{embedder.url}/v1", api_key="unused", max_retries=0)
    reply = client.embeddings.create(model=embedder.model, input=TEXTS)
    vectors = embed(embedder, TEXTS)
    assert np.array_equal([item.embedding for item in reply.data], vectors)
    assert reply.usage.total_tokens == reply.usage.prompt_tokens > 0
    packed = embedder.call("/v1/embeddings", input=TEXTS[0], encoding_format="base64")
    assert base64.b64decode(packed["data"][0]["embedding"]) == vectors[0].tobytes()


def test_token_ids_are_read_as_they_are(embedder):
    tokens = [BOS, *b"d: x", EOS]
    assert np.array_equal(embed(embedder, tokens), embed(embedder, "X"))
    cut = embed(embedder, [tokens, tokens + tokens], truncate_prompt_tokens=len(tokens))
    assert np.array_equal(cut[0], cut[1])


def test_a_text_is_cut_at_its_end_and_keeps_its_special_tokens(embedder):
    cut = embed(embedder, "xyz", truncate_prompt_tokens=6)
    assert np.array_equal(cut, embed(embedder, "x"))
    reply = embedder.call("/v1/embeddings", input="x" * 500, truncate_prompt_tokens=-1)
    assert reply["usage"]["prompt_tokens"] == 64


def test_dimensions_are_cut_before_they_are_normalized(embedder):
    raw = embed(embedder, TEXTS[1], normalize=False)[0]
    assert abs(np.linalg.norm(raw) - 1) > 0.5
    assert gap(embed(embedder, TEXTS[1], dimensions=5)[0], raw[:5] / np.linalg.norm(raw[:5])) < 1e-6


def test_a_request_may_name_one_of_the_models_prompts(embedder):
    expected = EXPECTED["bert-mean"][0]["queries"]
    assert gap(embed(embedder, TEXTS, prompt_name="query"), expected) < TOLERANCE


def test_an_embedding_model_scores_by_cosine(embedder):
    query, *documents = embed(embedder, [QUERY, *TEXTS])
    reply = embedder.call("/score", text_1=QUERY, text_2=TEXTS)
    assert gap(scores_in(reply), np.array(documents) @ query) < 1e-6
    paired = embedder.call("/v1/score", queries=[QUERY, TEXTS[1]], documents=TEXTS[:2])
    assert gap(scores_in(paired), [scores_in(reply)[0], 1]) < 1e-6


@pytest.mark.parametrize("path", ["/v1/rerank", "/v2/rerank", "/rerank"])
def test_a_ranking_has_the_best_documents_first(reranker, path):
    scores = scores_in(reranker.call("/v1/score", text_1=[QUERY] * len(TEXTS), text_2=TEXTS))
    expected = [
        {"index": index, "document": {"text": TEXTS[index]}, "relevance_score": scores[index]}
        for index in np.argsort(-scores)
    ]
    assert reranker.call(path, query=QUERY, documents=TEXTS)["results"] == expected
    objects = [{"text": text} for text in TEXTS]
    assert reranker.call(path, query=QUERY, documents=objects, top_n=2)["results"] == expected[:2]


# Refusals


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            {"input": ["a", "x" * 70]},
            "input[1] has 75 tokens, but this model's maximum context length is 64",
        ),
        ({"input": [[1], []]}, "input[1] has no tokens"),
        ({"input": []}, "not empty"),
        ({"input": [VOCABULARY]}, f"token id {VOCABULARY}"),
        ({"input": "a", "dimensions": 49}, "dimensions"),
        ({"input": "a", "encoding_format": "bytes"}, "encoding_format"),
        ({"input": "a", "truncate_prompt_tokens": 1}, "the tokenizer adds 2"),
        ({"input": "a", "prompt_name": "title"}, "document, query"),
        ({"messages": [{"role": "user", "content": "a"}]}, "messages"),
        ({}, "input"),
    ],
)
def test_a_bad_input_is_named(embedder, body, words):
    assert words in complaint(embedder, "/v1/embeddings", **body)


def test_a_bad_pair_is_named(embedder, reranker):
    long = {"query": "x" * 40, "documents": ["a", "x" * 40]}
    assert "documents[1] has 83 tokens with its query" in complaint(reranker, "/rerank", **long)
    assert "text_1[0] has" in complaint(embedder, "/score", text_1="x" * 70, text_2="a")
    assert "text_2[0] has" in complaint(embedder, "/score", text_1="a", text_2="x" * 70)
    assert "has 2 texts" in complaint(reranker, "/score", text_1=["a", "b"], text_2=TEXTS)
    assert "must not be empty" in complaint(reranker, "/rerank", query="a", documents=[])


def test_a_vector_that_is_no_number_fails_only_its_request(tmp_path):
    folder = EMBEDDERS["xlmr-max"].write(tmp_path)
    _, tensors = cases.encoder(EMBEDDERS["xlmr-max"])
    tensors["roberta.embeddings.word_embeddings.weight"][ord("x")] = np.nan
    write_weights(folder, tensors, "f32", 1)
    with serve(folder, *EXACT) as server:
        reply = server.post("/v1/embeddings", input="axa")
        assert reply.status_code == 500 and "not a number" in reply.text
        assert gap(embed(server, TEXTS), EXPECTED["xlmr-max"][0]["vectors"]) < TOLERANCE


def test_a_route_for_another_kind_of_model_says_what_this_one_is_for(embedder, reranker, tiny):
    for path in ["/v1/completions", "/v1/chat/completions", "/v1/contexts", "/v1/messages"]:
        assert "is an embedding model" in complaint(embedder, path, prompt="a")
    assert "is a cross-encoder" in complaint(reranker, "/v1/embeddings", input="a")
    for path in ["/v1/embeddings", "/v1/rerank", "/v1/score"]:
        assert "--runner pooling" in complaint(tiny, path, input="a")


@pytest.mark.parametrize(
    ("name", "config", "flags", "words"),
    [
        ("bert-mean", {"position_embedding_type": "relative_key"}, (), "relative_key"),
        ("bert-mean", {"architectures": ["BertForTokenClassification"]}, (), "ForTokenClass"),
        ("qwen3-last", {"auto_map": {"AutoModel": "own.Model"}}, POOL_FLAGS, "auto_map"),
        ("bert-pairs", {"id2label": {"0": "a", "1": "b"}}, (), "has 2 labels"),
        ("bert-pairs", {"sbert_ce_default_activation_function": "torch.nn.ReLU"}, (), "ReLU"),
        ("bert-mean", {}, ("--runner", "generate"), "cannot generate"),
        ("bert-mean", {}, ("--task", "generate", "--convert", "embed"), "contradict"),
        ("bert-mean", {}, ("--kv-host-bytes", "1M"), "keeps no KV"),
        ("bert-mean", {}, ("--pooler-config", '{"pooling_type": "ALL"}'), "must be CLS"),
        ("bert-mean", {}, ("--max-model-len", 70, "--max-num-batched-tokens", 60), "in one step"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(name, config, flags, words, tmp_path):
    folder = replace((EMBEDDERS | RERANKERS)[name], config=config).write(tmp_path)
    assert words in refusal(folder, *flags)


def test_modules_that_compute_something_else_are_refused_by_name(tmp_path):
    folder = EMBEDDERS["bert-mean"].write(tmp_path)
    write_json(folder / "1_Pooling/config.json", {"pooling_mode": "weightedmean"})
    assert "weightedmean" in refusal(folder)
    for module, words in [
        ({"type": "sentence_transformers.models.LSTM", "path": "a"}, "LSTM"),
        ({"type": "sentence_transformers.models.Pooling", "path": "../a"}, "leaves the model's"),
    ]:
        (folder / "modules.json").write_text(json.dumps([module]))
        assert words in refusal(folder)


def test_a_download_has_the_modules_though_the_cache_had_the_rest(folders, tmp_path):
    name = "bert-cls-dense"
    with mock_hub() as hub:
        hub.publish(folders[name])
        env = {"HF_HUB_CACHE": str(tmp_path), "HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": None}
        for _ in range(2):
            with serve(MODEL, *EXACT, env=env) as server:
                assert gap(embed(server, TEXTS), EXPECTED[name][0]["vectors"]) < TOLERANCE
            next(tmp_path.rglob("snapshots/*/modules.json")).unlink()


@pytest.mark.parametrize("name", ["qwen3-last", "llama-pairs"])
def test_a_decoder_generates_though_it_has_modules_or_a_classifier(name, tmp_path):
    model = replace((EMBEDDERS | RERANKERS)[name], config={"tie_word_embeddings": True})
    with serve(model.write(tmp_path)) as server:
        assert server.complete("a", max_tokens=1)["usage"]["completion_tokens"] == 1
        assert "--runner pooling" in complaint(server, "/v1/score", text_1="a", text_2="b")


def test_a_decoders_modules_are_downloaded_only_once_it_is_to_pool(tmp_path):
    model = replace(EMBEDDERS["qwen3-last"], has_dense=True, config={"tie_word_embeddings": True})
    cache = tmp_path / "cache"
    with mock_hub() as hub:
        hub.publish(model.write(tmp_path / "model"))
        env = {"HF_HUB_CACHE": str(cache), "HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": None}
        with serve(MODEL, env=env) as server:
            server.complete("a", max_tokens=1)
        assert not list(cache.rglob("snapshots/*/modules.json"))
        with serve(MODEL, *POOL_FLAGS, env=env) as server:
            assert embed(server, "a").shape == (1, cases.DENSE_WIDTHS[-1])
