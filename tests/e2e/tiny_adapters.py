"""Writes LoRA adapters for the tiny models in PEFT's layout, and lists those compared with PEFT.

tests/reference/make_adapter_cases.py turns the list into a fixture; run it after a change here.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from noise_tensors import Floats, Tensor, noise
from tiny_model import TinyModel, model_config, safetensors, weights, write_json

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures/adapter_cases.json"
PROMPT = list(b"A troupe of adapters.")
ATTENTION = ("q_proj", "k_proj", "v_proj", "o_proj")
FEED_FORWARD = ("gate_proj", "up_proj", "down_proj")


@dataclass(frozen=True)
class TinyAdapter:
    targets: tuple[str, ...]
    rank: int
    alpha: float
    layers: tuple[int, ...] | None = None
    dtype: str = "f32"
    seed: int = 0
    config: Mapping[str, Any] = field(default_factory=dict)  # Laid over adapter_config.json.
    # By the end of a module's name. They have to agree with any rank_pattern.
    other_ranks: Mapping[str, int] = field(default_factory=dict)

    def tensors(self, model: TinyModel) -> dict[str, Floats]:
        found = {}
        for name, matrix in weights(model, model_config(model)).items():
            module = name.removesuffix(".weight")
            if not module.endswith(tuple(f".{target}" for target in self.targets)):
                continue
            outputs, inputs = matrix.shape
            if model.family == "gpt2":
                module, outputs, inputs = f"transformer.{module}", inputs, outputs
            if self.layers and int(module.split(".")[2]) not in self.layers:
                continue
            ranks = (rank for end, rank in self.other_ranks.items() if module.endswith(end))
            rank = next(ranks, self.rank)
            for half, shape, gain in [("A", (rank, inputs), 1), ("B", (outputs, rank), 0.3)]:
                key = f"base_model.model.{module}.lora_{half}.weight"
                found[key] = noise(self.seed, Tensor(key, shape, gain / math.sqrt(shape[1])))
        return found

    def write(
        self, model: TinyModel, folder: Path, tensors: Mapping[str, Floats] | None = None
    ) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        config = {
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "r": self.rank,
            "lora_alpha": self.alpha,
            "target_modules": self.targets,
            "layers_to_transform": self.layers,
            "fan_in_fan_out": model.family == "gpt2",
            **self.config,
        }
        write_json(folder / "adapter_config.json", config)
        content = safetensors(self.tensors(model) if tensors is None else tensors, self.dtype)
        (folder / "adapter_model.safetensors").write_bytes(content)
        return folder


PATTERNS = {
    # Of two that match, the first counts. A pattern matches only whole parts, up to the end.
    "rank_pattern": {r"layers\.[01]\.self_attn\.v_proj": 3, "v_proj": 19, "proj": 1},
    "alpha_pattern": {"^model.layers.2.mlp.up_proj": 20, "self_attn": 99, "o_proj|down_proj": 2.5},
}
PATTERN_RANKS = {"2.self_attn.v_proj": 19, "v_proj": 3}

MODELS = {
    "llama": TinyModel(),
    "gpt2": TinyModel("gpt2"),
    "granitemoe": TinyModel("granitemoe"),
    "phi3": TinyModel("phi3"),
    "gemma3_text": TinyModel("gemma3_text"),
}
ADAPTERS = {
    "llama": {
        "all": TinyAdapter(ATTENTION + FEED_FORWARD, 8, 16),
        "stable": TinyAdapter(("q_proj", "v_proj"), 33, 9, None, "bf16", 1, {"use_rslora": True}),
        "some": TinyAdapter(("k_proj", "gate_proj", "down_proj"), 1, 3, (0, 2), "f16", 2),
        "patterns": TinyAdapter(
            ("v_proj", "o_proj", "up_proj", "down_proj"),
            5,
            7,
            config=PATTERNS,
            other_ranks=PATTERN_RANKS,
        ),
    },
    "gpt2": {
        "all": TinyAdapter(("c_attn", "c_proj", "c_fc"), 6, 9),
        "stable": TinyAdapter(
            ("c_attn", "mlp.c_proj"),
            16,
            6,
            config={"use_rslora": True, "rank_pattern": {"mlp.c_proj": 2}},
            other_ranks={"mlp.c_proj": 2},
        ),
    },
    "granitemoe": {"attention": TinyAdapter(ATTENTION, 4, 8)},
    "phi3": {"all": TinyAdapter(("qkv_proj", "o_proj", "gate_up_proj", "down_proj"), 6, 9)},
    "gemma3_text": {"all": TinyAdapter(ATTENTION + FEED_FORWARD, 4, 8)},
}
