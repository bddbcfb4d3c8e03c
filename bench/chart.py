"""Draws the results as SVG: a bar for each server, on a track as long as the ceiling."""

from html import escape
from pathlib import PurePath

from results import CEILING, LLAMA_CPP, OPENVINO, TROUPE, WEIGHTS, WORKLOADS, Best, Results

# The background is the page's, so all are mid-tones that stand out from both white and black.
INK = "#737d89"
COLOURS = {TROUPE: "#e0620d", LLAMA_CPP: "#3b87d9", OPENVINO: "#8d96a0"}
LABELS = {
    "decode": ["One stream"],
    "deep": ["One stream,", "2,048 tokens in"],
    "prefill": ["Reading", "512 tokens"],
    "long": ["Reading", "2,048 tokens"],
    "crowd": ["16 streams"],
}

LEFT, TOP = 124, 92
COLUMN, TRACK = 244, 196
ROW, BAR, BAR_PITCH = 62, 13, 15
LEGEND_PITCH = 140
LEAST_WIDTH = 800


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}"{style and " "}{style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, style: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" rx="2" {style}/>'


def track(x: float, y: float, width: float, height: float) -> str:
    return box(x, y, width, height, 'fill-opacity="0.16"')


def legend(entrants: list[str]) -> list[str]:
    parts = []
    for place, name in enumerate(
        [*entrants, "the machine's ceiling, which sets each group's scale"]
    ):
        x, colour = LEGEND_PITCH * place, COLOURS.get(name)
        parts.append(box(x, 32, BAR, BAR, f'fill="{colour}"') if colour else track(x, 32, BAR, BAR))
        parts.append(text(x + BAR + 6, 43, name))
    return parts


def bars(
    x: int, y: int, cell: dict[str, Best], entrants: list[str], refused: set[str]
) -> list[str]:
    parts = [track(x, y - 2, TRACK, BAR_PITCH * len(entrants) + 2)]
    for place, name in enumerate(entrants):
        top, fill = y + BAR_PITCH * place, f'fill="{COLOURS[name]}"'
        if name in cell:
            speed = cell[name].tokens_per_s
            # Noise, or an instruction that the ceiling does not know, can pass it.
            width = TRACK * min(speed / cell[CEILING].tokens_per_s, 1)
            style = f'{fill} font-weight="bold"' if name == TROUPE else ""
            figure = f"{speed:,.0f}" if speed >= 100 else f"{speed:.1f}"
            parts += [box(x, top, width, BAR, fill), text(x + width + 5, top + 11, figure, style)]
        elif name in refused:
            parts.append(text(x + 5, top + 11, "cannot open the model"))
    return parts


def draw(results: Results) -> str:
    columns = [name for name in WEIGHTS if any(s.weights == name for s in results.samples)]
    rows = [name for name in WORKLOADS if any(s.workload == name for s in results.samples)]
    named = {s.entrant for s in results.samples} | {r.entrant for r in results.refusals}
    entrants = [name for name in COLOURS if name in named]
    model = PurePath(results.model).name
    title = f"Tokens a second: {model}, {results.threads} threads of {results.processor}"

    parts = [f"<title>{escape(title)}</title>", text(0, 16, title, 'font-size="15"')]
    parts += legend(entrants)
    for row, workload in enumerate(rows):
        lines = LABELS[workload]
        first = TOP + ROW * row + (BAR_PITCH * len(entrants) - 16 * len(lines)) / 2 + 11
        parts += [text(0, first + 16 * number, line) for number, line in enumerate(lines)]
    for column, weights in enumerate(columns):
        x = LEFT + COLUMN * column
        refused = {name for name in entrants if results.has_refused(weights, name)}
        parts.append(text(x, TOP - 12, f"{weights} weights", 'font-weight="bold"'))
        for row, workload in enumerate(rows):
            if CEILING in (cell := results.cell(weights, workload)):
                parts += bars(x, TOP + ROW * row, cell, entrants, refused)

    width, height = max(LEFT + COLUMN * len(columns), LEAST_WIDTH), TOP + ROW * len(rows)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" fill="{INK}" font-size="13" '
        'font-family="Helvetica, Arial, sans-serif">'
    )
    return "\n".join([opening, *parts, "</svg>", ""])
