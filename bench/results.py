"""What bench/table has measured, as it is saved."""

import json
import statistics
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

from machine import Rates

TROUPE, LLAMA_CPP, OPENVINO, CEILING = "Troupe", "llama.cpp", "OpenVINO GenAI", "ceiling"
PEERS = [LLAMA_CPP, OPENVINO]
WEIGHTS = ["16-bit", "Q8_0", "Q4_0"]
WORKLOADS = ["decode", "deep", "prefill", "long", "crowd"]


@dataclass(frozen=True)
class Sample:
    weights: str
    workload: str
    entrant: str
    setting: str
    tokens_per_s: float


@dataclass(frozen=True)
class Refusal:
    """A peer could not open a file."""

    weights: str
    entrant: str
    reason: str


@dataclass(frozen=True)
class Best:
    tokens_per_s: float
    setting: str
    rounds: int


@dataclass
class Results:
    model: str
    processor: str
    threads: int
    versions: dict[str, str]
    rates: list[Rates] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)

    def cell(self, weights: str, workload: str) -> dict[str, Best]:
        """For each entrant, the median of its best setting."""
        figures = defaultdict(list)
        for sample in self.samples:
            if (sample.weights, sample.workload) == (weights, workload):
                figures[sample.entrant, sample.setting].append(sample.tokens_per_s)
        medians = [
            (entrant, Best(statistics.median(values), setting, len(values)))
            for (entrant, setting), values in figures.items()
        ]
        return dict(sorted(medians, key=lambda pair: pair[1].tokens_per_s))

    def has_refused(self, weights: str, entrant: str) -> bool:
        return any((r.weights, r.entrant) == (weights, entrant) for r in self.refusals)

    def title(self) -> str:
        return f"{self.model}, {self.threads} threads of {self.processor}"

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")


def read(path: Path) -> Results:
    try:
        saved = json.loads(path.read_text())
        saved["samples"] = [Sample(**sample) for sample in saved["samples"]]
        saved["refusals"] = [Refusal(**refusal) for refusal in saved["refusals"]]
        return Results(**saved)
    except OSError as failure:
        raise SystemExit(f"cannot read figures from {path}: {failure.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise SystemExit(
            f"cannot read figures from {path}: bench/table has not written it"
        ) from None


def read_pooled(paths: list[Path]) -> Results:
    """Pools runs, as if they were rounds of one."""
    pooled, *others = map(read, paths)
    for other in others:
        if other.title() != pooled.title():
            raise SystemExit(f"cannot pool {other.title()} with {pooled.title()}")
        for peer, version in other.versions.items():
            if pooled.versions.setdefault(peer, version) != version:
                raise SystemExit(f"cannot pool two versions of {peer}")
        pooled.rates += other.rates
        pooled.samples += other.samples
        pooled.refusals += [r for r in other.refusals if r not in pooled.refusals]
    return pooled
