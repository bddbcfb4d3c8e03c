"""Writes checkpoints in Hugging Face's layout that are small enough to make in every test.

The weights are noise, scaled so that activations stay near 1 and attention is sharp. Norms and
biases are noise too, so a step of the forward pass that is missing or wrong moves the output.
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from expert_layers import EXPERT_CONFIGS, EXPERT_TENSORS, has_experts
from latent_layers import NULL, latent_attention
from noise_tensors import Floats, Tensor, gated_mlp, linear, noise, norm
from wrappers import Wrapper

Json = dict[str, Any]
Family = Literal[
    "llama",
    "qwen2",
    "qwen3",
    "gpt2",
    "granitemoe",
    "mixtral",
    "qwen2_moe",
    "qwen3_moe",
    "dots1",
    "deepseek_v2",
    "deepseek_v3",
    "mistral",
    "granite",
    "smollm3",
    "phi3",
    "gemma2",
    "gemma3_text",
    "olmo2",
    "olmo3",
    "gpt_oss",
]

# Tokens 0 to 255 are the bytes, by value. The merges follow, then the special tokens.
MERGES = ["Ġ t", "h e", "Ġt he", "i n", "e r", "Ġ a", "o n", "r e", "in g", "Ġ s", "l l", "o r"]
SPECIAL_TOKENS = ["<|begin|>", "<|end|>", "<|turn|>", "<|end_of_turn|>", "<|pad|>"]
BOS, EOS, TURN, END_OF_TURN, PAD = (256 + len(MERGES) + i for i in range(len(SPECIAL_TOKENS)))
VOCABULARY = PAD + 1

CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "<|turn|>{{ message.role }}\n{{ message.content | trim }}<|end_of_turn|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)

LAYERS = 3
# Widths that are no multiple of 32 reach the tails of the kernels.
SHAPES: dict[str, Json] = {
    "llama": {"hidden": 96, "inner": 136, "heads": 6, "kv_heads": 2, "head_size": 16},
    "qwen2": {"hidden": 80, "inner": 104, "heads": 5, "kv_heads": 1, "head_size": 16},
    "qwen3": {"hidden": 72, "inner": 100, "heads": 4, "kv_heads": 2, "head_size": 48},
    "gpt2": {"hidden": 96, "inner": 200, "heads": 3, "kv_heads": 3, "head_size": 32},
    "granitemoe": {"hidden": 64, "inner": 72, "heads": 4, "kv_heads": 2, "head_size": 16},
    "mixtral": {"hidden": 96, "inner": 136, "heads": 6, "kv_heads": 2, "head_size": 16},
    "qwen2_moe": {"hidden": 80, "inner": 104, "heads": 5, "kv_heads": 1, "head_size": 16},
    "qwen3_moe": {"hidden": 72, "inner": 100, "heads": 4, "kv_heads": 2, "head_size": 32},
    "dots1": {"hidden": 64, "inner": 120, "heads": 4, "kv_heads": 4, "head_size": 16},
    "deepseek_v2": {"hidden": 64, "inner": 72, "heads": 4, "kv_heads": 4, "head_size": 16},
    "deepseek_v3": {"hidden": 80, "inner": 72, "heads": 5, "kv_heads": 5, "head_size": 16},
    "mistral": {"hidden": 72, "inner": 100, "heads": 4, "kv_heads": 2, "head_size": 32},
    "granite": {"hidden": 64, "inner": 72, "heads": 4, "kv_heads": 2, "head_size": 16},
    "smollm3": {"hidden": 64, "inner": 72, "heads": 4, "kv_heads": 2, "head_size": 16},
    "phi3": {"hidden": 64, "inner": 88, "heads": 4, "kv_heads": 2, "head_size": 16},
    "gemma2": {"hidden": 72, "inner": 88, "heads": 4, "kv_heads": 2, "head_size": 32},
    "olmo2": {"hidden": 96, "inner": 104, "heads": 6, "kv_heads": 2, "head_size": 16},
    "olmo3": {"hidden": 64, "inner": 72, "heads": 4, "kv_heads": 4, "head_size": 16},
    "gpt_oss": {"hidden": 64, "inner": 64, "heads": 4, "kv_heads": 2, "head_size": 32},
    "gemma3_text": {"hidden": 72, "inner": 88, "heads": 2, "kv_heads": 1, "head_size": 32},
}
# What a family adds to config.json.
FAMILY_CONFIGS: dict[str, Json] = {
    **EXPERT_CONFIGS,
    "granite": {
        "embedding_multiplier": 0.4,
        "residual_multiplier": 0.7,
        "attention_multiplier": 0.2,
        "logits_scaling": 1.3,
    },
    "smollm3": {"architectures": ["SmolLM3ForCausalLM"], "pad_token_id": PAD},
    "phi3": {"pad_token_id": PAD},
    "gemma2": {
        "hidden_act": None,
        "query_pre_attn_scalar": 20,
        "sliding_window": 21,
        "attn_logit_softcapping": 3.0,
        "final_logit_softcapping": 9.0,
    },
    "gemma3_text": {
        "architectures": ["Gemma3ForCausalLM"],
        "hidden_act": None,
        "hidden_activation": "gelu_pytorch_tanh",
        "query_pre_attn_scalar": 48,
        "rope_local_base_freq": 150.0,
        "sliding_window": 21,
        "sliding_window_pattern": 2,
    },
}
DTYPE_NAMES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}


@dataclass(frozen=True)
class TinyModel:
    family: Family = "llama"
    dtype: Literal["f32", "f16", "bf16"] = "bf16"
    shards: int = 1
    tied: bool = False  # GPT-2 always is.
    padding_rows: int = 0  # They outscore every real token.
    layers: int = LAYERS
    context: int = 1024
    seed: int = 0
    # Laid over config.json; None removes a key.
    config: Mapping[str, Any] = field(default_factory=dict)
    generation_config: Mapping[str, Any] | None = None
    chat_template: str | None = CHAT_TEMPLATE
    wrapper: Wrapper | None = None

    def write(self, folder: Path) -> Path:
        """Writes the checkpoint into `folder`, and returns that."""
        folder.mkdir(parents=True, exist_ok=True)
        config = model_config(self)
        tensors = weights(self, config)
        if self.wrapper:
            config, tensors = self.wrapper.config(config), self.wrapper.tensors(tensors)
        write_json(folder / "config.json", config)
        write_json(folder / "tokenizer.json", tokenizer())
        write_json(folder / "tokenizer_config.json", tokenizer_config(self.chat_template))
        if self.generation_config is not None:
            write_json(folder / "generation_config.json", dict(self.generation_config))
        write_weights(folder, tensors, self.dtype, self.shards)
        return folder


def write_json(path: Path, value: Json) -> None:
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False), encoding="utf-8")


# Configuration


def model_config(model: TinyModel) -> Json:
    config = {
        "model_type": model.family,
        "vocab_size": VOCABULARY + model.padding_rows,
        "bos_token_id": BOS,
        "eos_token_id": EOS,
        "torch_dtype": DTYPE_NAMES[model.dtype],
        **(gpt2_config(model) if model.family == "gpt2" else rotary_config(model)),
        **model.config,
    }
    kept = {key: value for key, value in config.items() if value is not None}
    return {key: None if value is NULL else value for key, value in kept.items()}


def rotary_config(model: TinyModel) -> Json:
    shape = SHAPES[model.family]
    implied_head_size = shape["hidden"] // shape["heads"]
    return {
        "architectures": [f"{model.family.capitalize()}ForCausalLM"],
        "hidden_size": shape["hidden"],
        "intermediate_size": shape["inner"],
        "num_hidden_layers": model.layers,
        "num_attention_heads": shape["heads"],
        "num_key_value_heads": shape["kv_heads"],
        "head_dim": shape["head_size"] if shape["head_size"] != implied_head_size else None,
        "hidden_act": "silu",
        "max_position_embeddings": model.context,
        "rms_norm_eps": 1e-3,
        "rope_theta": 2000.0,
        "tie_word_embeddings": model.tied,
        **FAMILY_CONFIGS.get(model.family, {}),
    }


def gpt2_config(model: TinyModel) -> Json:
    shape = SHAPES["gpt2"]
    return {
        "architectures": ["GPT2LMHeadModel"],
        "n_embd": shape["hidden"],
        "n_inner": shape["inner"],
        "n_layer": model.layers,
        "n_head": shape["heads"],
        "n_positions": model.context,
        "activation_function": "gelu_new",
        "layer_norm_epsilon": 1e-3,
    }


# Tokenizer


def byte_spellings() -> list[str]:
    """Byte-level BPE spells visible bytes as themselves, and the others from U+0100 on."""
    stand_ins = map(chr, range(256, 512))
    visible = {*range(33, 127), *range(161, 173), *range(174, 256)}
    return [chr(byte) if byte in visible else next(stand_ins) for byte in range(256)]


def tokenizer() -> Json:
    spellings = byte_spellings() + [merge.replace(" ", "") for merge in MERGES]
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    byte_level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    bos = SPECIAL_TOKENS[0]
    first = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": BOS + i, "content": token, **flags, "special": True}
            for i, token in enumerate(SPECIAL_TOKENS)
        ],
        "normalizer": None,
        "pre_tokenizer": byte_level,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": first,
            "pair": [*first, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {bos: {"id": bos, "ids": [BOS], "tokens": [bos]}},
        },
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {spelling: token for token, spelling in enumerate(spellings)},
            "merges": MERGES,
        },
    }


def tokenizer_config(chat_template: str | None) -> Json:
    return {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": SPECIAL_TOKENS[0],
        "eos_token": SPECIAL_TOKENS[1],
        **({"chat_template": chat_template} if chat_template else {}),
    }


# Weights


def token_table(name: str, config: Json, hidden: int) -> Tensor:
    return Tensor(f"{name}.weight", (config["vocab_size"], hidden), 2.5 / math.sqrt(hidden))


def rotary_tensors(model: TinyModel, config: Json) -> Iterator[Tensor]:
    shape = SHAPES[model.family]
    hidden, inner, head_size = shape["hidden"], shape["inner"], shape["head_size"]
    queries, keys = shape["heads"] * head_size, shape["kv_heads"] * head_size
    output_bias, mlp_bias = config.get("attention_bias", False), config.get("mlp_bias", False)
    input_bias = output_bias or model.family in ("qwen2", "qwen2_moe")
    yield token_table("model.embed_tokens", config, hidden)
    for index in range(model.layers):
        layer = f"model.layers.{index}"
        yield from norm(f"{layer}.input_layernorm", hidden)
        yield from linear(f"{layer}.self_attn.q_proj", hidden, queries, bias=input_bias, gain=1.4)
        yield from linear(f"{layer}.self_attn.k_proj", hidden, keys, bias=input_bias, gain=1.4)
        yield from linear(f"{layer}.self_attn.v_proj", hidden, keys, bias=input_bias)
        yield from linear(f"{layer}.self_attn.o_proj", queries, hidden, bias=output_bias)
        if model.family in ("qwen3", "qwen3_moe", "dots1", "gemma3_text"):
            yield Tensor(f"{layer}.self_attn.q_norm.weight", (head_size,), 0.3, mean=1.4)
            yield Tensor(f"{layer}.self_attn.k_norm.weight", (head_size,), 0.3, mean=1.4)
        if model.family == "gpt_oss":
            yield Tensor(f"{layer}.self_attn.sinks", (shape["heads"],), 1.5, mean=2)
        yield from norm(f"{layer}.post_attention_layernorm", hidden)
        if model.family in EXPERT_TENSORS and has_experts(config, index):
            yield from EXPERT_TENSORS[model.family](layer, rotary_config(model) | config)
        else:
            yield from gated_mlp(f"{layer}.mlp", hidden, inner, bias=mlp_bias)
    yield from norm("model.norm", hidden)
    if not model.tied:
        yield token_table("lm_head", config, hidden)


def gpt2_tensors(model: TinyModel, config: Json) -> Iterator[Tensor]:
    def conv(name: str, inputs: int, outputs: int, gain: float = 1) -> Iterator[Tensor]:
        return linear(name, inputs, outputs, bias=True, gain=gain, transposed=True)

    hidden, inner = SHAPES["gpt2"]["hidden"], SHAPES["gpt2"]["inner"]
    yield token_table("wte", config, hidden)
    yield Tensor("wpe.weight", (model.context, hidden), 0.3)
    for layer in (f"h.{index}" for index in range(model.layers)):
        yield from norm(f"{layer}.ln_1", hidden, bias=True)
        yield Tensor(f"{layer}.attn.bias", (1, 1, 8, 8), 0, mean=1)  # A mask that nobody reads.
        yield from conv(f"{layer}.attn.c_attn", hidden, 3 * hidden, gain=1.4)
        yield from conv(f"{layer}.attn.c_proj", hidden, hidden, gain=0.5)
        yield from norm(f"{layer}.ln_2", hidden, bias=True)
        yield from conv(f"{layer}.mlp.c_fc", hidden, inner)
        yield from conv(f"{layer}.mlp.c_proj", inner, hidden)
    yield from norm("ln_f", hidden, bias=True)


def phi_tensors(model: TinyModel, config: Json) -> Iterator[Tensor]:
    """Llama's, with the projections of one input in one tensor."""
    shape = SHAPES["phi3"]
    qkv_size = (shape["heads"] + 2 * shape["kv_heads"]) * shape["head_size"]
    fused = {"q_proj": ("qkv_proj", qkv_size), "gate_proj": ("gate_up_proj", 2 * shape["inner"])}
    for tensor in rotary_tensors(model, config):
        module = tensor.name.split(".")[-2]
        if module in fused:
            name, rows = fused[module]
            yield Tensor(
                tensor.name.replace(module, name), (rows, shape["hidden"]), tensor.deviation
            )
        elif module not in ("k_proj", "v_proj", "up_proj"):
            yield tensor


