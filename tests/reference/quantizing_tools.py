"""Quantizes a module with its format's own tool, which also says what the result stands for.

Needs transformers and compressed-tensors, and autoawq and auto-gptq, installed with --no-deps.
"""

import importlib
import importlib.util
import re
import sys
import types
import zlib
from typing import Any

import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32, unpack_from_int32
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams
from transformers.integrations import finegrained_fp8, mxfp4

Json = dict[str, Any]
# The module's tensors by what follows its name, and the weights that they stand for, in float32.
Quantized = tuple[dict[str, Any], Any]


def import_alone(name: str) -> Any:
    """Leaves out the packages around it, which import all the models of an older transformers."""
    parts = name.split(".")
    for count in range(1, len(parts)):
        if (package := ".".join(parts[:count])) not in sys.modules:
            spec = importlib.util.find_spec(package)
            assert spec is not None, f"{package} is not installed"
            sys.modules[package] = importlib.util.module_from_spec(spec)
    return importlib.import_module(name)


def generator_of(name: str) -> Any:
    return torch.Generator().manual_seed(zlib.crc32(name.encode()))


def activation_order(module: str, inputs: int) -> Any:
    """As from a calibration, modules that read the same input get the same."""
    reader = re.sub(r"[qkv]_proj|w[13]$", "", module)
    return torch.randperm(inputs, generator=generator_of(reader))


def linear_of(weight: Any) -> Any:
    linear = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    linear.weight.data = weight
    return linear


def awq(_module: str, weight: Any, settings: Json) -> Quantized:
    size = settings.get("group_size") or settings["q_group_size"]
    groups = weight.unflatten(1, (-1, size))
    low, high = groups.amin(-1), groups.amax(-1)
    scales = ((high - low) / 15).half().float()
    zeros = (-low / scales).round().clamp(0, 15)
    codes = (groups / scales[..., None] + zeros[..., None]).round().clamp(0, 15)
    rounded = ((codes - zeros[..., None]) * scales[..., None]).flatten(1)
    packed = import_alone("awq.modules.linear.gemm").WQLinear_GEMM.from_linear(
        linear_of(rounded), 4, size, scales=scales.T, zeros=zeros.T
    )
    unpack = import_alone("awq.utils.packing_utils").dequantize_gemm
    weights = unpack(packed.qweight, packed.qzeros, packed.scales.float(), 4, size).T
    return {f".{key}": value for key, value in packed.state_dict().items()}, weights


