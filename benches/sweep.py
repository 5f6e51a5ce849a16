"""A sweep of 100 small trials beside a PyTorch loop, and `rank` and `report` on 10,000 runs."""

import csv
import itertools
import json
import multiprocessing
import os
import shutil
import statistics
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from harness import ROOT, Figure, Peer, best_of, gengap, run, seconds
from torch import Tensor, nn
from torch_training import eager, network

Grid = Mapping[str, Sequence[object]]

ARCHS = ["mlp:16", "mlp:32", "mlp:64", "mlp:128"]
DROPOUTS = [0.0, 0.1, 0.2, 0.3, 0.5]
SEEDS = [0, 1, 2, 3, 4]
EPOCHS, BATCH = 30, 64

LARGE: Grid = {
    "arch": [f"mlp:{w}" + f",{w}" * more for w in (4, 6, 8, 12, 16) for more in (0, 1)],
    "lr": [0.01, 0.02, 0.04, 0.08, 0.16],
    "batch_size": [8, 16, 32, 64],
    "dropout": DROPOUTS,
    "weight_decay": [0.0, 0.01],
    "seed": SEEDS,
}


def write_study(file: Path, head: str, grid: Grid) -> Path:
    lines = [f"{key} = {json.dumps(values)}" for key, values in grid.items()]
    file.write_text("\n".join([head, "[grid]", *lines]))
    return file


@cache
def digits(part: str) -> tuple[Tensor, Tensor]:
    file = ROOT / "crates" / "data" / "assets" / f"optdigits.{part}.gz"
    table = torch.from_numpy(np.loadtxt(file, delimiter=",", dtype=np.float32))
    return table[:, :-1].contiguous() / 16, table[:, -1].long()


def torch_trial(arch: str, dropout: float, seed: int, folder: Path) -> float:
    """Trains and stores one network, and gives its test error. It computes no measure."""
    torch.manual_seed(seed)
    net = network(arch, (64,))
    if dropout:
        net.insert(len(net) - 1, nn.Dropout(dropout))
    step, (x, y) = eager(net), digits("tra")
    for _ in range(EPOCHS):
        order = torch.randperm(len(x))
        for inputs, labels in zip(
            torch.split(x[order], BATCH), torch.split(y[order], BATCH), strict=True
        ):
            step(inputs, labels)
    torch.save(net.state_dict(), folder / f"{arch}-{dropout}-{seed}.pt")
    x, y = digits("tes")
    with torch.no_grad():
        return float((net.eval()(x).argmax(1) != y).float().mean())


def warm_up(folder: Path) -> None:
    torch.set_num_threads(1)
    torch_trial(ARCHS[0], DROPOUTS[-1], os.getpid(), folder)


def trials(folder: Path, rounds: int) -> Iterator[Figure]:
    """gengap's time is the whole command's; PyTorch's leaves out its imports and its data."""
    head = f'[run]\ndata = "digits"\nepochs = {EPOCHS}\nbatch_size = {BATCH}'
    grid: Grid = {"arch": ARCHS, "dropout": DROPOUTS, "seed": SEEDS}
    study = write_study(folder / "small.toml", head, grid)
    outs: list[str] = []
    errors: list[float] = []
    peaks = {}

    def ours(threads: int) -> float:
        # Nothing is deleted between tries, because the file system would charge the next for it.
        outs.append(tempfile.mkdtemp(dir=folder))
        done = gengap("sweep", study, "--out", outs[-1], "--threads", threads)
        peaks[threads] = done.peak_bytes
        return done.seconds

    work = list(itertools.product(ARCHS[::-1], DROPOUTS, SEEDS, [folder]))
    with multiprocessing.get_context("spawn").Pool(2, warm_up, [folder]) as pool:
        pool.starmap(torch_trial, work[-4:], chunksize=1)

        def theirs() -> float:
            return seconds(lambda: errors.extend(pool.starmap(torch_trial, work, chunksize=1)))

        best = best_of(rounds, {"one": lambda: ours(1), "two": lambda: ours(2)})
        # It is the sum of a hundred trials and takes half a minute, so it is taken once.
        peer_seconds = theirs()
    with Path(outs[-1], "results.csv").open() as table:
        error = statistics.mean(float(row["test_error"]) for row in csv.DictReader(table))
    peer = Peer(f"PyTorch eager, test error {statistics.mean(errors):.1%}", peer_seconds)
    label, remark = f"{len(work)} small trials", f"test error {error:.1%}"
    yield Figure(label, best["one"], peak_bytes=peaks[1])
    yield Figure(label, best["two"], 2, peer, "", peaks[2], remark)


def runs(folder: Path) -> Iterator[Figure]:
    """The runs are real, if tiny, so their records are of the usual size."""
    head = 'keep_weights = false\n[run]\ndata = "digits"\nlimit = 200\nepochs = 5'
    study, out = write_study(folder / "large.toml", head, LARGE), folder / "large"
    count = gengap("sweep", study, "--out", out, "--json").json()["runs"]
    timed: dict[str, list[object]] = {
        "`rank`": ["rank", out],
        "`report`": ["report", out],
        "`sweep` with nothing left to run": ["sweep", study, "--out", out],
    }
    for name, command in timed.items():
        done = gengap(*command, "--threads", 2)
        yield Figure(f"{name}, {count:,} runs", done.seconds, 2, peak_bytes=done.peak_bytes)
    page = out / "report.html"
    if browser := shutil.which("chromium"):
        command = [browser, "--headless", "--disable-gpu", "--disable-background-networking"]
        command += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--screenshot={folder}/page.png"]

        def shown(url: str) -> float:
            return min(run([*command, url]).seconds for _ in range(2))

        opening = shown(page.resolve().as_uri()) - shown("about:blank")
        yield Figure(f"Chromium opens their {page.stat().st_size / 1e6:.1f} MB page", opening, 2)


def figures(rounds: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        yield from trials(Path(scratch), rounds)
        yield from runs(Path(scratch))