def gemma_tensors(model: TinyModel, config: Json) -> Iterator[Tensor]:
    """Two more norms in each layer. A norm's weight is stored less 1."""
    tensors = list(rotary_tensors(model, config))
    for index in range(model.layers):
        for side in ("pre", "post"):
            name = f"model.layers.{index}.{side}_feedforward_layernorm"
            tensors += norm(name, config["hidden_size"])
    for tensor in tensors:
        yield tensor._replace(mean=tensor.mean - 1) if "norm." in tensor.name else tensor


def olmo_tensors(model: TinyModel, config: Json) -> Iterator[Tensor]:
    """Norms follow the updates, and those of queries and keys span all heads."""
    shape = SHAPES[model.family]
    for tensor in rotary_tensors(model, config):
        yield tensor._replace(name=tensor.name.replace("input_", "post_feedforward_"))
        for part, heads in (("q", shape["heads"]), ("k", shape["kv_heads"])):
            if tensor.name.endswith(f"{part}_proj.weight"):
                name = tensor.name.replace("_proj", "_norm")
                yield Tensor(name, (heads * shape["head_size"],), 0.3, mean=1.4)


def deepseek_tensors(model: TinyModel, config: Json) -> Iterator[Tensor]:
    yield from (each for each in rotary_tensors(model, config) if ".self_attn." not in each.name)
    for index in range(model.layers):
        yield from latent_attention(f"model.layers.{index}.self_attn", config)


