"""What quantizing costs in perplexity, and whether a GGUF file gives what it gives in llama.cpp."""

import math
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

from servers import Command, running

CHUNKS, CHUNK_TOKENS = 16, 512
# Like llama-perplexity, which reads each chunk afresh and scores its second half.
FIRST_SCORED = CHUNK_TOKENS // 2 + 1
TEXT = "\n".join(topics.values())[: 8 * CHUNKS * CHUNK_TOKENS].strip()

QUANTIZATIONS = ["int8", "fp8", "int4"]
FILE_TYPES = ["f16", "Q8_0", "Q4_K_M", "Q4_0"]
HEADER = ["`perplexity`", "Troupe", "rise", "llama.cpp", "rise"]


def of_troupe(command: Command) -> float:
    scores: list[float] = []
    with running(command) as server:
        tokens = server.call("/tokenize", prompt=TEXT)["tokens"]
        opening = server.call("/tokenize", prompt="")["tokens"]
        for start in range(0, CHUNKS * CHUNK_TOKENS, CHUNK_TOKENS):
            chunk = opening + tokens[start + len(opening) : start + CHUNK_TOKENS]
            reply = server.call(
                "/v1/completions", prompt=chunk, max_tokens=0, echo=True, logprobs=0
            )
            scores += reply["choices"][0]["logprobs"]["token_logprobs"][FIRST_SCORED:]
    return math.exp(-statistics.fmean(scores))


def of_peer(command: Command) -> float:
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder) / "text"
        text.write_text(TEXT)
        flags = [
            "--file",
            str(text),
            "--no-escape",
            "-c",
            str(CHUNK_TOKENS),
            "--chunks",
            str(CHUNKS),
        ]
        done = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
    found = re.search(r"Final estimate: PPL = ([\d.]+)", done.stdout + done.stderr)
    if not found:
        raise SystemExit(f"{command[0]} gave no perplexity:\n{done.stderr[-2000:]}")
    return float(found[1])


def measure(ours: dict[str, Command], theirs: dict[str, Command]) -> list[list[str]]:
    """Both are by the name of a row. Each program's rise is over its own first figure."""
    rows = {name: [name] for name in ours}
    for commands, perplexity_of in ((ours, of_troupe), (theirs, of_peer)):
        figures: dict[str, float] = {}
        for name, command in commands.items():
            figures[name] = perplexity_of(command)
            print(f"perplexity, {name}: {figures[name]:.4f}", file=sys.stderr)
        for name, row in rows.items():
            if name in figures:
                rise = figures[name] / next(iter(figures.values())) - 1
                row += [f"{figures[name]:.3f}", f"{rise:+.2%}"]
            else:
                row += ["", ""]
    return list(rows.values())
