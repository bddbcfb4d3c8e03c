"""Prints the results of bench/table in Markdown."""

import statistics
from itertools import product

from main import print_table
from results import CEILING, PEERS, TROUPE, WEIGHTS, WORKLOADS, Best, Results


def peer_columns(peer: Best | None, troupe: Best, has_refused: bool) -> list[str]:
    if not peer:
        return ["cannot open it" if has_refused else "", ""]
    lead = troupe.tokens_per_s / peer.tokens_per_s
    setting = f" (`{peer.setting}`)" if peer.setting else ""
    return [f"{peer.tokens_per_s:,.1f}{setting}", f"{lead:.2f}×"]


def row(results: Results, weights: str, workload: str, peers: list[str]) -> list[str]:
    cell = results.cell(weights, workload)
    troupe, ceiling = cell[TROUPE], cell[CEILING].tokens_per_s
    columns = [weights, f"`{workload}`", f"{troupe.tokens_per_s:,.1f}"]
    for peer in peers:
        columns += peer_columns(cell.get(peer), troupe, results.has_refused(weights, peer))
    return [*columns, f"{ceiling:,.1f}", f"{troupe.tokens_per_s / ceiling:.0%}", str(troupe.rounds)]


def print_rates(results: Results) -> None:
    rows = []
    for kind in results.rates[0]:
        rates = [each[kind] / 1e9 for each in results.rates if kind in each]
        name = "reading memory, GB/s" if kind == "memory" else f"{kind} products, Gop/s"
        rows.append([name, *(f"{pick(rates):,.1f}" for pick in (statistics.median, min, max))])
    print_table(["the machine", "median", "least", "most"], rows)


def print_results(results: Results) -> None:
    versions = "".join(f", {name} {version}" for name, version in results.versions.items())
    print(f"{results.title()}{versions}; medians in tokens a second")
    peers = [peer for peer in PEERS if peer in results.versions]
    header = ["weights", "workload", TROUPE, *(word for peer in peers for word in (peer, "lead"))]
    cells = [key for key in product(WEIGHTS, WORKLOADS) if TROUPE in results.cell(*key)]
    rows = [row(results, *key, peers) for key in cells]
    print_table([*header, CEILING, "Troupe's share", "rounds"], rows)
    print_rates(results)
    for refusal in results.refusals:
        print(f"\n{refusal.entrant} cannot open the {refusal.weights} file: {refusal.reason}")
