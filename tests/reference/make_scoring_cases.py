#!/usr/bin/env python3
"""Records what transformers makes of the prompt in tests/e2e/scoring_cases.py.

Needs torch and transformers.
"""

import sys
import tempfile
from pathlib import Path

import torch
import transformers

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from make_model_cases import EXPERT_TIE, Json, load, one_case_a_line
from model_cases import TINY_MODELS
from routing_margins import watch_margins
from scoring_cases import FIXTURE, MODELS, PROMPT, some_numbers
from tiny_model import VOCABULARY

# Rounding in float32 could swap the ranks of two tokens this close.
RANK_TIE = 2e-4


def rounded(numbers: list[float]) -> list[float]:
    return [round(number, 5) for number in numbers]


def record(name: str) -> Json:
    with tempfile.TemporaryDirectory() as scratch:
        model = load(TINY_MODELS[name].write(Path(scratch)), torch.float32)
    margins = watch_margins(model)
    tokens = torch.tensor([PROMPT])
    output = model(tokens, labels=tokens, output_hidden_states=True)
    if margins and min(margins) < EXPERT_TIE:
        raise SystemExit(f"{name} comes too near a tie between experts; change the prompt")
    logprobs = output.logits[0, :-1].double().log_softmax(-1)
    own = logprobs.gather(1, tokens[0, 1:, None])
    # Rows that pad the vocabulary count in the softmax, but are no tokens.
    lead = logprobs[:, :VOCABULARY] - own
    return {
        "loss": round(output.loss.item(), 5),
        "logprobs": rounded(own[:, 0].tolist()),
        "best_ranks": (1 + (lead > RANK_TIE).sum(1)).tolist(),
        "worst_ranks": (lead > -RANK_TIE).sum(1).tolist(),
        "logits": rounded(some_numbers(output.logits[0].tolist())),
        "hidden_states": rounded(some_numbers(output.hidden_states[-1][0].tolist())),
    }


def main() -> None:
    torch.set_grad_enabled(False)
    made_with: list[Json] = [{"transformers": transformers.__version__}]
    sections = {"made_with": made_with, **{name: [record(name)] for name in MODELS}}
    FIXTURE.write_text(one_case_a_line(sections))


if __name__ == "__main__":
    main()
