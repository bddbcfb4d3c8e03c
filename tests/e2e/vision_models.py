"""Tiny checkpoints that take images, and the conversations that are compared with transformers."""

import base64
import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from noise_tensors import Floats, Tensor, gated_mlp, linear, noise, norm
from tiny_model import (
    VOCABULARY,
    Family,
    TinyModel,
    model_config,
    tokenizer,
    tokenizer_config,
    weights,
    write_json,
    write_weights,
)

Json = dict[str, Any]

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
IMAGE = VOCABULARY

# Like SmolVLM's own, the first reads only lists of parts.
PARTS = (
    "{% for part in message.content %}"
    "{% if part.type == 'image' %}IMAGE{% else %}{{ part.text }}{% endif %}{% endfor %}"
)
TEXT_OR_PARTS = (
    f"{{% if message.content is string %}}{{{{ message.content }}}}{{% else %}}{PARTS}{{% endif %}}"
)


def template(content: str, image: str) -> str:
    return (
        "{{ bos_token }}{% for message in messages %}<|turn|>{{ message.role }}\n"
        + content.replace("IMAGE", image)
        + "<|end_of_turn|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
    )


def write_tokenizer(folder: Path, tokens: list[str], chat_template: str) -> None:
    words = tokenizer()
    added = words["added_tokens"]
    added += [{**added[0], "id": IMAGE + i, "content": text} for i, text in enumerate(tokens)]
    write_json(folder / "tokenizer.json", words)
    write_json(folder / "tokenizer_config.json", tokenizer_config(chat_template))


def text_model(family: Family, added_tokens: int) -> tuple[Json, dict[str, Floats]]:
    model = TinyModel(family, layers=2, padding_rows=added_tokens)
    config = model_config(model)
    tensors = weights(model, config)
    for name in ("lm_head.weight", "model.embed_tokens.weight"):
        tensors[name][VOCABULARY:] /= 8
    del config["architectures"]
    return config, tensors


