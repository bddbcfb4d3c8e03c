"""The least time that a load can take, from a model's bytes and operations."""

from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import gguf_header
from gguf_header import Tensor
from machine import Rates
from workloads import Load, Timeline

KV_NUMBER_BYTES = 2
# The types of number in which each type of weights can be multiplied.
PRODUCT_TYPES = {"16-bit": ["f32", "bf16"], "Q8_0": ["int8"], "Q4_0": ["int8", "int4"]}


@dataclass(frozen=True)
class Model:
    common: Tensor  # All that each token goes through, as one tensor.
    experts: Tensor
    output: Tensor
    active_share: float  # Of the experts, for one token.
    # For one position, over all layers: the numbers in its keys and values, and the products
    # that a token needs to attend to it.
    kv_numbers: int
    attention_products: int


def total(tensors: list[Tensor]) -> Tensor:
    return Tensor(sum(t.numbers for t in tensors), sum(t.size_bytes for t in tensors))


def read_model(path: Path) -> Model:
    settings, tensors = gguf_header.read(path)
    own = {
        key.removeprefix(f"{settings['general.architecture']}."): settings[key] for key in settings
    }
    layers, heads = own["block_count"], own["attention.head_count"]
    head_size = own.get("attention.key_length", own["embedding_length"] // heads)
    in_layers = {name: tensor for name, tensor in tensors.items() if name.startswith("blk.")}
    return Model(
        common=total([tensor for name, tensor in in_layers.items() if "_exps." not in name]),
        experts=total([tensor for name, tensor in in_layers.items() if "_exps." in name]),
        output=tensors.get("output.weight") or tensors["token_embd.weight"],
        active_share=own.get("expert_used_count", 0) / (own.get("expert_count") or 1),
        kv_numbers=2 * layers * own.get("attention.head_count_kv", heads) * head_size,
        attention_products=2 * layers * heads * head_size,
    )


def step_bytes(model: Model, streams: int, tokens: int, position: int) -> float:
    """Each stream has `tokens` new tokens after `position` old ones."""
    # As if each token chose its experts at random.
    touched_share = 1 - (1 - model.active_share) ** (streams * tokens)
    weights = model.common.size_bytes + touched_share * model.experts.size_bytes
    kv = streams * (position + tokens) * model.kv_numbers * KV_NUMBER_BYTES
    return weights + model.output.size_bytes + kv


def matrix_operations(model: Model, streams: int, tokens: int) -> float:
    """Only a stream's last token needs logits."""
    per_token = model.common.numbers + model.active_share * model.experts.numbers
    return 2 * streams * (tokens * per_token + model.output.numbers)


def attention_operations(model: Model, streams: int, tokens: int, position: int) -> float:
    pairs = tokens * position + tokens * (tokens + 1) / 2
    return 2 * streams * pairs * model.attention_products


def timelines(model: Model, weights: str, rates: Rates, load: Load) -> list[Timeline]:
    """Of a server that reads all prompts in one step, and hides either reading or computing."""
    matrix_rate = max(rates.get(kind, 0) for kind in PRODUCT_TYPES[weights])

    def step_s(tokens: int, position: int) -> float:
        computing_s = matrix_operations(model, load.streams, tokens) / matrix_rate
        computing_s += attention_operations(model, load.streams, tokens, position) / rates["f32"]
        return max(computing_s, step_bytes(model, load.streams, tokens, position) / rates["memory"])

    later = [step_s(1, load.prompt_tokens + done) for done in range(load.new_tokens - 1)]
    arrivals = list(accumulate([step_s(load.prompt_tokens, 0), *later]))
    return [Timeline(0, arrivals, 0)] * load.streams
