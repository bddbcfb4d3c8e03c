"""Tiny models whose modules the formats' own tools have quantized.

tests/reference/make_quantized_cases.py writes those modules' tensors, and what transformers makes
of the weights that the tools say they stand for. Run it after a change here.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tiny_adapters import ATTENTION, FEED_FORWARD, TinyAdapter
from tiny_model import TinyModel, write_json

Json = dict[str, Any]
FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/quantized"


class Stored(NamedTuple):
    dtype: str
    shape: list[int]
    data: bytes


def read_tensors(path: Path) -> dict[str, Stored]:
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header, data = json.loads(content[8:start]), content[start:]
    return {
        name: Stored(entry["dtype"], entry["shape"], data[slice(*entry["data_offsets"])])
        for name, entry in header.items()
        if name != "__metadata__"
    }


def write_tensors(path: Path, tensors: Mapping[str, Stored]) -> None:
    header, data = {}, b""
    for name, (dtype, shape, content) in tensors.items():
        offsets = [len(data), len(data) + len(content)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += content
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


@dataclass(frozen=True)
class QuantizedCase:
    model: TinyModel
    modules: str  # A pattern for those that are quantized.
    settings: Json
    settings_file: str = "config.json"


def write_case(name: str, folder: Path, **changed_settings: Any) -> Path:
    case = CASES[name]
    case.model.write(folder)
    quantized = read_tensors(FIXTURES / f"{name}.safetensors")
    modules = {key.removesuffix("_blocks") for key in quantized if key.endswith("_blocks")}
    modules |= {f"{key.rpartition('.')[0]}.weight" for key in quantized}
    plain = read_tensors(folder / "model.safetensors")
    kept = {key: tensor for key, tensor in plain.items() if key not in modules}
    write_tensors(folder / "model.safetensors", kept | quantized)
    settings = case.settings | changed_settings
    if case.settings_file == "config.json":
        config = json.loads((folder / "config.json").read_text())
        settings = config | {"quantization_config": settings}
    write_json(folder / case.settings_file, settings)
    return folder


def gptq(bits: int, group_size: int, **settings: Any) -> Json:
    return {"quant_method": "gptq", "bits": bits, "group_size": group_size, "sym": True} | settings


def group(target: str, bits: int, strategy: str, **weights: Any) -> Json:
    return {"targets": [target], "weights": {"num_bits": bits, "strategy": strategy, **weights}}


def compressed(storage: str, *groups: Json) -> Json:
    return {
        "quant_method": "compressed-tensors",
        "format": storage,
        "quantization_status": "compressed",
        "config_groups": {f"group_{index}": each for index, each in enumerate(groups)},
        "ignore": ["lm_head"],
        "sparsity_config": {},
        "transform_config": {},
    }


LLAMA = TinyModel("llama", "f16", layers=1)
MIXTRAL = TinyModel(
    "mixtral", "f16", layers=1, config={"intermediate_size": 32, "num_local_experts": 3}
)
GRANITE = TinyModel(
    "granitemoe", layers=1, config={"intermediate_size": 48, "num_local_experts": 4}
)
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "gemm", "zero_point": True}
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "fmt": "e4m3"}
PROJECTIONS = "self_attn.._proj"

CASES = {
    "awq": QuantizedCase(LLAMA, PROJECTIONS, AWQ),
    "awq-experts": QuantizedCase(
        MIXTRAL,
        r"experts\.",
        {"w_bit": 4, "q_group_size": 16, "version": "GEMM", "zero_point": True},
        "quant_config.json",
    ),
    # The last group is short.
    "gptq-4": QuantizedCase(LLAMA, PROJECTIONS, gptq(4, 64)),
    "gptq-3-ordered": QuantizedCase(
        MIXTRAL, rf"{PROJECTIONS}|experts\.", gptq(3, 16, sym=False, desc_act=True)
    ),
    "gptq-2-v2": QuantizedCase(
        LLAMA, PROJECTIONS, gptq(2, 48, sym=False, checkpoint_format="gptq_v2")
    ),
    "gptq-8-gpt2": QuantizedCase(
        TinyModel("gpt2", "f16", layers=1),
        "c_attn",
        {"bits": 8, "group_size": -1, "sym": False},
        "quantize_config.json",
    ),
    # Its experts, and the parts of one matrix, differ in bits and in groups.
    "packed-mixed": QuantizedCase(
        MIXTRAL,
        rf"{PROJECTIONS}|experts\.",
        compressed(
            "pack-quantized",
            group(r"re:.*(k_proj|experts\.1\.w.)", 3, "group", group_size=16, symmetric=False),
            group("re:.*v_proj", 8, "channel"),
            group("Linear", 4, "group", group_size=32),
        ),
    ),
    "packed-ordered": QuantizedCase(
        LLAMA,
        PROJECTIONS,
        compressed("pack-quantized", group("Linear", 4, "group", group_size=32, actorder="group")),
    ),
    "packed-stacks": QuantizedCase(
        GRANITE,
        "put_linear",
        compressed("pack-quantized", group("Linear", 4, "group", group_size=16, symmetric=False)),
    ),
    "int8": QuantizedCase(
        TinyModel("phi3", layers=1),
        "qkv_proj|down_proj",
        compressed(
            "int-quantized",
            group("re:.*qkv_proj", 8, "tensor"),
            group("Linear", 8, "channel", symmetric=False),
        ),
    ),
    # The edges of both matrices cut blocks.
    "float8-blocks": QuantizedCase(
        LLAMA,
        "down_proj|gate_proj",
        compressed(
            "float-quantized", group("Linear", 8, "block", type="float", block_structure=[128, 128])
        ),
    ),
    "fp8-blocks": QuantizedCase(
        GRANITE, "k_proj|output_linear", FP8 | {"weight_block_size": [32, 16]}
    ),
    "fp8-latent": QuantizedCase(
        TinyModel("deepseek_v3", layers=1), "kv_._proj", FP8 | {"weight_block_size": [16, 16]}
    ),
    "fp8-tensor": QuantizedCase(LLAMA, PROJECTIONS, FP8 | {"activation_scheme": "static"}),
    "mxfp4": QuantizedCase(
        TinyModel("gpt_oss", layers=1, config={"num_local_experts": 3}),
        r"experts\.(gate_up|down)_proj$",
        {"quant_method": "mxfp4"},
    ),
}

# The answers with this adapter are recorded as "awq-adapted".
ADAPTER = TinyAdapter(ATTENTION + FEED_FORWARD, 4, 8)
