"""Times Troupe, llama.cpp and OpenVINO GenAI against this machine's ceiling, and draws a chart."""

import argparse
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from random import Random

import ceiling
import chart
import llama_cpp
import machine
import openvino_runner
from entrants import Entrant, Lineup
from main import fetch_checkpoint, processor_name
from results import CEILING, LLAMA_CPP, OPENVINO, WEIGHTS, WORKLOADS, Results, Sample, read_pooled
from table_report import print_results
from workloads import SPEEDS, Load, Timeline

OUTPUT = llama_cpp.BENCH.parent / "build/table"
PEER_VERSIONS = {
    "llama.cpp": {LLAMA_CPP: f"of llama-cpp-python {llama_cpp.VERSION}"},
    "openvino": {OPENVINO: openvino_runner.VERSION},
}
# A setting that reaches less than this share of its peer's best is behind by more than noise.
CONTENDING_SHARE = 0.75


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/table", description=__doc__)
    add = parser.add_argument

    def add_choices(flag: str, choices: list[str], meaning: str | None = None) -> None:
        add(flag, nargs="+", choices=choices, default=choices, help=meaning)

    add("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="an id or a folder")
    add_choices("--weights", WEIGHTS)
    add_choices("--workloads", WORKLOADS)
    peers = list(PEER_VERSIONS)
    add("--peers", nargs="*", choices=peers, default=peers, help="name none for Troupe alone")
    add("--rounds", type=int, default=3)
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every server")
    add_choices("--peer-types", llama_cpp.FLOAT_TYPES, "of llama.cpp's 16-bit weights")
    add_choices("--flash-attention", ["on", "off"], "llama.cpp's -fa")
    add("--torch-python", help="a Python with torch and transformers, to convert the model with")
    add("--json", type=Path, help="where the figures go; with --from, nowhere by default")
    add("--svg", type=Path, default=OUTPUT / "chart.svg", help="where the chart goes")
    add(
        "--from",
        dest="saved",
        nargs="+",
        type=Path,
        metavar="JSON",
        help="pools saved figures, all of them",
    )
    args = parser.parse_args()
    if args.rounds < 1 or args.threads < 1:
        parser.error("--rounds and --threads must be at least 1")
    if args.saved and len({path.resolve() for path in args.saved}) < len(args.saved):
        parser.error("--from names a file twice")
    if not args.json and not args.saved:
        args.json = OUTPUT / "figures.json"
    return args


def plan(workloads: list[str]) -> dict[Load, list[str]]:
    """The workloads whose figures each load gives; `deep` begins with `long`."""
    loads = defaultdict(list)
    for name in dict.fromkeys(workloads):
        loads[SPEEDS["deep" if name == "long" and "deep" in workloads else name].load].append(name)
    return loads


def is_behind(entrant: Entrant, weights: str, workload: str, results: Results) -> bool:
    key = (weights, workload, entrant.name)
    samples = [s for s in results.samples if (s.weights, s.workload, s.entrant) == key]
    own = [s.tokens_per_s for s in samples if s.setting == entrant.setting]
    return bool(own) and max(own) < CONTENDING_SHARE * max(s.tokens_per_s for s in samples)


def is_due(entrant: Entrant, load: Load, names: list[str], weights: str, results: Results) -> bool:
    if entrant.only_streams not in (None, load.streams):
        return False
    return not all(is_behind(entrant, weights, name, results) for name in names)


def run_rounds(lineup: Lineup) -> None:
    args, weights, results = lineup.args, lineup.weights, lineup.results
    loads = plan(args.workloads)
    model = ceiling.read_model(lineup.file(args.peer_types[0]))
    entrants = lineup.start(list(loads))

    def record(who: str, setting: str, load: Load, timelines: list[Timeline]) -> None:
        for name in loads[load]:
            figure = SPEEDS[name].figure(load, timelines)
            results.samples.append(Sample(weights, name, who, setting, figure))
            print(f"{weights} {name}, {f'{who} {setting}'.strip()}: {figure:.1f}", file=sys.stderr)

    for round_number in range(args.rounds):
        probes = [machine.measure(args.threads)]
        for load, names in loads.items():
            for entrant in [e for e in entrants if is_due(e, load, names, weights, results)]:
                # Each load has its own seed, so that no server has the start of a prompt cached.
                timelines = entrant.serve(load, Random(f"{round_number} {load}"))
                record(entrant.name, entrant.setting, load, timelines)
            probes.append(machine.measure(args.threads))
        # A shared machine drifts from round to round, and one probe can be off by half.
        rates = {kind: statistics.median(probe[kind] for probe in probes) for kind in probes[0]}
        for load in loads:
            record(CEILING, "", load, ceiling.timelines(model, weights, rates, load))
        results.rates += probes
        results.save(args.json)


def measure(args: argparse.Namespace) -> Results:
    print(f"loading {args.model}, after downloading it if need be", file=sys.stderr)
    checkpoint = fetch_checkpoint(args.model, args)
    versions = dict(item for peer in args.peers for item in PEER_VERSIONS[peer].items())
    results = Results(args.model, processor_name(), args.threads, versions)
    for weights in dict.fromkeys(args.weights):
        with ExitStack() as stack:
            run_rounds(Lineup(args, checkpoint, weights, results, stack))
    return results


def main() -> None:
    args = parse_arguments()
    results = read_pooled(args.saved) if args.saved else measure(args)
    print_results(results)
    if args.json:
        results.save(args.json)
        print(f"wrote {args.json}", file=sys.stderr)
    args.svg.parent.mkdir(parents=True, exist_ok=True)
    args.svg.write_text(chart.draw(results))
    print(f"wrote {args.svg}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        sys.exit(str(failure))