def weights(model: TinyModel, config: Json) -> dict[str, Floats]:
    layouts = {
        "gpt2": gpt2_tensors,
        "phi3": phi_tensors,
        "deepseek_v2": deepseek_tensors,
        "deepseek_v3": deepseek_tensors,
        "gemma2": gemma_tensors,
        "gemma3_text": gemma_tensors,
        "olmo2": olmo_tensors,
        "olmo3": olmo_tensors,
    }
    tensors = layouts.get(model.family, rotary_tensors)
    values = {tensor.name: noise(model.seed, tensor) for tensor in tensors(model, config)}
    for name in values.keys() & {"lm_head.weight", "model.embed_tokens.weight", "wte.weight"}:
        values[name][VOCABULARY:] *= 8
    return values


# Safetensors


def encode(values: Floats, dtype: str) -> bytes:
    if dtype == "bf16":
        return (values.view(np.uint32) >> 16).astype("<u2").tobytes()
    return values.astype("<f2" if dtype == "f16" else "<f4").tobytes()


def safetensors(tensors: Mapping[str, Floats], dtype: str) -> bytes:
    header: Json = {"__metadata__": {"format": "pt"}}
    data = bytearray()
    for name, values in tensors.items():
        start = len(data)
        data += encode(values, dtype)
        offsets = [start, len(data)]
        header[name] = {"dtype": dtype.upper(), "shape": values.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + data


def write_weights(folder: Path, tensors: Mapping[str, Floats], dtype: str, shards: int) -> None:
    if shards == 1:
        (folder / "model.safetensors").write_bytes(safetensors(tensors, dtype))
        return
    files = [f"model-{shard + 1:05}-of-{shards:05}.safetensors" for shard in range(shards)]
    file_of = {name: files[index % shards] for index, name in enumerate(tensors)}
    for file in files:
        held = {name: values for name, values in tensors.items() if file_of[name] == file}
        (folder / file).write_bytes(safetensors(held, dtype))
    write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": file_of})
