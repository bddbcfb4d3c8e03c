"""Reads the settings and the sizes of the tensors in a GGUF file."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

# The formats of `struct`, by GGUF's numbers for its types.
SCALARS = dict(zip([0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12], "BbHhIif?Qqd", strict=True))
STRING, ARRAY = 8, 9


@dataclass(frozen=True)
class Tensor:
    numbers: int
    size_bytes: int


def scalar(file: BinaryIO, code: str) -> Any:
    return struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0]


def value(file: BinaryIO, kind: int) -> Any:
    if kind == STRING:
        return file.read(scalar(file, "Q")).decode(errors="replace")
    if kind == ARRAY:
        element = scalar(file, "I")
        return [value(file, element) for _ in range(scalar(file, "Q"))]
    return scalar(file, SCALARS[kind])


def read(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """A tensor reaches to the next one, so no quantized type needs to be known."""
    with path.open("rb") as file:
        _magic, _version, tensor_count, setting_count = (scalar(file, code) for code in "IIQQ")
        settings = {
            value(file, STRING): value(file, scalar(file, "I")) for _ in range(setting_count)
        }
        places = []
        for _ in range(tensor_count):
            name = value(file, STRING)
            numbers = math.prod(scalar(file, "Q") for _ in range(scalar(file, "I")))
            _type, offset = scalar(file, "I"), scalar(file, "Q")
            places.append((offset, name, numbers))
        end = path.stat().st_size - file.tell()
    tensors = {}
    for offset, name, numbers in sorted(places, reverse=True):
        tensors[name] = Tensor(numbers, end - offset)
        end = offset
    return settings, tensors
