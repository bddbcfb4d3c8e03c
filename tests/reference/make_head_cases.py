#!/usr/bin/env python3
"""Writes small seeded targets and draft heads in the published layouts, with the heads' drafts.

Needs torch and transformers. Writes tests/fixtures/heads, for tests/cli/draft_models_test.cpp.
The reference keeps no cache: it computes the whole sequence again for each token of a draft.
"""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import tiny_model
from noise_tensors import Tensor, gated_mlp, linear, noise, norm
from routing_margins import watch_margins
from tiny_model import VOCABULARY, TinyModel

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "heads"
DEPTH = 3
TOP = 5
# Two tokens or experts this close could swap places within the test's tolerance.
TIE = 2e-3
EXPERT_TIE = 2e-4
# Long enough for several blocks, and for ranks to divide its rows.
PROMPT = [(37 * index * index + 11 * index + 5) % 256 for index in range(75)]

# Narrower than other tests' models, since these are kept as files.
HIDDEN, INNER, HEADS, HEAD_SIZE = 32, 40, 2, 16
SHAPE = {"hidden": HIDDEN, "inner": INNER, "heads": HEADS, "head_size": HEAD_SIZE}
tiny_model.SHAPES["llama"] = {**SHAPE, "kv_heads": 1}
tiny_model.SHAPES["deepseek_v3"] = {**SHAPE, "kv_heads": HEADS}
LLAMA_LAYERS = 8
DEEPSEEK_LAYERS = 2
DRAFT_VOCABULARY = 100
EPSILON = 1e-3
THETA = 500.0

Json = dict[str, Any]
Weights = dict[str, Any]
# From tokens and hidden states, a row of each for every position, to logits and its own states.
Head = Callable[[Any, Any], tuple[Any, Any]]


def seeded(seed: int, tensors: Iterator[Tensor]) -> Weights:
    return {each.name: torch.from_numpy(noise(seed, each)).bfloat16() for each in tensors}


def save(weights: Weights, folder: Path) -> Weights:
    """Gives them as the reference computes with them."""
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return {
        name: each.float() if each.is_floating_point() else each for name, each in weights.items()
    }


def load(folder: Path, **settings: Any) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", **settings
    ).eval()


def rms_norm(rows: Any, weight: Any) -> Any:
    return rows * (rows.square().mean(-1, keepdim=True) + EPSILON).rsqrt() * weight


def draft(head: Head, first_token: int, states: Any) -> Json:
    """The state at each position goes with the token after it."""
    tokens, tops = [*PROMPT[1:], first_token], []
    for _ in range(DEPTH):
        logits, own_states = head(torch.tensor(tokens), states)
        tops.append(logits[-1].double().log_softmax(-1).topk(TOP))
        if tops[-1].values.diff().abs().min() < TIE:
            raise SystemExit("a head comes too near a tie; give it another seed")
        tokens.append(int(tops[-1].indices[0]))
        states = torch.cat([states, own_states[-1:]])
    return {
        "first_token": first_token,
        "top_ids": [top.indices.tolist() for top in tops],
        "top_logprobs": [top.values.round(decimals=6).tolist() for top in tops],
    }


# DeepSeek-V3's multi-token prediction


def prediction_case(folder: Path) -> Json:
    TinyModel("deepseek_v3", layers=DEEPSEEK_LAYERS + 1, seed=1).write(folder)
    # transformers knows no such layer, but can run it as the only one of a model.
    block = load(folder).model
    block.layers = block.layers[DEEPSEEK_LAYERS:]
    margins = watch_margins(block)

    layer = f"model.layers.{DEEPSEEK_LAYERS}"
    added = [*linear(f"{layer}.eh_proj", 2 * HIDDEN, HIDDEN, bias=False)]
    for name in ("enorm", "hnorm", "shared_head.norm"):
        added += norm(f"{layer}.{name}", HIDDEN)
    stored = {name: each.clone() for name, each in load_file(folder / "model.safetensors").items()}
    stored |= seeded(1, iter(added))
    stored[f"{layer}.embed_tokens.weight"] = stored["model.embed_tokens.weight"].clone()
    stored[f"{layer}.shared_head.head.weight"] = stored["lm_head.weight"].clone()
    weights = save(stored, folder)
    config = json.loads((folder / "config.json").read_text())
    tiny_model.write_json(folder / "config.json", config | {"num_hidden_layers": DEEPSEEK_LAYERS})

    def own(name: str) -> Any:
        return weights[f"{layer}.{name}.weight"]

    def head(tokens: Any, states: Any) -> tuple[Any, Any]:
        embeddings = rms_norm(own("embed_tokens")[tokens], own("enorm"))
        rows = torch.cat([embeddings, rms_norm(states, own("hnorm"))], -1) @ own("eh_proj").T
        normed = block(inputs_embeds=rows[None], use_cache=False).last_hidden_state[0]
        return normed @ own("shared_head.head").T, normed

    block.norm.weight.copy_(own("shared_head.norm"))
    target = load(folder)
    target_margins = watch_margins(target)
    states = target.model(torch.tensor([PROMPT])).last_hidden_state[0]
    case = draft(head, int(target.lm_head(states[-1]).argmax()), states)
    if min(margins + target_margins) < EXPERT_TIE:
        raise SystemExit("two experts come too near a tie; give the model another seed")
    return case


# EAGLE-3


