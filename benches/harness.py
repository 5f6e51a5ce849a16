"""What every benchmark shares: finding the command, the machine's limits, timing, and a figure."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent

# Linux hands a parent's peak memory down to its children, so a small process does the starting.
_WATCHER = """
import os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[2:])
_, status, usage = os.wait4(child.pid, 0)
with open(sys.argv[1], "w") as out:
    print(time.perf_counter() - started, usage.ru_maxrss, usage.ru_utime + usage.ru_stime, file=out)
os._exit(os.waitstatus_to_exitcode(status) & 255)
"""


@dataclass(frozen=True)
class Finished:
    """A process that ended well."""

    output: str
    seconds: float
    peak_bytes: int
    cpu_seconds: float

    def json(self) -> Any:
        return json.loads(self.output)


@dataclass(frozen=True)
class Peer:
    name: str
    seconds: float
    peak_bytes: int | None = None


@dataclass(frozen=True)
class Figure:
    """A row of the manual's table."""

    work: str
    seconds: float
    threads: int = 1
    peer: Peer | None = None
    share: str = ""
    peak_bytes: int | None = None
    remark: str = ""


@dataclass(frozen=True)
class Limits:
    """One core's f32 operations a second with this kernel, and its bytes a second of memory."""

    kernel: str
    flops: float
    bandwidth: float


@cache
def binary() -> str:
    """The command under test: `GENGAP_BIN`, or else a fresh release build."""
    if given := os.environ.get("GENGAP_BIN"):
        return str(Path(given).resolve())
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    return str(built() / "gengap")


def built() -> Path:
    """The folder of release builds."""
    return Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release"


@cache
def limits() -> Limits:
    probe = ["cargo", "run", "--release", "--quiet", "-p", "gengap-kernels", "--example", "peak"]
    kernel, flops, bandwidth = subprocess.check_output(probe, cwd=ROOT, text=True).split()
    return Limits(kernel, float(flops), float(bandwidth))


def cpu_name() -> str:
    """The CPU's name, with its family and model, which virtual machines leave out of the name."""
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return platform.processor() or platform.machine()
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    if "model name" not in fields:
        return platform.machine()
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def run(command: Sequence[object], env: Mapping[str, str] | None = None) -> Finished:
    """Runs a command to its end, and takes its times and its peak resident memory."""
    with tempfile.NamedTemporaryFile("r") as figures:
        watched = [sys.executable, "-S", "-c", _WATCHER, figures.name, *map(str, command)]
        done = subprocess.run(
            watched, env={**os.environ, **(env or {})}, capture_output=True, text=True, check=False
        )
        if done.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        seconds, peak, cpu_seconds = figures.read().split()
    peak_bytes = int(peak) * (1 if sys.platform == "darwin" else 1024)
    return Finished(done.stdout, float(seconds), peak_bytes, float(cpu_seconds))


def gengap(*arguments: object, env: Mapping[str, str] | None = None) -> Finished:
    """Runs the command under test."""
    return run([binary(), *arguments], env)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def best_of(rounds: int, contestants: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """Each contestant's least figure. They take turns, so that a slow spell hits them all."""
    figures = [{name: take() for name, take in contestants.items()} for _ in range(rounds)]
    return {name: min(figure[name] for figure in figures) for name in contestants}


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """In Markdown, ready for the manual."""
    every = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in every)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(table(header, rows), flush=True)
