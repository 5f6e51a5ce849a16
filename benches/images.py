"""The images of a named set, for the peers."""

import gzip
from pathlib import Path

import numpy as np
from harness import gengap
from numpy.typing import NDArray


def examples(name: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The first training file of a named set: images (channels first) and labels."""
    folder = Path(gengap("fetch", name, "--json").json()["path"])

    def content(pattern: str) -> NDArray[np.uint8]:
        file = min(folder.rglob(pattern))
        data = file.read_bytes()
        return np.frombuffer(gzip.decompress(data) if file.suffix == ".gz" else data, np.uint8)

    if name == "cifar-10":
        rows = content("data_batch_1.bin*").reshape(-1, 3073)
        return rows[:, 1:].reshape(-1, 3, 32, 32), rows[:, 0]
    return content("train-images*")[16:].reshape(-1, 1, 28, 28), content("train-labels*")[8:]
