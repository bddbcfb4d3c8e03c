"""lm-evaluation-harness scores the same through Troupe as through its own `hf` backend."""

import datasets
import lm_eval
import pytest

from server import serve

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The bound on one log-probability in float32, here for the sum over a whole continuation.
LOGPROB_BOUND = 2e-3

# The first answer is the right one.
QUIZ = [
    ("What is the capital of France?", ["Paris", "Rome", "a large river"]),
    ("What do bees make?", ["Honey", "Milk", "Paper bags"]),
    ("How many legs does a spider have?", ["Eight", "Six", "Two"]),
    ("Which planet is nearest to the Sun?", ["Mercury", "Earth", "Neptune"]),
    ("What is 17 times 3?", ["51", "41", "173"]),
    ("Which town lies north of the Arctic Circle?", ["Tromsø", "São Paulo", "東京"]),
    ("What does water become when it freezes?", ["Ice", "Steam", "A kind of sand"]),
    ("Which colour do blue and yellow paint make?", ["Green", "Red", "Purple"]),
]
PASSAGES = [
    "The ferry left at dawn. By noon the islands had sunk behind it, and the cook was asleep.",
    "Zoë paid 12 € for two crêpes 🙂, and said:\n\n  “That's too much!”",
    " ".join(
        f"On day {day} the lighthouse keeper counted {day * 7 % 23} ships." for day in range(30)
    ),
]


def task(name, output_type, documents, metrics, **fields):
    splits = datasets.DatasetDict(test=datasets.Dataset.from_list(documents))
    return {
        "task": name,
        "output_type": output_type,
        "custom_dataset": lambda **_: splits,
        "test_split": "test",
        "metric_list": [{"metric": metric} for metric in metrics],
        **fields,
    }


def tasks():
    quiz = [{"ask": f"Question: {q}\nAnswer:", "answers": a, "right": a[0]} for q, a in QUIZ]
    passages = [{"text": text} for text in PASSAGES]
    choosing = {"doc_to_text": "ask", "doc_to_choice": "answers", "doc_to_target": 0}
    reading = {"doc_to_text": "", "doc_to_target": "text"}
    writing = {
        "doc_to_text": "ask",
        "doc_to_target": "right",
        "generation_kwargs": {"until": ["\n", "."], "do_sample": False, "max_gen_toks": 12},
    }
    return [
        task("choose", "multiple_choice", quiz, ["acc", "acc_norm"], **choosing),
        task("read", "loglikelihood_rolling", passages, ["word_perplexity"], **reading),
        task("write", "generate_until", quiz, ["exact_match"], **writing),
    ]


def evaluate(backend, **arguments):
    return lm_eval.simple_evaluate(
        backend, arguments, tasks(), batch_size=4, device="cpu", bootstrap_iters=0
    )


@pytest.fixture(scope="module")
def theirs():
    # In float32, torch's log-softmax is high by 1e-5 a token, which adds up over a passage.
    return evaluate("hf", pretrained=MODEL, dtype="float32", softmax_dtype="float64")


@pytest.fixture(scope="module")
def ours():
    with serve(MODEL, "--dtype", "float32") as server:
        return evaluate("local-completions", model=MODEL, base_url=f"{server.url}/v1/completions")


def replies(results, name):
    return [reply for sample in results["samples"][name] for reply in sample["filtered_resps"]]


def score(results, name, metric):
    return results["results"][name][f"{metric},none"]


def test_multiple_choice(ours, theirs):
    logprobs, is_greedy = zip(*replies(ours, "choose"), strict=True)
    expected, is_expected_greedy = zip(*replies(theirs, "choose"), strict=True)
    print(
        ours["results"]["choose"], max(abs(a - b) for a, b in zip(logprobs, expected, strict=True))
    )
    assert logprobs == pytest.approx(expected, abs=LOGPROB_BOUND)
    assert is_greedy == is_expected_greedy
    for metric in ("acc", "acc_norm"):
        assert score(ours, "choose", metric) == score(theirs, "choose", metric)


def test_rolling_perplexity(ours, theirs):
    perplexities = [score(results, "read", "word_perplexity") for results in (ours, theirs)]
    print(perplexities)
    assert replies(ours, "read") == pytest.approx(replies(theirs, "read"), abs=LOGPROB_BOUND)
    assert perplexities[0] == pytest.approx(perplexities[1], rel=1e-4)


def test_generation(ours, theirs):
    print(replies(ours, "write"))
    assert replies(ours, "write") == replies(theirs, "write")
