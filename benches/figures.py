"""Reruns the benchmarks and rewrites the table in docs/speed.md.

    python benches/figures.py [NAME ...] [--rounds N]

With names, only those benchmarks' rows are rewritten, and the table must be of this CPU.
"""

import argparse
import importlib
import sys
from collections.abc import Sequence

from harness import ROOT, Figure, cpu_name, limits, table

# Each is a module here, with `figures(rounds)`.
BENCHMARKS = [
    "training",
    "reading",
    "measures",
    "spectra",
    "budget",
    "hessian",
    "live",
    "completion",
    "sweep",
    "python_calls",
    "scaling",
]
PAGE = ROOT / "docs" / "speed.md"
START, END = "<!-- figures -->\n", "<!-- end of figures -->\n"
HEADER = ["benchmark", "work", "gengap", "best peer", "ratio"]


def duration(seconds: float) -> str:
    return f"{1e3 * seconds:#.3g} ms".replace(". ", " ") if seconds < 0.9995 else f"{seconds:.1f} s"


def cells(benchmark: str, figure: Figure) -> list[str]:
    def told(seconds: float, remarks: list[str], size: int | None) -> str:
        memory = "" if size is None else f"{size / (1 << 20):,.0f} MiB"
        return ", ".join(filter(None, [duration(seconds), *remarks, memory]))

    work = figure.work + (f", {figure.threads} threads" if figure.threads > 1 else "")
    ours = told(figure.seconds, [figure.remark, figure.share], figure.peak_bytes)
    if not (peer := figure.peer):
        return [benchmark, work, ours, "", ""]
    theirs = told(peer.seconds, [peer.name], peer.peak_bytes)
    return [benchmark, work, ours, theirs, f"{peer.seconds / figure.seconds:.1f}×"]


def machine() -> str:
    core = limits()
    return (
        f"{cpu_name()}, kernel `{core.kernel}`. One core's FMA peak is {core.flops / 1e9:.0f}"
        f" GFLOP/s, and its memory bandwidth {core.bandwidth / 1e9:.0f} GB/s."
    )


def rewrite(benchmark: str, rows: Sequence[Sequence[str]]) -> None:
    """Replaces one benchmark's rows. Those of another CPU go too."""
    before, _, rest = PAGE.read_text().partition(START)
    old, _, after = rest.partition(END)
    kept = [line[2:-2].split(" | ") for line in old.splitlines() if line.startswith("| ")]
    kept = [row for row in kept if row[0] in BENCHMARKS and row[0] != benchmark]
    is_same = old.startswith(cpu_name())
    every = sorted([*(kept if is_same else []), *rows], key=lambda row: BENCHMARKS.index(row[0]))
    # The shares of the peak are in the rows of `training`, so the peak is stated with those.
    caption = old.splitlines()[0] if is_same and benchmark != "training" else machine()
    PAGE.write_text(f"{before}{START}{caption}\n\n{table(HEADER, every)}\n{END}{after}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    least = "each time is the least of so many, and in training of twice as many"
    parser.add_argument("--rounds", type=int, default=3, help=least)
    given = parser.parse_args()
    if unknown := set(given.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is called {unknown.pop()}")
    if given.rounds < 1:
        parser.error("--rounds must be at least 1")
    if given.names and START + cpu_name() not in PAGE.read_text():
        print("The table is of another CPU, so these rows are only printed.", file=sys.stderr)
    print(machine(), flush=True)
    for name in given.names or BENCHMARKS:
        found: dict[object, list[Figure]] = {}
        for figure in importlib.import_module(name).figures(given.rounds):
            found.setdefault((figure.work, figure.threads), []).append(figure)
            print(" | ".join(cells(name, figure)), flush=True)
        best = (
            min(own, key=lambda it: it.peer.seconds if it.peer else 0) for own in found.values()
        )
        rows = [cells(name, figure) for figure in best]
        if not given.names or START + cpu_name() in PAGE.read_text():
            rewrite(name, rows)


if __name__ == "__main__":
    main()
