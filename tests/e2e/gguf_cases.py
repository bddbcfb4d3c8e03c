"""The models that tests/reference/make_gguf_cases.py converts; run it after a change here.

They are narrower than the other tiny models, because their files are committed.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from model_cases import LLAMA3_ROPE, LONGROPE_MODELS, YARN
from tiny_model import SHAPES, Family, TinyModel

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/gguf"
CONTEXT = 640
NARROW = {"hidden": 32, "inner": 32, "heads": 2, "kv_heads": 1, "head_size": 16}
# A row of a K-quant has 256 weights.
WIDE = {"hidden": 256, "inner": 256, "heads": 4, "kv_heads": 2, "head_size": 64}


def small(
    family: Family, layers: int = 2, seed: int = 0, tied: bool = True, **config: Any
) -> TinyModel:
    return TinyModel(family, layers=layers, seed=seed, tied=tied, context=CONTEXT, config=config)


# Each has only settings that GGUF can hold.
CONVERTED = {
    "llama": TinyModel(
        layers=2,
        padding_rows=15,
        generation_config={"top_k": 1},
        config={
            "attention_bias": True,
            "mlp_bias": True,
            "rope_scaling": LLAMA3_ROPE,
            "num_key_value_heads": 2,
        },
    ),
    "mixtral": small("mixtral", rope_scaling={"rope_type": "linear", "factor": 4.0}),
    "qwen2": small("qwen2"),
    "qwen3": small(
        "qwen3", head_dim=16, rope_scaling=YARN | {"beta_fast": 12, "attention_factor": 0.8}
    ),
    "qwen2-moe": small(
        "qwen2_moe", 1, moe_intermediate_size=16, shared_expert_intermediate_size=48
    ),
    "qwen3-moe": small("qwen3_moe", 1, seed=1, moe_intermediate_size=16),
    "granite": small("granite"),
    "granitemoe": small("granitemoe", 1),
    "smollm3": small("smollm3", 4),
    "phi3": small("phi3", sliding_window=21, **LONGROPE_MODELS["tiny-phi4"].config),
    "olmo2": small("olmo2"),
    "olmo3": small("olmo3", 4, sliding_window=21, rope_theta=5e5, rope_scaling=YARN),
    "gemma2": small("gemma2", query_pre_attn_scalar=16, rope_theta=1e4, head_dim=16),
    "gemma3": small(
        "gemma3_text",
        6,
        head_dim=16,
        query_pre_attn_scalar=16,
        sliding_window_pattern=6,
        rope_scaling={"rope_type": "linear", "factor": 8.0},
    ),
    "gpt-oss": small("gpt_oss", head_dim=16, num_local_experts=3),
    "gpt2": small("gpt2", 1, n_ctx=CONTEXT),
}
SPLIT = "qwen2"
# By llama-quantize, which mixes types, also among the rows of one product.
QUANTIZED = {"llama-q4_k_m": small("llama", 1, tied=False)}


@contextlib.contextmanager
def shape_of(name: str) -> Iterator[None]:
    """Within it, tiny_model.py writes the model as it was converted."""
    changes = {"llama": {"kv_heads": 2}, "gpt2": {"inner": 128}}
    shape = WIDE if name in QUANTIZED else NARROW | changes.get(name, {})
    with mock.patch.dict(SHAPES, {(CONVERTED | QUANTIZED)[name].family: shape}):
        yield


def file_of(name: str) -> Path:
    return FIXTURES / (f"{name}-00001-of-00002.gguf" if name == SPLIT else f"{name}.gguf")
