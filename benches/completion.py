"""Matrix completion in gengap beside Surprise and LIBMF, and at scale.

Every tenth line is held out, and every time is of one thread, from file to predictions. The peers'
settings are picked on the test lines, and so are those with which gengap races them; its defaults
never see them.
"""

import io
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from completion_data import Split, scattered, split, write
from completion_peers import Libmf, Outcome, surprise
from harness import Figure, Finished, Peer, gengap

SYNTHETIC = "synthetic-10000000"


def complete(ratings: Path, *options: object) -> Finished:
    out = ["--out", ratings.with_name("run"), "--overwrite"]
    return gengap("complete", ratings, *out, "--threads", 1, "--json", *options)


def scored(data: Split, *options: object) -> Any:
    return complete(data.train, "--test", data.test, *options).json()


def ours(data: Split, options: Sequence[object] = ()) -> Outcome:
    """`complete` and then `predict`. Neither sees a test rating's value."""
    fitted = complete(data.train, *options)
    predicted = gengap("predict", data.train.with_name("run"), data.test, "--threads", 1)
    predictions = pd.read_csv(io.StringIO(predicted.output))["prediction"]
    return Outcome(data.rmse(predictions), fitted.seconds + predicted.seconds, fitted.peak_bytes)


def quickest(data: Split, chosen: Any, goal: float) -> list[object]:
    """Options that reach the RMSE `goal` in few sweeps, found near those that the defaults pick."""
    found = []
    for rank, share, priors in [(14, 1, True), (14, 0.6, True), (30, 0.6, True), (14, 1, False)]:
        ridge = f"{share * chosen['ridge']:.3g}"
        options = ["--rank", rank, "--dropout", chosen["dropout"], "--ridge", ridge, "--epochs"]
        options = options if priors else ["--no-implicit", *options]
        reached = [
            e["epoch"] for e in scored(data, *options, 10)["history"] if e["test_rmse"] <= goal
        ]
        found += [((rank + 16) * (1 + priors) * epochs, epochs, options) for epochs in reached]
    for _, epochs, options in sorted(found, key=lambda one: one[0]):
        if ours(data, [*options, epochs]).rmse <= goal:
            return [*options, epochs]
    return []


def race(data: Split, libmf: Libmf, rounds: int) -> Iterator[Figure]:
    goal, setting = libmf.tune(data)
    print(f"  LIBMF runs with the rank, ridge, rate and passes {setting}")
    peers = {"LIBMF": (goal, partial(libmf.predict, data, setting))}
    if data.name != SYNTHETIC:
        peers["Surprise"] = (surprise(data).rmse, partial(surprise, data))
    contestants: dict[str, Callable[[], Outcome]] = {"defaults": partial(ours, data)}
    chosen = scored(data)["completion"]
    for name, (goal, peer) in peers.items():
        options = quickest(data, chosen, goal)
        print(f"  gengap reaches {name}'s best with", *options or ["its defaults, at most"])
        contestants |= {name: peer, f"to {name}": partial(ours, data, options)}
    taken = [{name: take() for name, take in contestants.items()} for _ in range(rounds)]
    best = {
        name: min((one[name] for one in taken), key=lambda o: o.seconds) for name in contestants
    }

    def figure(work: str, key: str, name: str) -> Figure:
        own, other = best[key], best[name]
        peer = Peer(f"{name}, RMSE {other.rmse:.4f}", other.seconds, other.peak_bytes)
        work = f"{'10 million synthetic' if data.name == SYNTHETIC else data.name}, {work}"
        return Figure(work, own.seconds, 1, peer, "", own.peak_bytes, f"RMSE {own.rmse:.4f}")

    yield from (figure(f"to {name}'s best", f"to {name}", name) for name in peers)
    yield figure("defaults", "defaults", "LIBMF")


def figures(rounds: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        libmf = Libmf(work)
        yield from race(split("ml-latest-small", work), libmf, rounds)
        # The long runs are taken once.
        yield from race(split(SYNTHETIC, work), libmf, 1)
        write(scattered(2_000_000, 1_000_000), work / "scattered.txt")
        done = complete(work / "scattered.txt")
        wide = "2 million ratings by a million users of a million items, defaults"
        yield Figure(wide, done.seconds, peak_bytes=done.peak_bytes)
