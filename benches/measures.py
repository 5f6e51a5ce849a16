"""What the default measures cost beside an epoch of training, and a run's peak memory.

Each network is trained for one epoch on one thread. All of the run that is not that epoch counts
as measuring: reading the data, the measures, and writing the weights and the report.
"""

import tempfile
from collections.abc import Iterator

from harness import Figure, gengap

NETWORKS = {
    "mlp:32": "MNIST",
    "mlp:1024,1024": "MNIST",
    "mlp:4096,4096": "MNIST",
    "alexnet:512": "CIFAR-10",
}
# A run that takes longer than this is not repeated.
LONG = 5


def figure(arch: str, data: str) -> Figure:
    options = ["--data", data.lower(), "--arch", arch, "--epochs", 1, "--threads", 1, "--json"]
    with tempfile.TemporaryDirectory() as folder:
        # With a fixed margin no measure is skipped, however little one epoch has taught.
        done = gengap("train", *options, "--margin", 1, "--out", folder)
    record = done.json()
    epoch = record["history"][0]["seconds"]
    rest = done.seconds - epoch
    work = f"`{arch}`, {record['train']['examples']:,} of {data}"
    return Figure(work, rest, peak_bytes=done.peak_bytes, remark=f"{rest / epoch:.1f} epochs")


def figures(rounds: int) -> Iterator[Figure]:
    for arch, data in NETWORKS.items():
        found = [figure(arch, data)]
        found += [figure(arch, data) for _ in range(rounds - 1 if found[0].seconds < LONG else 0)]
        yield min(found, key=lambda one: one.seconds)
