"""Reading a million rows of 50 columns from Parquet and from CSV, beside Polars, on one thread."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import ROOT, Figure, Peer, built, run

ROWS, COLUMNS = 1_000_000, 50
# To the same end: a matrix of 32-bit inputs, row by row. The time without that is shown too.
POLARS = """
import sys, time
import numpy, polars
started = time.perf_counter()
frame = getattr(polars, "read_" + sys.argv[1].rpartition(".")[2])(sys.argv[1])
read = time.perf_counter()
frame.drop("label").cast(polars.Float32).to_numpy(order="c")
print(read - started, time.perf_counter() - started)
"""


def figures(rounds: int) -> Iterator[Figure]:
    build = [
        "cargo",
        "build",
        "--release",
        "--quiet",
        "--workspace",
        "--all-features",
        "--example",
        "read",
    ]
    subprocess.run(build, cwd=ROOT, check=True)
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.normal(size=(ROWS, COLUMNS - 1)))
    frame = frame.with_columns(label=random.integers(10, size=ROWS))
    with tempfile.TemporaryDirectory() as folder:
        frame.write_parquet(Path(folder, "t.parquet"))
        frame.write_csv(Path(folder, "t.csv"), float_precision=6)
        for file in sorted(Path(folder).iterdir()):
            own = partial(run, [built() / "examples" / "read", file])
            other = partial(run, [sys.executable, "-c", POLARS, file], {"POLARS_MAX_THREADS": "1"})
            runs = [(own(), other()) for _ in range(rounds)]
            seconds, size = min(tuple(map(float, it.output.split())) for it, _ in runs)
            read, whole = np.min([list(map(float, it.output.split())) for _, it in runs], 0)
            peak = runs[0][0].peak_bytes
            yield Figure(
                f"a million rows of 50 columns, {file.suffix[1:]}",
                seconds,
                peer=Peer(f"Polars ({whole:.2f} s as a matrix)", read, runs[0][1].peak_bytes),
                peak_bytes=peak,
                remark=f"{peak / size:.2f}× the examples' memory",
            )
