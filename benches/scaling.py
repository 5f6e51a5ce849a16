"""Whether ten times the input costs at most twelve times the CPU time and the memory.

    python benches/scaling.py [WORD ...]

Each case runs a reader or a command on one thread, at a usual size and at ten times that along one
dimension. The words choose cases by name. The exit status is 1 if a ratio passes the limit.

Spectra take the cube of a layer's shorter side, so that side stays as it is in every case.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import scaling_inputs as make
from harness import Figure, Finished, cpu_name, gengap, print_table

GROWTH, LIMIT = 10, 12
ROUNDS = 3

Arguments = list[object]
# Makes an input of a size in a folder, and gives the command that takes it.
Prepare = Callable[[Path, int], Arguments]

FIXED = ["--rank", 8, "--dropout", 0.1, "--ridge", 5, "--epochs", 2]
CHEAP = ["--only", "parameters"]


@dataclass(frozen=True)
class Row:
    """A case, with the larger input's cost over the usual one's."""

    case: str
    sizes: tuple[int, int]
    seconds: tuple[float, float]
    time_ratio: float
    memory_ratio: float

    @property
    def passes(self) -> bool:
        return max(self.time_ratio, self.memory_ratio) <= LIMIT


def writing(folder: Path, *arguments: object) -> Arguments:
    return [*arguments, "--out", folder / "out", "--overwrite"]


def written(folder: Path, *arguments: object) -> Path:
    """The output folder of a command that is not itself timed."""
    gengap(*writing(folder, *arguments), "--threads", 1)
    return folder / "out"


def train(data: Path, arch: str = "linear", epochs: int = 1) -> Arguments:
    return ["train", "--data", data, "--arch", arch, "--epochs", epochs]


def reading(folder: Path, data: Path, *more: object) -> Arguments:
    """The least that can be done with data, so that reading it dominates."""
    return writing(folder, *train(data), *CHEAP, *more)


def network(folder: Path, arch: str = "mlp:32") -> Path:
    return written(folder, *train(make.npz(folder / "seen.npz", 200, 64), arch), *CHEAP)


def recommender(folder: Path, ids: int) -> Path:
    ratings = make.ratings(folder / "seen.csv", 4 * ids, ids, ids)
    return written(folder, "complete", ratings, *FIXED, "--no-implicit", "--range", "1,5")


def many_tensors(suffix: str, *more: object) -> Prepare:
    def prepare(folder: Path, layers: int) -> Arguments:
        file = make.weights(folder / f"model{suffix}", make.chain([8] * (layers + 1)))
        return ["measure", file, "--init", file, *more]

    return prepare


def tall_tensor(suffix: str) -> Prepare:
    return lambda at, n: ["measure", make.weights(at / f"model{suffix}", make.chain([64, n]))]


def wide_table(folder: Path, columns: int) -> Arguments:
    test = make.table(folder / "test.csv", 50, columns, turned=True)
    return reading(folder, make.table(folder / "x.csv", 100, columns), "--test", test, "--lr", 1e-5)


def deep_graph(folder: Path, blocks: int) -> Arguments:
    file = make.onnx_chain(folder / "model.onnx", [8] * blocks + [4], residual=True)
    return ["measure", file, "--init", file, "--data", make.npz(folder / "x.npz", 100, 8)]


def certify(folder: Path, rows: int, columns: int) -> Arguments:
    data = make.npz(folder / "x.npz", rows, columns)
    return ["certify", "--data", data, "--arch", "mlp:32", "--epochs", 2]


def swept(folder: Path, trials: int) -> Path:
    """A finished sweep, which several cases share."""
    home = folder.parent / f"sweep-{trials}"
    if not home.exists():
        home.mkdir()
        written(home, "sweep", make.study(home / "study.toml", trials))
    return home / "out"


def resumed(folder: Path, trials: int) -> Arguments:
    out = swept(folder, trials)
    return ["sweep", out.with_name("study.toml"), "--out", out]


def ranked(folder: Path, runs: int, measures: int) -> Arguments:
    return ["rank", make.results(folder / "results.csv", runs, measures), "--settings", "a,b,c"]


def readers() -> Iterator[tuple[str, int, Prepare]]:
    yield "CSV: rows", 100_000, lambda at, n: reading(at, make.table(at / "x.csv", n, 10))
    yield "CSV: columns", 10_000, wide_table
    yield "CSV: classes", 1000, lambda at, n: reading(at, make.table(at / "x.csv", 20_000, 4, n))
    yield "CSV: texts", 100, lambda at, n: reading(at, make.categories(at / "x.csv", 50_000, n))
    yield "gzip: rows", 50_000, lambda at, n: reading(at, make.table(at / "x.csv.gz", n, 10))
    for ending in ("parquet", "xlsx", "jsonl", "zip", "svm", "arff"):

        def converted(at: Path, rows: int, ending: str = ending) -> Arguments:
            return reading(at, make.converted(make.table(at / "x.csv", rows, 10), ending))

        yield f"{ending}: rows", 5000 if ending == "xlsx" else 30_000, converted
    yield "PNG: images", 1000, lambda at, n: reading(at, make.images(at / "images", n))
    yield "idx: images", 20_000, lambda at, n: reading(at, make.idx(at, n))
    yield "npz: rows", 50_000, lambda at, n: reading(at, make.npz(at / "x.npz", n, 64))
    yield "npz: columns", 5000, lambda at, n: reading(at, make.npz(at / "x.npz", 500, n))
    for name, file in [("ratings", "ratings.csv"), ("MatrixMarket", "ratings.mtx")]:

        def complete(at: Path, count: int, file: str = file) -> Arguments:
            return writing(at, "complete", make.ratings(at / file, count, 5000, 5000), *FIXED)

        yield f"{name}: rows", 200_000, complete
    for name, suffix in [("safetensors", ".safetensors"), ("PyTorch", ".pt"), ("npz", ".npz")]:
        yield f"{name}: layers", 1000, many_tensors(suffix)
        yield f"{name}: a layer's rows", 30_000, tall_tensor(suffix)
    yield "safetensors: layers, --arch mlp", 1000, many_tensors(".safetensors", "--arch", "mlp")
    yield (
        "safetensors: shards",
        100,
        lambda at, n: ["measure", make.shards(at, make.chain([8] * 10 * n), n)],
    )
    yield "ONNX: residual blocks", 500, deep_graph
    yield (
        "ONNX: a layer's rows",
        30_000,
        lambda at, n: ["measure", make.onnx_chain(at / "model.onnx", [64, n, 4])],
    )
    yield (
        "study file: trials",
        2000,
        lambda at, n: ["sweep", make.study(at / "study.toml", n), "--dry-run"],
    )


def commands() -> Iterator[tuple[str, int, Prepare]]:
    def data(folder: Path, rows: int = 1000, columns: int = 64) -> Path:
        return make.npz(folder / "x.npz", rows, columns, seed=1)

    def pairs(folder: Path, count: int) -> Path:
        return make.ratings(folder / "pairs.csv", count, 5000, 5000)

    yield "train: rows", 20_000, lambda at, n: writing(at, *train(data(at, n), "mlp:64,64"))
    yield "train: columns", 5000, lambda at, n: writing(at, *train(data(at, 200, n), "mlp:32,32"))
    yield "train: units", 1000, lambda at, n: writing(at, *train(data(at), f"mlp:{n}"))
    yield (
        "train: layers",
        50,
        lambda at, n: writing(at, *train(data(at), "mlp:" + ",".join(["32"] * n))),
    )
    yield "train: epochs", 5000, lambda at, n: writing(at, *train(data(at, 50, 8), "mlp:8", n))
    yield "measure: rows", 50_000, lambda at, n: ["measure", network(at), "--data", data(at, n)]
    yield (
        "measure: classes",
        500,
        lambda at, n: [
            "measure",
            written(at, *train(make.table(at / "x.csv", 10_000, 8, n), "mlp:16"), *CHEAP),
            "--margin",
            1,
        ],
    )
    yield (
        "predict: npy rows",
        50_000,
        lambda at, n: ["predict", network(at), make.npy(at / "x.npy", n, 64), "--outputs"],
    )
    yield "predict: pairs", 100_000, lambda at, n: ["predict", recommender(at, 5000), pairs(at, n)]
    yield (
        "predict: ids",
        20_000,
        lambda at, n: [
            "predict",
            recommender(at, n),
            "--user",
            "1".zfill(len(str(n))),
            "--top",
            10,
        ],
    )
    yield "complete: rows", 50_000, lambda at, n: writing(at, "complete", pairs(at, n))
    yield (
        "complete: ids",
        20_000,
        lambda at, n: writing(at, "complete", make.ratings(at / "x.csv", 4 * n, n, n), *FIXED),
    )
    yield (
        "sense: rows",
        2000,
        lambda at, n: writing(at, "sense", make.measurements(at / "x.npz", n, 16), *FIXED),
    )
    yield "certify: rows", 10_000, lambda at, n: writing(at, *certify(at, n, 64))
    yield "certify: columns", 2000, lambda at, n: writing(at, *certify(at, 500, n))
    yield (
        "certify: held-out rows",
        30_000,
        lambda at, n: ["certify", network(at), "--holdout", data(at, n)],
    )
    yield (
        "certify: held-out ratings",
        50_000,
        lambda at, n: ["certify", recommender(at, 5000), "--holdout", pairs(at, n)],
    )
    yield "verify: rows", 10_000, lambda at, n: ["verify", written(at, *certify(at, n, 64))]
    yield "sweep: trials", 100, lambda at, n: writing(at, "sweep", make.study(at / "s.toml", n))
    yield "sweep: finished trials", 100, resumed
    yield "rank: results folder", 100, lambda at, n: ["rank", swept(at, n)]
    yield "rank: rows", 1000, lambda at, n: [*ranked(at, n, 10), "--resamples", 200]
    yield "rank: columns", 50, lambda at, n: ranked(at, 120, n)
    yield "report: runs", 100, lambda at, n: ["report", swept(at, n), "--out", at / "page.html"]
    yield (
        "export: units",
        30_000,
        lambda at, n: ["export", network(at, f"mlp:{n}"), "--to", at / "model.onnx"],
    )
    yield (
        "export: layers",
        2000,
        lambda at, n: [
            *["export", make.weights(at / "model.safetensors", make.chain([8] * n))],
            *["--arch", "mlp", "--to", at / "model.onnx"],
        ],
    )


def compare(case: str, usual: int, prepare: Prepare, scratch: Path) -> Row:
    """A ratio over the limit is taken again, in case the machine was busy. Least figures count."""
    sizes = (usual, GROWTH * usual)
    with (
        tempfile.TemporaryDirectory(dir=scratch) as one,
        tempfile.TemporaryDirectory(dir=scratch) as other,
    ):
        lines = [prepare(Path(at), size) for at, size in zip([one, other], sizes, strict=True)]
        tries: list[list[Finished]] = [[], []]
        for _ in range(ROUNDS):
            for done, line in zip(tries, lines, strict=True):
                done.append(gengap(*line, "--threads", 1, "--quiet"))
            small, large = (min(it.cpu_seconds for it in done) for done in tries)
            little, much = (min(it.peak_bytes for it in done) for done in tries)
            row = Row(case, sizes, (small, large), large / small, much / little)
            if row.passes:
                break
    return row


def rows(words: Sequence[str] = ()) -> list[Row]:
    """Runs the cases whose names have one of `words`, or all of them."""
    found = []
    with tempfile.TemporaryDirectory() as scratch:
        for case, usual, prepare in [*readers(), *commands()]:
            if not words or any(word in case for word in words):
                found.append(row := compare(case, usual, prepare, Path(scratch)))
                print(f"{case}: {row.time_ratio:.1f}×, {row.memory_ratio:.1f}×", file=sys.stderr)
    return found


def figures(_rounds: int) -> Iterator[Figure]:
    """The cases whose time and whose memory grow the most, and any other that is over the limit."""
    found = rows()
    worst = [max(found, key=lambda it: it.time_ratio), max(found, key=lambda it: it.memory_ratio)]
    for row in dict.fromkeys([*worst, *(row for row in found if not row.passes)]):
        work = "{}, from {:,} to {:,}".format(row.case, *row.sizes)
        remark = f"{row.time_ratio:.1f}× the time and {row.memory_ratio:.1f}× the memory"
        yield Figure(work, row.seconds[1], remark=remark)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    found = rows(parser.parse_args().words)
    if not found:
        parser.error("no case has such a name")
    print(cpu_name(), end="\n\n")
    print_table(
        ["case", "sizes", "CPU seconds", "time ratio", "memory ratio"],
        [
            [
                row.case,
                "{:,} and {:,}".format(*row.sizes),
                "{:.3f} and {:.3f}".format(*row.seconds),
                f"{row.time_ratio:.1f}",
                f"{row.memory_ratio:.1f}",
            ]
            for row in found
        ],
    )
    if over := [row.case for row in found if not row.passes]:
        sys.exit(f"over {LIMIT}×: {'; '.join(over)}")


if __name__ == "__main__":
    main()
