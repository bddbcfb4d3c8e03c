"""Checkpoints that hold a text model beside an encoder of images, whose weights are left out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from noise_tensors import Floats

Json = dict[str, Any]

VISION_CONFIG = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "image_size": 224,
    "patch_size": 14,
}
VISION_MODULES = ("model.vision_tower.", "model.multi_modal_projector.")
AT_THE_TOP = ("eos_token_id", "torch_dtype")


@dataclass(frozen=True)
class Wrapper:
    model_type: str
    # Of the text model's "model." and "lm_head."; by default, as they are published.
    body: str = "language_model.model."
    head: str = "language_model.lm_head."

    def config(self, text: Json) -> Json:
        inner = {key: text[key] for key in text if key not in (*AT_THE_TOP, "architectures")}
        return {
            "model_type": self.model_type,
            "architectures": [f"{self.model_type.capitalize()}ForConditionalGeneration"],
            **{key: text[key] for key in AT_THE_TOP},
            "text_config": inner,
            "vision_config": VISION_CONFIG,
        }

    def tensors(self, text: Mapping[str, Floats]) -> dict[str, Floats]:
        def renamed(name: str) -> str:
            module, rest = name.split(".", 1)
            return (self.body if module == "model" else self.head) + rest

        return {renamed(name): values for name, values in text.items()}
