"""One training step in gengap and in PyTorch.

Every contestant starts from fresh weights, trains two epochs on the same slice of the data, and
is timed on the second. They take turns, and each keeps its best round.
"""

import ctypes
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from harness import Figure, Peer, best_of, gengap, limits, seconds
from images import examples
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch_training import Step, eager, hand_written, multiply_adds, network

CENTRED, NO_ZEROS = "centred Fashion-MNIST", "the same, no ReLU ever zero"
STACK = "conv:32,conv:32,pool,conv:64,pool,dense:256"
# Weights and moments beyond this many bytes come from memory, not from a cache.
CACHED = 64 << 20
ONLY_AVX2 = {
    "GENGAP_KERNEL": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


@dataclass(frozen=True)
class Case:
    arch: str
    steps: int
    data: str = "MNIST"
    batch: int = 64
    threads: tuple[int, ...] = (1,)


CASES = [
    Case("mlp:32,32", 900, threads=(1, 2)),
    Case("mlp:256,256", 300, threads=(1, 2)),
    Case("mlp:1024,1024", 60, threads=(1, 2)),
    Case("mlp:4096,4096", 8, threads=(1, 2)),
    Case("mlp:256,256", 300, CENTRED),
    Case("mlp:256,256", 300, NO_ZEROS),
    Case("mlp:1024,1024", 60, CENTRED),
    Case("mlp:1024,1024", 60, NO_ZEROS),
    Case("cnn:256", 30, batch=256, threads=(1, 2)),
    Case("alexnet:512", 6, "CIFAR-10", threads=(1, 2)),
    Case(STACK, 12, threads=(1, 2)),
]
AVX2_CASES = [
    Case("mlp:256,256", 300),
    Case("mlp:1024,1024", 60),
    Case("mlp:1024,1024", 60, CENTRED),
    Case("cnn:256", 30, batch=256),
]


def write_slice(case: Case, file: Path) -> tuple[Tensor, Tensor]:
    """Writes the examples for gengap, and gives them for PyTorch."""
    is_centred = case.data in (CENTRED, NO_ZEROS)
    name = "fashion-mnist" if is_centred else case.data.lower()
    images, labels = (part[: case.batch * case.steps] for part in examples(name))
    x = images / np.float32(255)
    x = x - x.mean() if is_centred else x
    given = x if is_centred else images
    np.savez(file, x_train=given, y_train=labels, x_test=given[:64], y_test=labels[:64])
    inputs = torch.from_numpy(x)
    inputs = inputs.flatten(1) if case.arch.startswith("mlp") else inputs
    return inputs, torch.from_numpy(labels.astype(np.int64))


def always_active(net: nn.Sequential, file: Path) -> list[object]:
    """Options under which every unit stays above zero: large biases, and a tiny rate."""
    for index, layer in enumerate(net):
        if isinstance(layer, nn.Linear):
            nn.init.constant_(layer.bias, 2 + 4 * index)
    save_file(net.state_dict(), file)
    return ["--init", file, "--lr", 1e-7]


def time_torch(case: Case, x: Tensor, y: Tensor, threads: int, make: Callable[[], Step]) -> float:
    torch.set_num_threads(threads)
    step = make()

    def epoch() -> None:
        for batch in torch.randperm(len(x)).view(-1, case.batch):
            step(x[batch], y[batch])

    epoch()
    return seconds(epoch) / case.steps


def peers(case: Case, shape: tuple[int, ...]) -> Mapping[str, Callable[[], Step]]:
    build = partial(network, case.arch, shape)
    if case.arch.startswith("mlp"):
        return {
            "eager": lambda: eager(build()),
            "by hand": lambda: hand_written(build(), onednn=False),
            "by hand over oneDNN": lambda: hand_written(build(), onednn=True),
        }
    return {
        "eager": lambda: eager(build()),
        "channels last": lambda: eager(build(), channels_last=True),
    }


def compare(case: Case, rounds: int, label: str = "") -> list[Figure]:
    keep_freed_memory()
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    peaks = {}
    with tempfile.TemporaryDirectory() as scratch:
        file, out = Path(scratch, "slice.npz"), Path(scratch, "run")
        x, y = write_slice(case, file)
        net, others = network(case.arch, tuple(x.shape[1:])), peers(case, tuple(x.shape[1:]))
        options = ["--data", file, "--arch", case.arch, "--batch-size", case.batch, "--epochs", 2]
        options += ["--only", "parameters", "--json", "--out", out, "--overwrite"]
        if case.data == NO_ZEROS:
            options += always_active(net, Path(scratch, "init.safetensors"))

        def ours(threads: int) -> float:
            done = gengap("train", *options, "--threads", threads)
            peaks[threads] = done.peak_bytes
            return float(done.json()["history"][-1]["seconds"]) / case.steps

        contestants = {}
        for threads in case.threads:
            contestants[f"gengap {threads}"] = partial(ours, threads)
            for name, make in others.items():
                contestants[f"{name} {threads}"] = partial(time_torch, case, x, y, threads, make)
        best = best_of(rounds, contestants)
        if case.data == NO_ZEROS:
            net.load_state_dict(load_file(out / "model.safetensors"))
            assert all(net[:end](x).count_nonzero() == net[:end](x).numel() for end in (0, 2, 4))

    flops, weights = 2 * case.batch * multiply_adds(net, x[:1]), 4 * parameters(net)
    found = []
    for threads in case.threads:
        time, core = best[f"gengap {threads}"], limits()
        share = f"{flops / time / (threads * core.flops):.0%} of FMA"
        if 2 * weights > CACHED:
            # Weights are read twice and written once, and moments read and written.
            share += f", {5 * weights / time / (threads * core.bandwidth):.0%} of bandwidth"
        tuned, how = min((best[f"{name} {threads}"], name) for name in others)
        plain = f"{best[f'eager {threads}'] / time:.1f}× eager"
        work = f"`{case.arch}`, {case.data}{label}"
        peer = Peer(f"PyTorch {how}", tuned)
        found.append(Figure(work, time, threads, peer, share, peaks[threads], plain))
    return found


def parameters(net: nn.Module) -> int:
    return sum(tensor.numel() for tensor in net.parameters())


def keep_freed_memory() -> None:
    """Stops glibc from handing PyTorch's large tensors back to the system after every step."""
    if sys.platform == "linux":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def apart(cases: list[Case], rounds: int, label: str, env: dict[str, str]) -> Iterator[Figure]:
    """In a process of their own: PyTorch reads `env` once, and `compare` changes the allocator."""
    spawn = multiprocessing.get_context("spawn")
    with patch.dict(os.environ, env), ProcessPoolExecutor(1, spawn) as pool:
        for found in pool.map(partial(compare, rounds=rounds, label=label), cases):
            yield from found


def figures(rounds: int) -> Iterator[Figure]:
    print(f"PyTorch {torch.__version__}")
    # A round lasts a fraction of a second, and on a shared machine few find both cores quiet.
    rounds *= 2
    yield from apart(CASES, rounds, "", {})
    if limits().kernel == "avx512":
        yield from apart(AVX2_CASES, rounds, ", both held to AVX2", ONLY_AVX2)
