"""A few seeds of the suite in tools/findings.py."""

import runpy
from pathlib import Path

import pytest

SUITE = runpy.run_path(str(Path(__file__).parents[2] / "tools/findings.py"))
DIGITS = SUITE["sets"]()["digits"]


@pytest.mark.parametrize("name", SUITE["PLANTS"])
def test_a_planted_fault_is_found(name):
    kind, plant = SUITE["PLANTS"][name]
    assert kind in SUITE["raised"](DIGITS, 0, plant)


def test_healthy_runs_have_no_findings():
    assert not any(
        SUITE["raised"](it, seed) for it in SUITE["sets"]().values() for seed in range(3)
    )
