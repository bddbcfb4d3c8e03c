#!/usr/bin/env python3
"""Records what PEFT makes of the adapters in tests/e2e/tiny_adapters.py.

Needs torch, transformers and peft. Writes tests/fixtures/adapter_cases.json.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import peft
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from make_model_cases import EXPERT_TIE, Json, Reference, one_case_a_line
from tiny_adapters import ADAPTERS, FIXTURE, MODELS, PROMPT

STEPS = 4


def record(family: str, name: str, scratch: Path) -> Json:
    reference = Reference(MODELS[family].write(scratch / "model"))
    adapter = ADAPTERS[family][name]
    folder = adapter.write(MODELS[family], scratch / "adapter")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*missing adapter keys")
        reference.exact = peft.PeftModel.from_pretrained(reference.exact, folder).eval()
    if peft.get_peft_model_state_dict(reference.exact).keys() != set(
        adapter.tensors(MODELS[family])
    ):
        raise SystemExit(f"PEFT expects other tensors of {family} {name}")
    top = reference.greedy(PROMPT)
    if len(top.indices) < STEPS or min(reference.margins, default=1) < EXPERT_TIE:
        raise SystemExit(f"{family} {name} comes too near a tie; give it another seed")
    return {
        "name": name,
        "top_ids": top.indices[:STEPS].tolist(),
        "top_logprobs": top.values[:STEPS].round(decimals=6).tolist(),
    }


def main() -> None:
    torch.set_grad_enabled(False)
    sections: dict[str, list[Json]] = {"made_with": [{"peft": peft.__version__}]}
    for family, adapters in ADAPTERS.items():
        for name in adapters:
            with tempfile.TemporaryDirectory() as scratch:
                sections.setdefault(family, []).append(record(family, name, Path(scratch)))
    FIXTURE.write_text(one_case_a_line(sections))


if __name__ == "__main__":
    main()
