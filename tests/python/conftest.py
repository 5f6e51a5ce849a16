import json
import os
import signal
import subprocess

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

# A shell's background job starts with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def seeded():
    """Estimators and modules without a seed of their own draw from these generators."""
    np.random.seed(0)
    torch.manual_seed(0)


@pytest.fixture
def command():
    """Gives the JSON that the plain Rust command prints for a line."""
    program = os.environ["GENGAP_BIN"]
    return lambda line: json.loads(subprocess.check_output([program, *line.split(), "--json"]))


@pytest.fixture
def numbers():
    """Gives the part of a record that depends on neither paths nor the clock."""

    def numbers(record):
        record = record if isinstance(record, dict) else record.to_dict()
        kept = {name: record.get(name) for name in ("train", "test", "gap", "layers", "measures")}
        return kept | {"losses": [epoch["loss"] for epoch in record.get("history", [])]}

    return numbers


@pytest.fixture
def digits():
    """300 training and 100 test examples, which are also in digits.npz. Half floats hold them."""
    x, y = load_digits(return_X_y=True)
    x = x.astype(np.float32) / 16
    np.savez("digits.npz", x_train=x[:300], y_train=y[:300], x_test=x[300:400], y_test=y[300:400])
    return (x[:300], y[:300]), (x[300:400], y[300:400])
