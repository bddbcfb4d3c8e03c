"""Writes tests/fixtures/images, and what Pillow makes of each file. It needs Pillow and NumPy."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageOps

FOLDER = Path(__file__).resolve().parents[1] / "fixtures/images"
FILTERS = [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS]
SIZES = [(200, 131), (9, 5), (61, 90), (1, 1), (30, 43), (64, 40), (51, 22), (51, 23)]
ORIENTATION_TAG = 0x112


def pattern(width: int, height: int) -> Image.Image:
    """Waves, with edges sharp enough for a filter to overshoot, in four channels."""
    y, x = np.mgrid[:height, :width]
    waves = [127 + 127 * np.sin(x / (3 + c) + y * y / (60 + 25 * c)) for c in range(4)]
    pixels = np.stack(waves, -1) * ((x // 7 + y // 5) % 4 != 0)[..., None]
    return Image.fromarray(pixels.astype(np.uint8))


def shapes() -> Image.Image:
    image = Image.new("RGB", (640, 150), "white")
    draw = ImageDraw.Draw(image)
    draw.ellipse((60, 20, 170, 130), fill="red")
    draw.rectangle((270, 25, 370, 125), fill="blue")
    draw.polygon([(470, 125), (590, 125), (530, 20)], fill="green")
    return image


def turned(code: int) -> Image.Exif:
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = code
    return exif


def write_images() -> None:
    clear, small = pattern(37, 26), pattern(19, 11).convert("RGB")
    files: dict[str, tuple[Image.Image, dict[str, Any]]] = {
        "plain.png": (pattern(61, 43).convert("RGB"), {}),
        "tiny.png": (pattern(7, 9).convert("RGB"), {}),
        "shapes.png": (shapes(), {}),
        "clear.png": (clear, {}),
        "gray.png": (clear.convert("LA"), {}),
        "bits.png": (small.convert("1"), {}),
        "palette.png": (small.quantize(12), {"transparency": 3}),
        "turned.png": (small, {"exif": turned(8)}),
        "plain.jpg": (clear.convert("RGB"), {}),
        "progressive.jpg": (clear.convert("RGB"), {"progressive": True, "subsampling": 0}),
        "gray.jpg": (small.convert("L"), {}),
        "inks.jpg": (Image.merge("CMYK", clear.split()), {}),
        **{f"turned-{code}.jpg": (small, {"exif": turned(code)}) for code in range(2, 9)},
        "lossy.webp": (clear.convert("RGB"), {}),
        "clear.webp": (clear, {"lossless": True}),
        "turned.webp": (small, {"exif": turned(6), "lossless": True}),
    }
    for name, (image, options) in files.items():
        image.save(FOLDER / name, **options)
    small.save(FOLDER / "animation.webp", save_all=True, append_images=[ImageOps.flip(small)])


def as_served(path: Path) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def described(image: Image.Image) -> dict[str, int]:
    checksum = 0
    for byte in image.tobytes():
        checksum = (checksum * 31 + byte) % 2**32
    return {"width": image.width, "height": image.height, "checksum": checksum}


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    write_images()
    files = sorted(set(FOLDER.iterdir()) - {FOLDER / "animation.webp", FOLDER / "cases.json"})
    plain = as_served(FOLDER / "plain.png")
    cases = {
        "decoded": [{"file": file.name, **described(as_served(file))} for file in files],
        "resized": [
            {"filter": index, **described(plain.resize(size, resample))}
            for index, resample in enumerate(FILTERS)
            for size in SIZES
        ],
    }
    (FOLDER / "cases.json").write_text(json.dumps(cases) + "\n")


if __name__ == "__main__":
    main()