def gptq(module: str, weight: Any, settings: Json) -> Quantized:
    outputs, inputs = weight.shape
    size = inputs if settings["group_size"] == -1 else settings["group_size"]
    order = activation_order(module, inputs) if settings.get("desc_act") else torch.arange(inputs)
    quantizer = import_alone("auto_gptq.quantization.quantizer").Quantizer()
    quantizer.configure(settings["bits"], perchannel=True, sym=settings["sym"])
    rounded, scales, zeros = weight.clone(), [], []
    for columns in order.split(size):
        quantizer.find_params(weight[:, columns], weight=True)
        rounded[:, columns] = quantizer.quantize(weight[:, columns])
        scales.append(quantizer.scale)
        zeros.append(quantizer.zero)

    def pack(raised_by: int) -> Any:
        layer = import_alone("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear
        packed = layer(settings["bits"], size, inputs, outputs, bias=False)
        g_idx = (order.argsort() // size).int()
        packed.pack(
            linear_of(rounded), torch.cat(scales, 1), torch.cat(zeros, 1) + raised_by, g_idx
        )
        packed.scales = packed.scales.half()
        return packed

    packed = pack(0)
    tensors = {f".{key}": value for key, value in packed.state_dict().items()}
    if settings.get("checkpoint_format") == "gptq_v2":
        tensors[".qzeros"] = pack(1).qzeros  # The packer writes the first format.
    return tensors, packed.float()(torch.eye(inputs)).T


def extremes(weight: Any, args: Any) -> tuple[Any, Any]:
    """Of each block of weights that share a scale."""
    outputs, inputs = weight.shape
    height, width = args.block_structure or (
        outputs if args.strategy == "tensor" else 1,
        args.group_size or inputs,
    )
    padded = torch.nn.functional.pad(weight, (0, -inputs % width, 0, -outputs % height))
    blocks = padded.unflatten(1, (-1, width)).unflatten(0, (-1, height))
    low, high = blocks.amin((1, 3)), blocks.amax((1, 3))
    return (low[0], high[0]) if args.strategy == "tensor" else (low, high)


def compress(weight: Any, storage: str, scheme_settings: Json) -> Quantized:
    args = QuantizationArgs(**scheme_settings)
    scheme = QuantizationScheme(targets=["Linear"], weights=args)
    scale, zero_point = calculate_qparams(*extremes(weight, args), args)
    scale = scale.bfloat16()
    compressor = BaseCompressor.get_value_from_registry(storage)
    state = {"weight": weight, "weight_scale": scale.float(), "weight_zero_point": zero_point}
    state = compressor.compress(state, scheme)
    weights = compressor.decompress(state, scheme)["weight"]
    return {f".{key}": value for key, value in state.items()} | {".weight_scale": scale}, weights


def compress_stack(stack: Any, storage: str, scheme_settings: Json) -> Quantized:
    experts = [compress(weight, storage, scheme_settings) for weight in stack]
    tensors = {key: torch.stack([each[key] for each, _ in experts]) for key in experts[0][0]}
    tensors[".weight_shape"] = torch.tensor(stack.shape)
    return tensors, torch.stack([weights for _, weights in experts])


def compressed_tensors(module: str, weight: Any, settings: Json) -> Quantized:
    def is_meant(target: str) -> bool:
        return target == "Linear" or bool(re.match(target.removeprefix("re:"), module))

    groups = settings["config_groups"].values()
    args = dict(next(each["weights"] for each in groups if is_meant(each["targets"][0])))
    if args.pop("actorder", None) != "group":
        return (compress_stack if weight.ndim == 3 else compress)(weight, settings["format"], args)
    # Today's library no longer writes this: the groups are made in that order, and stored in this.
    order = activation_order(module, weight.shape[1])
    tensors, weights = compress(weight[:, order], settings["format"], args)
    codes = unpack_from_int32(tensors[".weight_packed"], args["num_bits"], weight.shape)
    tensors[".weight_packed"] = pack_to_int32(codes[:, order.argsort()], args["num_bits"])
    tensors[".weight_g_idx"] = (order.argsort() // args["group_size"]).int()
    return tensors, weights[:, order.argsort()]


def fp8(_module: str, weight: Any, settings: Json) -> Quantized:
    block = settings.get("weight_block_size")
    config = types.SimpleNamespace(weight_block_size=block, scale_fmt="float")
    quantizer = types.SimpleNamespace(quantization_config=config)
    tensors = finegrained_fp8.Fp8Quantize(quantizer).convert({".weight": weight})
    codes, scales = tensors[".weight"], tensors[".weight_scale_inv"]
    weights = finegrained_fp8.Fp8Dequantize(quantizer)._dequantize_one(codes, scales, torch.float32)
    if block is None:  # As vLLM names them.
        tensors = {".weight": codes, ".weight_scale": scales[0, 0], ".input_scale": torch.ones(())}
    return tensors, weights


def microscaled(module: str, stack: Any, _settings: Json) -> Quantized:
    """transformers quantizes only on a GPU, but any bytes are codes, and it unpacks them."""
    experts, inputs, outputs = stack.shape
    shape, seeded = (experts, outputs, inputs // 32), generator_of(module)
    blocks = torch.randint(256, (*shape, 16), generator=seeded, dtype=torch.uint8)
    least = 127 + int((stack.std() / 4).log2().floor())
    scales = torch.randint(least, least + 3, shape, generator=seeded, dtype=torch.uint8)
    weights = mxfp4.convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    return {"_blocks": blocks, "_scales": scales}, weights


TOOLS = {
    "awq": awq,
    "gptq": gptq,
    "compressed-tensors": compressed_tensors,
    "fp8": fp8,
    "mxfp4": microscaled,
}
