"""Writes tiny checkpoints of models that pool, and lists what is compared with other software.

tests/reference/make_pooling_cases.py turns the lists into a fixture; run it after a change here.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tiny_model
from noise_tensors import Floats, Tensor, linear, noise, norm
from tiny_model import BOS, EOS, SPECIAL_TOKENS, VOCABULARY, Json, TinyModel, write_json

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures/pooling_cases.json"

HIDDEN, INNER, LAYERS, CONTEXT = 48, 72, 2, 72
DENSE_WIDTHS = (40, 20)
POOLING_KEYS = ("cls_token", "mean_tokens", "max_tokens", "lasttoken")
OPENER, CLOSER, PADDING = SPECIAL_TOKENS[0], SPECIAL_TOKENS[1], SPECIAL_TOKENS[-1]

# Their tokens end before, at and after the borders of blocks.
TEXTS = [
    "A",
    "Troupes tour.",
    "Rivers Run To The Sea",
    "Über 30 naïve actors met in the rain, at noon.",
]
QUERY = "Who tours?"
# With the query, the shorter text is cut, spared and equal, and the room is odd and even.
KEPT_TOKENS = [None, 30, 17, 16]

REAL_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
REAL_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
REAL_QUERY = "How many people live in Berlin?"
REAL_TEXTS = [
    "Berlin has about 3.7 million inhabitants.",
    "Le café naïve était fermé; 北京 is a city, too.",
    " ".join(f"On day {day}, the troupe played in another town." for day in range(20)),
]


@dataclass(frozen=True)
class PoolingModel:
    family: Any = "bert"
    mode: str | None = None  # One of POOLING_KEYS. Without one, it has no modules.
    normalizes: bool = True
    has_dense: bool = False
    is_classifier: bool = False
    is_bare: bool = True
    config: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, Json] = field(default_factory=dict)  # Further ones, by name.
    flags: tuple[str, ...] = ()

    @property
    def is_encoder(self) -> bool:
        return self.family in ("bert", "roberta", "xlm-roberta")

    def write(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        config, tensors = encoder(self) if self.is_encoder else decoder(self)
        if self.is_classifier:
            config |= {"architectures": ["AnyForSequenceClassification"], "id2label": {"0": "a"}}
        write_json(folder / "config.json", {**config, **self.config})
        tiny_model.write_weights(folder, tensors, "f32", 1)
        write_json(folder / "tokenizer.json", tokenizer(self.family))
        settings = {**tiny_model.tokenizer_config(None), "pad_token": PADDING}
        write_json(folder / "tokenizer_config.json", settings)
        if self.mode:
            write_modules(self, folder, config["hidden_size"])
        for name, content in self.files.items():
            write_json(folder / name, content)
        return folder


def tokenizer(family: str) -> Json:
    """The tiny byte-level one, with each of the kinds of template for pairs."""
    if family == "bert":
        pieces = [(OPENER, 0), ("A", 0), (CLOSER, 0), ("B", 1), (CLOSER, 1)]
        pair = [
            {"Sequence" if name in "AB" else "SpecialToken": {"id": name, "type_id": kind}}
            for name, kind in pieces
        ]
        ids = {OPENER: BOS, CLOSER: EOS}
        special = {name: {"id": name, "ids": [ids[name]], "tokens": [name]} for name in ids}
        step = {"type": "TemplateProcessing", "single": pair[:3], "pair": pair}
        return {**tiny_model.tokenizer(), "post_processor": {**step, "special_tokens": special}}
    ends: Json = {"cls": [OPENER, BOS], "sep": [CLOSER, EOS]}
    if "roberta" in family:
        ends |= {"type": "RobertaProcessing", "trim_offsets": True, "add_prefix_space": False}
    return {**tiny_model.tokenizer(), "post_processor": {"type": "BertProcessing", **ends}}


def encoder_tensors(prefix: str, config: Json) -> Iterator[Tensor]:
    for table, rows in [
        ("word", "vocab_size"),
        ("position", "max_position_embeddings"),
        ("token_type", "type_vocab_size"),
    ]:
        yield Tensor(f"{prefix}embeddings.{table}_embeddings.weight", (config[rows], HIDDEN), 0.3)
    yield from norm(f"{prefix}embeddings.LayerNorm", HIDDEN, bias=True)
    for layer in (f"{prefix}encoder.layer.{index}" for index in range(LAYERS)):
        for part in ("query", "key", "value"):
            yield from linear(f"{layer}.attention.self.{part}", HIDDEN, HIDDEN, bias=True, gain=1.4)
        yield from linear(f"{layer}.attention.output.dense", HIDDEN, HIDDEN, bias=True)
        yield from norm(f"{layer}.attention.output.LayerNorm", HIDDEN, bias=True)
        yield from linear(f"{layer}.intermediate.dense", HIDDEN, INNER, bias=True)
        yield from linear(f"{layer}.output.dense", INNER, HIDDEN, bias=True)
        yield from norm(f"{layer}.output.LayerNorm", HIDDEN, bias=True)


def encoder(model: PoolingModel) -> tuple[Json, dict[str, Floats]]:
    is_bert = model.family == "bert"
    config = {
        "model_type": model.family,
        "vocab_size": VOCABULARY,
        "hidden_size": HIDDEN,
        "intermediate_size": INNER,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 3,
        "max_position_embeddings": CONTEXT if is_bert else CONTEXT + 4,
        "type_vocab_size": 2 if is_bert else 1,
        "pad_token_id": 3,
        "layer_norm_eps": 1e-3,
    }
    prefix = "" if model.is_bare else "bert." if is_bert else "roberta."
    tensors = list(encoder_tensors(prefix, config))
    if is_bert:
        tensors += linear(f"{prefix}pooler.dense", HIDDEN, HIDDEN, bias=True)
    if model.is_classifier and is_bert:
        tensors += linear("classifier", HIDDEN, 1, bias=True, gain=2)
    elif model.is_classifier:
        tensors += linear("classifier.dense", HIDDEN, HIDDEN, bias=True)
        tensors += linear("classifier.out_proj", HIDDEN, 1, bias=True, gain=2)
    return config, {tensor.name: noise(0, tensor) for tensor in tensors}


def decoder(model: PoolingModel) -> tuple[Json, dict[str, Floats]]:
    """It lacks the output matrix, though its config does not tie that."""
    tiny = TinyModel(model.family, "f32", layers=LAYERS, context=CONTEXT)
    config = tiny_model.model_config(tiny)
    tensors = tiny_model.weights(tiny, config)
    del tensors["lm_head.weight"]
    if model.is_classifier:
        tensors["score.weight"] = noise(0, Tensor("score", (1, config["hidden_size"]), 0.2))
    prefix = "model." if model.is_bare else ""
    return config, {name.removeprefix(prefix): values for name, values in tensors.items()}


def write_modules(model: PoolingModel, folder: Path, width: int) -> None:
    modes = {f"pooling_mode_{key}": key == model.mode for key in POOLING_KEYS}
    modules: list[tuple[str, Json]] = [("Pooling", {"word_embedding_dimension": width, **modes})]
    if model.has_dense:
        wide, narrow = DENSE_WIDTHS
        for inputs, outputs, function in [
            (width, wide, "activation.Tanh"),
            (wide, narrow, "linear.Identity"),
        ]:
            sizes = {"in_features": inputs, "out_features": outputs, "bias": outputs == wide}
            modules.append(
                ("Dense", {**sizes, "activation_function": f"torch.nn.modules.{function}"})
            )
    if model.normalizes:
        modules.append(("Normalize", {}))
    listed = [("Transformer", "")]
    for kind, config in modules:
        place = folder / f"{len(listed)}_{kind}"
        listed.append((kind, place.name))
        if config:
            place.mkdir()
            write_json(place / "config.json", config)
        if kind == "Dense":
            parts = linear(
                "linear", config["in_features"], config["out_features"], bias=config["bias"]
            )
            tiny_model.write_weights(place, {part.name: noise(1, part) for part in parts}, "f32", 1)
    entries = [
        {
            "idx": index,
            "name": str(index),
            "path": path,
            "type": f"sentence_transformers.models.{kind}",
        }
        for index, (kind, path) in enumerate(listed)
    ]
    (folder / "modules.json").write_text(json.dumps(entries))


def write_adapter(folder: Path) -> Path:
    """LoRA for all projections of a bare encoder."""
    shapes = {
        "attention.self.query": (HIDDEN, HIDDEN),
        "attention.self.value": (HIDDEN, HIDDEN),
        "attention.output.dense": (HIDDEN, HIDDEN),
        "intermediate.dense": (HIDDEN, INNER),
        "output.dense": (INNER, HIDDEN),
    }
    tensors: list[Tensor] = []
    for layer in range(LAYERS):
        for module, (inputs, outputs) in shapes.items():
            name = f"base_model.model.encoder.layer.{layer}.{module}"
            tensors += linear(f"{name}.lora_A", inputs, 4, bias=False)
            tensors += linear(f"{name}.lora_B", 4, outputs, bias=False, gain=0.3)
    folder.mkdir()
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 6, "target_modules": list(shapes)}
    write_json(folder / "adapter_config.json", {**config, "task_type": "FEATURE_EXTRACTION"})
    content = tiny_model.safetensors({part.name: noise(2, part) for part in tensors}, "f32")
    (folder / "adapter_model.safetensors").write_bytes(content)
    return folder


PROMPTED: dict[str, Json] = {
    "config_sentence_transformers.json": {
        "prompts": {"query": "Q: ", "document": "D: "},
        "default_prompt_name": "document",
    },
    "sentence_bert_config.json": {"max_seq_length": 64, "do_lower_case": True},
}
POOL_FLAGS = ("--runner", "pooling")
MEAN_FLAGS = (
    "--convert",
    "embed",
    "--pooler-config",
    '{"pooling_type": "MEAN", "normalize": false}',
)

EMBEDDERS = {
    "bert-mean": PoolingModel("bert", "mean_tokens", files=PROMPTED),
    "bert-cls-dense": PoolingModel("bert", "cls_token", has_dense=True),
    "xlmr-max": PoolingModel("xlm-roberta", "max_tokens", normalizes=False, is_bare=False),
    "qwen3-last": PoolingModel("qwen3", "lasttoken", flags=POOL_FLAGS),
    # sentence-transformers takes the mean, and does not normalize, where a model has no modules.
    "granite-flags": PoolingModel(
        "granite", is_bare=False, flags=MEAN_FLAGS, config={"architectures": ["GraniteModel"]}
    ),
}
ADAPTED = "bert-cls-dense"
RAW = {"sentence_transformers": {"activation_fn": "torch.nn.modules.linear.Identity"}}
RERANKERS = {
    "bert-pairs": PoolingModel("bert", is_classifier=True, is_bare=False),
    "roberta-pairs": PoolingModel("roberta", is_classifier=True, is_bare=False, config=RAW),
    "llama-pairs": PoolingModel("llama", is_classifier=True, is_bare=False, flags=POOL_FLAGS),
}
