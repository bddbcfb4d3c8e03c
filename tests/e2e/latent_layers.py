"""DeepSeek's attention in the tiny models, with the published keys and tensor names."""

from collections.abc import Iterator
from typing import Any

from noise_tensors import Tensor, linear, norm

Json = dict[str, Any]

# No two sizes are equal, so that none can stand in for another.
LATENT_SIZES: Json = {
    "kv_lora_rank": 32,
    "qk_rope_head_dim": 16,
    "qk_nope_head_dim": 24,
    "v_head_dim": 40,
    "q_lora_rank": 56,
}
# A config's null, which None cannot give: that removes a key.
NULL = "null"


def latent_attention(scope: str, config: Json) -> Iterator[Tensor]:
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    latent, rotating, fixed, values, rank = (config[key] for key in LATENT_SIZES)
    bias, queries = config.get("attention_bias", False), heads * (fixed + rotating)
    if rank is None:
        yield from linear(f"{scope}.q_proj", hidden, queries, bias=False, gain=1.2)
    else:
        # These rows are so small that their norm's epsilon counts.
        yield from linear(f"{scope}.q_a_proj", hidden, rank, bias=bias, gain=0.05)
        yield from norm(f"{scope}.q_a_layernorm", rank)
        yield from linear(f"{scope}.q_b_proj", rank, queries, bias=False, gain=1.2)
    yield from linear(f"{scope}.kv_a_proj_with_mqa", hidden, latent + rotating, bias=bias, gain=1.4)
    yield from norm(f"{scope}.kv_a_layernorm", latent)
    yield from linear(f"{scope}.kv_b_proj", latent, heads * (fixed + values), bias=False)
    yield from linear(f"{scope}.o_proj", heads * values, hidden, bias=bias)
