"""Records what transformers makes of conversations with images. It needs torch and Pillow."""

import base64
import io
import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image, ImageOps

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from vision_models import FIXTURES, SMOLVLM, TINY_VISION_MODELS, conversations, user

TOP = 5
Json = dict[str, Any]


def opened(url: str) -> Image.Image:
    """The processors lay what is transparent on white."""
    return ImageOps.exif_transpose(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


def inputs_for(processor: Any, messages: list[Json], stand_in: Image.Image | None = None) -> Any:
    images, listed = [], []
    for message in messages:
        content = message["content"]
        parts: Any = [{"type": "text", "text": content}] if isinstance(content, str) else content
        images += [opened(part["image_url"]["url"]) for part in parts if "image_url" in part]
        bare = [{"type": "image"} if "image_url" in part else part for part in parts]
        listed.append({**message, "content": bare})
    template = processor.chat_template or processor.tokenizer.chat_template
    text = processor.tokenizer.apply_chat_template(
        listed, chat_template=template, tokenize=False, add_generation_prompt=True
    )
    images = [stand_in] if stand_in else images
    return processor(
        text=text, images=images or None, add_special_tokens=False, return_tensors="pt"
    )


def answer(model: Any, processor: Any, messages: list[Json], tokens: int) -> Json:
    inputs = inputs_for(processor, messages)
    output = model.generate(
        **inputs,
        do_sample=False,
        max_new_tokens=tokens,
        eos_token_id=-1,
        output_logits=True,
        return_dict_in_generate=True,
    )
    top = torch.cat(output.logits).double().log_softmax(-1).topk(TOP)
    return {
        "ids": inputs["input_ids"][0].tolist(),
        "text": processor.tokenizer.decode(top.indices[:, 0], skip_special_tokens=True),
        "top_ids": top.indices.tolist(),
        "top_logprobs": top.values.round(decimals=6).tolist(),
    }


def token_counts(processor: Any) -> list[list[int]]:
    """Width, height and the prompt's tokens, for sizes near which the rounding shows."""
    chance = random.Random(0)
    sizes = [(1, 1), (30, 30), (31, 30), (12, 20), (600, 3), (4, 800), (52, 50)]
    sizes += [(chance.randint(2, 200), chance.randint(2, 200)) for _ in range(40)]
    prompts = [inputs_for(processor, [user("tiny.png")], Image.new("RGB", size)) for size in sizes]
    return [[*size, ids["input_ids"].shape[1]] for size, ids in zip(sizes, prompts, strict=True)]


def record(name: str, place: str | Path) -> Json:
    processor = transformers.AutoProcessor.from_pretrained(place)
    # Pillow's scaling, with which the models were trained. torchvision rounds some bytes otherwise.
    processor.image_processor = transformers.AutoImageProcessor.from_pretrained(
        place, backend="pil"
    )
    model = transformers.AutoModelForImageTextToText.from_pretrained(
        place, dtype=torch.float32, attn_implementation="eager"
    )
    tokens = 20 if name == SMOLVLM else 6
    return {
        "answers": [answer(model, processor, messages, tokens) for messages in conversations(name)],
        "token_counts": [] if name == SMOLVLM else token_counts(processor),
    }


def main() -> None:
    cases = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, write in TINY_VISION_MODELS.items():
            cases[name] = record(name, write(Path(scratch) / name))
    cases[SMOLVLM] = record(SMOLVLM, SMOLVLM)
    (FIXTURES / "vision_cases.json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
