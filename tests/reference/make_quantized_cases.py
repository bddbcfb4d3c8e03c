#!/usr/bin/env python3
"""Quantizes the cases of tests/e2e/quantized_cases.py, and records transformers' answers.

Needs what quantizing_tools.py does. Writes tests/fixtures/quantized/NAME.safetensors and
tests/fixtures/transformers/quantized-NAME.json for each NAME given, or for all.
"""

import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import model_cases
from make_model_cases import Reference, one_case_a_line
from quantized_cases import ADAPTER, CASES, FIXTURES, QuantizedCase
from quantizing_tools import TOOLS

METHOD_OF_FILE = {"quantize_config.json": "gptq", "quant_config.json": "awq"}


def quantize(case: QuantizedCase, weights: dict[str, Any]) -> dict[str, Any]:
    """Returns the quantized tensors, and leaves in `weights` what they stand for."""
    tool = TOOLS[case.settings.get("quant_method") or METHOD_OF_FILE[case.settings_file]]
    transposed = case.model.family == "gpt2"
    found: dict[str, Any] = {}
    for name, weight in weights.items():
        module = name.removesuffix(".weight")
        if weight.ndim < 2 or not re.search(case.modules, module):
            continue
        tensors, rounded = tool(module, weight.T if transposed else weight, case.settings)
        weights[name] = (rounded.T if transposed else rounded).float().contiguous()
        assert weights[name].shape == weight.shape
        found |= {module + suffix: tensor.contiguous() for suffix, tensor in tensors.items()}
    return found


def merge_adapter(case: QuantizedCase, weights: dict[str, Any]) -> None:
    halves = ADAPTER.tensors(case.model)
    for name, weight in weights.items():
        key = f"base_model.model.{name.removesuffix('.weight')}.lora_{{}}.weight"
        if key.format("A") in halves:
            update = halves[key.format("B")] @ halves[key.format("A")]
            weight.add_(torch.from_numpy(update), alpha=ADAPTER.alpha / ADAPTER.rank)


def record(name: str, folder: Path, weights: dict[str, Any]) -> None:
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    reference = Reference(folder)
    completions = [reference.completion(prompt) for prompt in model_cases.prompts(name)]
    text = one_case_a_line({"conversations": [], "completions": completions})
    (model_cases.FIXTURES / f"quantized-{name}.json").write_text(text)


def main() -> None:
    torch.set_grad_enabled(False)
    FIXTURES.mkdir(exist_ok=True)
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            folder = CASES[name].model.write(Path(scratch))
            stored = load_file(folder / "model.safetensors")
            weights = {key: tensor.float().clone() for key, tensor in stored.items()}
            save_file(quantize(CASES[name], weights), FIXTURES / f"{name}.safetensors")
            record(name, folder, weights)
            if name == "awq":
                merge_adapter(CASES[name], weights)
                record("awq-adapted", folder, weights)
        print(name, flush=True)


if __name__ == "__main__":
    main()