def eagle_tensors(layer: str, has_embedding: bool) -> Iterator[Tensor]:
    yield from linear("fc", 3 * HIDDEN, HIDDEN, bias=False)
    for name in ("input_layernorm", "hidden_norm", "post_attention_layernorm"):
        yield from norm(f"{layer}.{name}", HIDDEN)
    for name, outputs in (("q", HEADS * HEAD_SIZE), ("k", HEAD_SIZE), ("v", HEAD_SIZE)):
        yield from linear(f"{layer}.self_attn.{name}_proj", 2 * HIDDEN, outputs, bias=False)
    yield from linear(f"{layer}.self_attn.o_proj", HEADS * HEAD_SIZE, HIDDEN, bias=False)
    yield from gated_mlp(f"{layer}.mlp", HIDDEN, INNER)
    yield from norm("norm", HIDDEN)
    yield from linear("lm_head", HIDDEN, DRAFT_VOCABULARY, bias=False, gain=2.5)
    if has_embedding:
        yield Tensor("embed_tokens.weight", (VOCABULARY, HIDDEN), 0.4)


def rotate(heads: Any) -> Any:
    frequencies = THETA ** -(torch.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
    angles = torch.arange(heads.shape[1])[:, None] * frequencies
    x, y = heads.chunk(2, -1)
    return torch.cat([x * angles.cos() - y * angles.sin(), y * angles.cos() + x * angles.sin()], -1)


def eagle_head(weights: Weights, layer: str, norms_residual: bool) -> Head:
    def own(name: str) -> Any:
        return weights[f"{layer}.{name}.weight"]

    def attention(rows: Any) -> Any:
        queries, keys, values = (
            (rows @ own(f"self_attn.{name}_proj").T).unflatten(1, (-1, HEAD_SIZE)).transpose(0, 1)
            for name in "qkv"
        )
        scores = rotate(queries) @ rotate(keys).mT / HEAD_SIZE**0.5
        scores += torch.full(scores.shape[1:], -torch.inf).triu(1)
        return (scores.softmax(-1) @ values).transpose(0, 1).flatten(1) @ own("self_attn.o_proj").T

    def head(tokens: Any, states: Any) -> tuple[Any, Any]:
        embeddings = rms_norm(weights["embed_tokens.weight"][tokens], own("input_layernorm"))
        normed = rms_norm(states, own("hidden_norm"))
        residual = normed if norms_residual else states
        residual = residual + attention(torch.cat([embeddings, normed], -1))
        rows = rms_norm(residual, own("post_attention_layernorm"))
        gates = torch.nn.functional.silu(rows @ own("mlp.gate_proj").T)
        residual = residual + (gates * (rows @ own("mlp.up_proj").T)) @ own("mlp.down_proj").T
        logits = torch.full((len(tokens), VOCABULARY), -torch.inf)
        logits[:, torch.arange(DRAFT_VOCABULARY) + weights["d2t"]] = (
            rms_norm(residual, weights["norm.weight"]) @ weights["lm_head.weight"].T
        )
        return logits, residual

    return head


def eagle_config(is_nested: bool, taps: list[int]) -> Json:
    layer = tiny_model.model_config(TinyModel(layers=1, context=64, config={"rope_theta": THETA}))
    if not is_nested:
        names = ["LlamaForCausalLMEagle3"]
        return layer | {"architectures": names, "draft_vocab_size": DRAFT_VOCABULARY}
    return {
        "architectures": ["Eagle3Speculator"],
        "speculators_model_type": "eagle3",
        "draft_vocab_size": DRAFT_VOCABULARY,
        "norm_before_residual": True,
        "target_hidden_size": None,
        "eagle_aux_hidden_state_layer_ids": taps,
        "transformer_layer_config": layer,
    }


def eagle_case(folder: Path, target: Any, *, is_nested: bool, seed: int) -> Json:
    """As published, only a head of the speculators library has an embedding."""
    layer = "layers.0" if is_nested else "midlayer"
    taps = [0, 3, LLAMA_LAYERS - 1] if is_nested else [2, LLAMA_LAYERS // 2, LLAMA_LAYERS - 3]
    folder.mkdir()
    tiny_model.write_json(folder / "config.json", eagle_config(is_nested, taps))
    order = np.argsort(noise(seed, Tensor("d2t", (VOCABULARY,), 1)))
    known = torch.from_numpy(np.sort(order[:DRAFT_VOCABULARY]))
    tables = {
        "d2t": known - torch.arange(DRAFT_VOCABULARY),
        "t2d": torch.isin(torch.arange(VOCABULARY), known),
    }
    weights = save(seeded(seed, eagle_tensors(layer, is_nested)) | tables, folder)
    weights.setdefault("embed_tokens.weight", target.model.embed_tokens.weight)

    output = target(torch.tensor([PROMPT]), output_hidden_states=True)
    states = torch.cat([output.hidden_states[tap][0] for tap in taps], -1) @ weights["fc.weight"].T
    return draft(eagle_head(weights, layer, is_nested), int(output.logits[0, -1].argmax()), states)


def main() -> None:
    torch.set_grad_enabled(False)
    shutil.rmtree(FIXTURES, ignore_errors=True)
    llama = load(TinyModel(layers=LLAMA_LAYERS).write(FIXTURES / "llama"))
    cases = {
        "made_with": {"transformers": transformers.__version__},
        "prompt": PROMPT,
        "deepseek": prediction_case(FIXTURES / "deepseek"),
        "eagle3": eagle_case(FIXTURES / "eagle3", llama, is_nested=False, seed=2),
        "speculators": eagle_case(FIXTURES / "speculators", llama, is_nested=True, seed=3),
    }
    lines = (f'"{key}":{json.dumps(case, separators=(",", ":"))}' for key, case in cases.items())
    (FIXTURES / "drafts.json").write_text("{" + ",\n".join(lines) + "}\n")


if __name__ == "__main__":
    main()
