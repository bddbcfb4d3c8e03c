"""The experts of the tiny models, with the keys and tensor names of the published checkpoints."""

import math
from collections.abc import Iterator
from typing import Any

from latent_layers import LATENT_SIZES, NULL
from noise_tensors import Tensor, gated_mlp, linear

Json = dict[str, Any]

# What each family adds to config.json. Four ranks divide neither 6 experts nor 10, and in the
# first three families a token chooses more experts than any of four ranks holds.
EXPERT_CONFIGS: dict[str, Json] = {
    "granitemoe": {
        "architectures": ["GraniteMoeForCausalLM"],
        "num_local_experts": 8,
        "num_experts_per_tok": 3,
        "embedding_multiplier": 0.4,  # Above 1, tied noise only repeats its last token.
        "residual_multiplier": 0.7,
        "attention_multiplier": 0.2,
        "logits_scaling": 1.3,
    },
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "gpt_oss": {
        "architectures": ["GptOssForCausalLM"],
        "num_local_experts": 6,
        "num_experts_per_tok": 2,
        "attention_bias": True,
        "sliding_window": 21,
        "swiglu_limit": 7.0,
        "rope_scaling": {
            "rope_type": "yarn",
            "factor": 4.0,
            "beta_fast": 32.0,
            "beta_slow": 1.0,
            "original_max_position_embeddings": 256,
            "truncate": False,
        },
    },
    "qwen2_moe": {
        "architectures": ["Qwen2MoeForCausalLM"],
        "num_experts": 6,
        "num_experts_per_tok": 4,
        "moe_intermediate_size": 40,
        "shared_expert_intermediate_size": 88,
        "norm_topk_prob": False,
    },
    "qwen3_moe": {
        "architectures": ["Qwen3MoeForCausalLM"],
        "num_experts": 10,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 56,
        "norm_topk_prob": True,
    },
    "dots1": {
        "n_routed_experts": 12,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 40,
        "n_shared_experts": 2,
        "n_group": 4,
        "topk_group": 2,
        "scoring_func": "sigmoid",
        "norm_topk_prob": True,
        "routed_scaling_factor": 1.6,
    },
    "deepseek_v3": {
        **LATENT_SIZES,
        "architectures": ["DeepseekV3ForCausalLM"],
        "first_k_dense_replace": 1,
        "n_routed_experts": 8,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 40,
        "n_shared_experts": 1,
        "n_group": 4,
        "topk_group": 2,
        "scoring_func": "sigmoid",
        "topk_method": "noaux_tc",
        "num_nextn_predict_layers": 1,
    },
    "deepseek_v2": {
        **LATENT_SIZES,
        "architectures": ["DeepseekV2ForCausalLM"],
        "q_lora_rank": NULL,
        "first_k_dense_replace": 1,
        "n_routed_experts": 6,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 40,
        "n_shared_experts": 2,
        "routed_scaling_factor": 1.3,
        "scoring_func": "softmax",
        "topk_method": "greedy",
    },
}
ROUTER_GAIN = 1.5


def has_experts(config: Json, layer: int) -> bool:
    return (
        layer >= config.get("first_k_dense_replace", 0)
        and layer not in config.get("mlp_only_layers", [])
        and (layer + 1) % config.get("decoder_sparse_step", 1) == 0
    )


def router(name: str, hidden: int, experts: int) -> Iterator[Tensor]:
    return linear(name, hidden, experts, bias=False, gain=ROUTER_GAIN)


def granite_experts(layer: str, config: Json) -> Iterator[Tensor]:
    block, count = f"{layer}.block_sparse_moe", config["num_local_experts"]
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    yield from router(f"{block}.router.layer", hidden, count)
    yield Tensor(f"{block}.input_linear.weight", (count, 2 * inner, hidden), 1 / math.sqrt(hidden))
    yield Tensor(f"{block}.output_linear.weight", (count, hidden, inner), 1 / math.sqrt(inner))


def mixtral_experts(layer: str, config: Json) -> Iterator[Tensor]:
    block, count = f"{layer}.block_sparse_moe", config["num_local_experts"]
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    yield from router(f"{block}.gate", hidden, count)
    for expert in range(count):
        yield from gated_mlp(f"{block}.experts.{expert}", hidden, inner, parts=("w1", "w3", "w2"))


def gpt_oss_experts(layer: str, config: Json) -> Iterator[Tensor]:
    """One gate or value in twelve lies beyond the limit of 7."""
    block, count = f"{layer}.mlp.experts", config["num_local_experts"]
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    yield from linear(f"{layer}.mlp.router", hidden, count, bias=True, gain=ROUTER_GAIN)
    yield Tensor(f"{block}.gate_up_proj", (count, hidden, 2 * inner), 4 / math.sqrt(hidden))
    yield Tensor(f"{block}.gate_up_proj_bias", (count, 2 * inner), 0.5)
    yield Tensor(f"{block}.down_proj", (count, inner, hidden), 0.08 / math.sqrt(inner))
    yield Tensor(f"{block}.down_proj_bias", (count, hidden), 0.3)


def routed_experts(layer: str, config: Json, count: int) -> Iterator[Tensor]:
    hidden, inner = config["hidden_size"], config["moe_intermediate_size"]
    yield from router(f"{layer}.mlp.gate", hidden, count)
    for expert in range(count):
        yield from gated_mlp(f"{layer}.mlp.experts.{expert}", hidden, inner)


def qwen2_experts(layer: str, config: Json) -> Iterator[Tensor]:
    hidden, shared = config["hidden_size"], config["shared_expert_intermediate_size"]
    yield from routed_experts(layer, config, config["num_experts"])
    yield from gated_mlp(f"{layer}.mlp.shared_expert", hidden, shared)
    yield from router(f"{layer}.mlp.shared_expert_gate", hidden, 1)


def qwen3_experts(layer: str, config: Json) -> Iterator[Tensor]:
    return routed_experts(layer, config, config["num_experts"])


def dots1_experts(layer: str, config: Json) -> Iterator[Tensor]:
    count = config["n_routed_experts"]
    shared = config["n_shared_experts"] * config["moe_intermediate_size"]
    yield from routed_experts(layer, config, count)
    # Positive, so that it does not matter whether barred groups score 0 or minus infinity.
    yield Tensor(f"{layer}.mlp.gate.e_score_correction_bias", (count,), 0.1, mean=0.2)
    yield from gated_mlp(f"{layer}.mlp.shared_experts", config["hidden_size"], shared)


def deepseek_v2_experts(layer: str, config: Json) -> Iterator[Tensor]:
    return (each for each in dots1_experts(layer, config) if "correction" not in each.name)


EXPERT_TENSORS = {
    "granitemoe": granite_experts,
    "mixtral": mixtral_experts,
    "gpt_oss": gpt_oss_experts,
    "qwen2_moe": qwen2_experts,
    "qwen3_moe": qwen3_experts,
    "dots1": dots1_experts,
    "deepseek_v2": deepseek_v2_experts,
    "deepseek_v3": dots1_experts,
}
