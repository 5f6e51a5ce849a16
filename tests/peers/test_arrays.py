"""Archives as NumPy writes them."""

import subprocess

import numpy as np
import pytest
from models import gengap


def test_unnamed_arrays_are_read_only_as_a_pair(tmp_path):
    x, y = np.eye(20), np.arange(20) % 2
    line = "train --data data.npz --arch linear --only parameters --out run"
    np.savez(tmp_path / "data.npz", x, y, x, y)
    with pytest.raises(subprocess.CalledProcessError, match="exit status 2"):
        gengap(tmp_path, line)
    np.savez(tmp_path / "data.npz", x, y)
    assert gengap(tmp_path, line)["train"]["examples"] == 16
