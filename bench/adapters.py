"""What four LoRA adapters in one batch cost 16 streams, beside the same streams without."""

import json
import statistics
import tempfile
from pathlib import Path
from random import Random

import numpy as np

from schema import FREE, NEW_TOKENS, PROMPT_TOKENS, STREAMS, throughput
from servers import Command, running

RANKS = [8, 16, 16, 32]
HEADER = [f"`adapters`: {STREAMS} streams", "without, tokens/s", "with four", "cost"]


def projections(checkpoint: Path) -> dict[str, tuple[int, int]]:
    """The outputs and inputs of each module that is a projection, but for those of experts."""
    found = {}
    for path in sorted(checkpoint.glob("model*.safetensors")):
        with path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        for name, entry in header.items():
            if name.endswith("_proj.weight") and ".layers." in name and "expert" not in name:
                found[name.removesuffix(".weight")] = tuple(entry["shape"])
    if not found:
        raise SystemExit("adapters needs a model whose projections are named as Llama's")
    return found


def write_adapter(folder: Path, modules: dict[str, tuple[int, int]], rank: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    header, data = {}, bytearray()
    for module, (outputs, inputs) in modules.items():
        for half, shape in [("A", (rank, inputs)), ("B", (outputs, rank))]:
            start = len(data)
            data += random.normal(0, 0.01, shape).astype("<f4").tobytes()
            entry = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
            header[f"base_model.model.{module}.lora_{half}.weight"] = entry
    text = json.dumps(header).encode()
    folder.mkdir()
    (folder / "adapter_config.json").write_text(json.dumps({"r": rank, "lora_alpha": 2 * rank}))
    (folder / "adapter_model.safetensors").write_bytes(
        len(text).to_bytes(8, "little") + text + data
    )


def measure(troupe: Command, checkpoint: Path, rounds: int) -> list[list[str]]:
    """The two take turns on one server, after a warm-up."""
    random = Random("adapters")
    names = [f"adapter-{index}" for index in range(len(RANKS))]
    with tempfile.TemporaryDirectory() as scratch:
        for seed, (name, rank) in enumerate(zip(names, RANKS, strict=True)):
            write_adapter(Path(scratch, name), projections(checkpoint), rank, seed)
        modules = [f"{name}={Path(scratch, name)}" for name in names]
        with running([*troupe, "--lora-modules", *modules]) as server:
            throughput(server, random, FREE, 2, names)
            pairs = [
                [throughput(server, random, FREE, NEW_TOKENS, each) for each in (["bench"], names)]
                for _ in range(rounds)
            ]
    plain, adapted = (statistics.median(figures) for figures in zip(*pairs, strict=True))
    row = [f"{PROMPT_TOKENS} in and {NEW_TOKENS} out", f"{plain:,.1f}", f"{adapted:,.1f}"]
    return [[*row, f"{1 - adapted / plain:.1%}"]]
