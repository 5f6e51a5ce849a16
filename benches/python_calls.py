"""Python calls on data in memory, against the command on the same data in files.

The package must be installed from a release build.
A call's memory is how far it raises the process's peak, which needs Linux. The command's peak
holds exactly one copy of the data, so a second copy would show as a difference of its size.
"""

import contextlib
import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import harness
import numpy as np
from harness import Figure, Peer

TRAIN = "train --data data.npz --arch mlp:256 --epochs 3 --out run --overwrite"
COMPLETE = "complete ratings.csv --rank 16 --dropout 0.3 --ridge 20 --out run --overwrite"
CASES = {
    "train, float32 arrays": TRAIN,
    "train, float64 in Fortran order": TRAIN,
    "measure, a live MLP": "measure model.onnx --data data.npz",
    "complete, a data frame": COMPLETE,
}
EXAMPLES = 60_000


def write_data(examples: int) -> None:
    import pandas as pd
    import torch

    random = np.random.default_rng(0)
    x = random.random((examples, 784), np.float32)
    np.savez("data.npz", x=x, y=(x[:, :10]).argmax(1))
    users, items = (random.integers(0, examples // 10, 20 * examples) for _ in range(2))
    ratings = {"user": users, "item": items, "rating": 1 + (users + items) % 5}
    pd.DataFrame(ratings).to_csv("ratings.csv", index=False)
    torch.onnx.export(mlp().eval(), (torch.tensor(x[:2]),), "model.onnx", dynamo=False)


def mlp() -> Any:
    import torch
    from torch import nn

    torch.manual_seed(0)
    hidden = [nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(1024, 10))


def prepared(case: str) -> Callable[[], Any]:
    """The call, with its data loaded and its libraries imported, as in a notebook."""
    from gengap import complete, measure, train

    shared: dict[str, Any] = {"threads": 1, "quiet": True}
    writing: dict[str, Any] = {"out": "run", "overwrite": True, **shared}
    if case.startswith("complete"):
        import pandas as pd

        frame = pd.read_csv("ratings.csv")
        return lambda: complete(frame, rank=16, dropout=0.3, ridge=20, **writing)
    x, y = np.load("data.npz").values()
    if case.startswith("measure"):
        measure(model := mlp(), only=["parameters"], **shared)
        return lambda: measure(model, (x, y), **shared)
    x = x.astype(np.float64, "F") if "float64" in case else x
    return lambda: train((x, y), "mlp:256", epochs=3, **writing)


def resident(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) << 10


def call_once(case: str) -> None:
    call, records = prepared(case), []
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    seconds = harness.seconds(lambda: records.append(call()))
    print(json.dumps([seconds, resident("VmHWM") - before, records[0].train.loss]))


def compare(case: str, rounds: int) -> Figure:
    commands, calls = [], []
    for _ in range(rounds):
        commands.append(harness.gengap(*CASES[case].split(), "--json", "--threads", 1))
        calls.append(harness.run([sys.executable, __file__, case]))
    seconds, growth, loss = min(it.json() for it in calls)
    command = min(commands, key=lambda it: it.seconds)
    assert loss == command.json()["train"]["loss"], "the two did different work"
    peer = Peer("the command", command.seconds, command.peak_bytes)
    return Figure(case, seconds, 1, peer, "", growth)


def figures(rounds: int) -> Iterator[Figure]:
    harness.binary()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_data(EXAMPLES)
        found = [compare(case, rounds) for case in CASES]
    return iter(found)


# Each call is made in a process of its own, which shows its memory.
if __name__ == "__main__":
    call_once(sys.argv[1])