def siglip_tensors(vision: Json, text_width: int) -> Iterator[Tensor]:
    hidden, inner, side = vision["hidden_size"], vision["intermediate_size"], vision["patch_size"]
    tower = "model.vision_model"
    yield Tensor(f"{tower}.embeddings.patch_embedding.weight", (hidden, 3, side, side), 0.2)
    yield Tensor(f"{tower}.embeddings.patch_embedding.bias", (hidden,), 0.3)
    places = (vision["image_size"] // side) ** 2
    yield Tensor(f"{tower}.embeddings.position_embedding.weight", (places, hidden), 0.5)
    for index in range(vision["num_hidden_layers"]):
        layer = f"{tower}.encoder.layers.{index}"
        yield from norm(f"{layer}.layer_norm1", hidden, bias=True)
        yield from norm(f"{layer}.layer_norm2", hidden, bias=True)
        for name in ("q", "k", "v", "out"):
            yield from linear(f"{layer}.self_attn.{name}_proj", hidden, hidden, bias=True, gain=1.5)
        yield from linear(f"{layer}.mlp.fc1", hidden, inner, bias=True)
        yield from linear(f"{layer}.mlp.fc2", inner, hidden, bias=True)
    yield from norm(f"{tower}.post_layernorm", hidden, bias=True)
    yield from linear(
        "model.connector.modality_projection.proj", 4 * hidden, text_width, bias=False
    )


def write_smolvlm(folder: Path) -> Path:
    """Its heads, its feed-forward and its patches all need padding."""
    folder.mkdir(parents=True, exist_ok=True)
    tokens = ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
    text, tensors = text_model("llama", len(tokens))
    tensors = {name.replace("model.", "model.text_model."): rows for name, rows in tensors.items()}
    vision: Json = {"hidden_size": 48, "intermediate_size": 52, "num_attention_heads": 2}
    vision |= {"num_hidden_layers": 2, "image_size": 30, "patch_size": 5, "layer_norm_eps": 1e-3}
    tensors |= {each.name: noise(0, each) for each in siglip_tensors(vision, text["hidden_size"])}
    config = {"model_type": "idefics3", "image_token_id": IMAGE, "scale_factor": 2}
    write_json(folder / "config.json", {**config, "text_config": text, "vision_config": vision})
    write_json(
        folder / "preprocessor_config.json",
        {
            "image_processor_type": "Idefics3ImageProcessor",
            "processor_class": "Idefics3Processor",
            "image_mean": [0.5, 0.4, 0.3],
            "image_std": [0.5, 0.4, 0.6],
            "max_image_size": {"longest_edge": 30},
            "size": {"longest_edge": 90},
        },
    )
    write_json(folder / "processor_config.json", {"image_seq_len": 9})
    write_tokenizer(folder, tokens, template(PARTS, "<image>"))
    write_weights(folder, tensors, "bf16", 1)
    return folder


def qwen_tensors(vision: Json) -> Iterator[Tensor]:
    hidden, side = vision["hidden_size"], vision["patch_size"]
    yield Tensor("visual.patch_embed.proj.weight", (hidden, 3, 2, side, side), 0.1)
    for index in range(vision["depth"]):
        layer = f"visual.blocks.{index}"
        yield from norm(f"{layer}.norm1", hidden)
        yield from norm(f"{layer}.norm2", hidden)
        yield from linear(f"{layer}.attn.qkv", hidden, 3 * hidden, bias=True, gain=1.5)
        yield from linear(f"{layer}.attn.proj", hidden, hidden, bias=True)
        yield from gated_mlp(f"{layer}.mlp", hidden, vision["intermediate_size"], bias=True)
    yield from norm("visual.merger.ln_q", hidden)
    yield from linear("visual.merger.mlp.0", 4 * hidden, 4 * hidden, bias=True)
    yield from linear("visual.merger.mlp.2", 4 * hidden, vision["out_hidden_size"], bias=True)


def write_qwen(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    tokens = ["<|image_pad|>", "<|vision_start|>", "<|vision_end|>", "<|video_pad|>"]
    text, tensors = text_model("qwen2", len(tokens))
    vision = {"hidden_size": 32, "intermediate_size": 44, "num_heads": 2, "depth": 3}
    vision |= {"patch_size": 4, "window_size": 24, "out_hidden_size": text["hidden_size"]}
    tensors |= {each.name: noise(0, each) for each in qwen_tensors(vision)}
    names = ["image_token_id", "vision_start_token_id", "vision_end_token_id", "video_token_id"]
    write_json(
        folder / "config.json",
        {
            **text,
            **{name: IMAGE + index for index, name in enumerate(names)},
            "model_type": "qwen2_5_vl",
            "rope_scaling": {"type": "mrope", "mrope_section": [2, 3, 3]},
            "vision_config": {**vision, "fullatt_block_indexes": [1]},
        },
    )
    write_json(
        folder / "preprocessor_config.json",
        {
            "image_processor_type": "Qwen2VLImageProcessor",
            "processor_class": "Qwen2_5_VLProcessor",
            "patch_size": 4,
            "min_pixels": 400,
            "max_pixels": 2600,
        },
    )
    image = "<|vision_start|><|image_pad|><|vision_end|>"
    write_tokenizer(folder, tokens, template(TEXT_OR_PARTS, image))
    write_weights(folder, tensors, "bf16", 1)
    return folder


TINY_VISION_MODELS = {"tiny-smolvlm": write_smolvlm, "tiny-qwen2.5-vl": write_qwen}


def image_bytes(name: str) -> bytes:
    return (FIXTURES / "images" / name).read_bytes()


def data_url(file: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(file).decode()}"


def png_header(width: int, height: int) -> bytes:
    """All that it takes to count an image's tokens."""
    return b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", width, height)


def gray_png(side: int) -> bytes:
    """A square whose pixels follow from their places, so a smaller one is a corner of it."""
    rows = b"".join(bytes([0, *(x * y % 256 for x in range(side))]) for y in range(side))
    header = b"IHDR" + struct.pack(">IIB4x", side, side, 8)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (header, b"IDAT" + zlib.compress(rows), b"IEND")
    )


def user(*parts: str) -> Json:
    """A part that ends like a file's name is that image."""
    return {
        "role": "user",
        "content": [
            {"type": "image_url", "image_url": {"url": data_url(image_bytes(part))}}
            if part.endswith((".png", ".jpg", ".webp"))
            else {"type": "text", "text": part}
            for part in parts
        ],
    }


def conversations(name: str) -> list[list[Json]]:
    if name == SMOLVLM:
        return [[user("shapes.png", "What shapes and colors are in this picture?")]]
    return [
        [user("plain.png", "What is this?")],
        [{"role": "user", "content": "No picture here."}],
        [
            {"role": "system", "content": "Be brief."},
            user("Compare ", "turned-6.jpg", "tiny.png", " with the next."),
            {"role": "assistant", "content": "Go on."},
            user("clear.webp"),
        ],
    ]


def expected(name: str) -> Json:
    cases: Json = json.loads((FIXTURES / "vision_cases.json").read_text())[name]
    return cases
