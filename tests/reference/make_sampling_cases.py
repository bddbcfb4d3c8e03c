#!/usr/bin/env python3
"""Records what transformers' logits processors and beam search make of tests/e2e/sampling_cases.py.

Needs torch and transformers, which lacks the two additive penalties: those follow OpenAI's formula.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import torch
import transformers

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from make_model_cases import TIE, Json, load, one_case_a_line
from model_cases import TINY_MODELS
from sampling_cases import (
    BEAM_PROMPT,
    BEAM_TOKENS,
    BEAMS,
    DRAWN,
    FIXTURE,
    GREEDY,
    MODELS,
    NEW_TOKENS,
    PROMPT,
    Search,
)
from tiny_model import EOS, VOCABULARY

# Far more than rounding in float32 moves a log-probability.
JITTER = 2e-4


def scores_after(model: Any, answer: list[int], fields: Json) -> Any:
    tokens = torch.tensor([PROMPT + answer])
    # Rows that pad the vocabulary are no tokens.
    scores = model(tokens, logits_to_keep=1).logits[:, -1, :VOCABULARY]
    for token, bias in fields.get("logit_bias", {}).items():
        scores[0, int(token)] += bias
    repetition = float(fields.get("repetition_penalty", 1))
    scores = transformers.RepetitionPenaltyLogitsProcessor(repetition)(tokens, scores)
    counts = torch.tensor(answer, dtype=torch.long).bincount(minlength=scores.shape[1])
    scores -= counts * fields.get("frequency_penalty", 0)
    return scores - (counts > 0) * fields.get("presence_penalty", 0)


def greedy(model: Any, fields: Json) -> Json:
    answer: list[int] = []
    while len(answer) < NEW_TOKENS:
        best = scores_after(model, answer, fields)[0].topk(2)
        if best.values[0] - best.values[1] < TIE:
            break
        answer.append(best.indices[0].item())
    return {"tokens": answer}


def drawn(model: Any, fields: Json) -> Json:
    scores = scores_after(model, [], fields)
    warpers = transformers.LogitsProcessorList(
        [
            transformers.TemperatureLogitsWarper(float(fields["temperature"])),
            transformers.MinPLogitsWarper(fields["min_p"]),
            transformers.TopKLogitsWarper(fields.get("top_k", scores.shape[1])),
            transformers.TopPLogitsWarper(fields.get("top_p", 1)),
        ]
    )
    chances = warpers(torch.tensor([PROMPT]), scores)[0].double().softmax(-1)
    [kept] = chances.nonzero(as_tuple=True)
    return {"tokens": kept.tolist(), "chances": chances[kept].round(decimals=6).tolist()}


def best_beams(model: Any, search: Search, ends: list[int], jitter: float = 0) -> list[Json]:
    def adjust(_: Any, scores: Any) -> Any:
        scores[:, VOCABULARY:] = -torch.inf
        return scores + jitter * torch.randn_like(scores)

    penalty = {"length_penalty": float(search.length_penalty)} if search.n > 1 else {}
    rows = model.generate(
        torch.tensor([BEAM_PROMPT]),
        num_beams=search.n,
        num_return_sequences=search.n,
        do_sample=False,
        max_new_tokens=BEAM_TOKENS,
        eos_token_id=ends,
        pad_token_id=EOS,
        logits_processor=transformers.LogitsProcessorList([adjust]),
        **penalty,
    )
    beams = []
    for row in rows[:, len(BEAM_PROMPT) :].tolist():
        tokens = row[: next((i + 1 for i, token in enumerate(row) if token in ends), None)]
        logits = model(torch.tensor([BEAM_PROMPT + tokens[:-1]]), logits_to_keep=len(tokens)).logits
        logprob = logits[0].double().log_softmax(-1)[range(len(tokens)), tokens].sum().item()
        beams.append({"tokens": tokens, "logprob": round(logprob, 6)})
    return beams


def searched(model: Any, search: Search) -> Json:
    unended = best_beams(model, Search(64, 1, 0), [EOS])
    liked = Counter(token for beam in unended for token in beam["tokens"][2:])
    stops = [token for token, _ in liked.most_common(search.stop_tokens)]
    beams = best_beams(model, search, [EOS, *stops])
    if any(best_beams(model, search, [EOS, *stops], JITTER) != beams for _ in range(5)):
        raise SystemExit(f"{search} comes too near a tie; change it")
    return {"stop_token_ids": stops, "beams": beams}


def record(name: str) -> list[Json]:
    with tempfile.TemporaryDirectory() as scratch:
        model = load(TINY_MODELS[name].write(Path(scratch)), torch.float32)
        return [
            *({"case": case, **greedy(model, fields)} for case, fields in GREEDY.items()),
            *({"case": case, **drawn(model, fields)} for case, fields in DRAWN.items()),
            *({"case": case, **searched(model, search)} for case, search in BEAMS.items()),
        ]


def main() -> None:
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    made_with: list[Json] = [{"transformers": transformers.__version__}]
    sections = {"made_with": made_with, **{name: record(name) for name in MODELS}}
    FIXTURE.write_text(one_case_a_line(sections))


if __name__ == "__main__":
    main()
