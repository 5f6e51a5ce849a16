"""Synthetic files of any size, in each format that gengap reads. Each function gives its path."""

import gzip
import json
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import dump_svmlight_file

Array = NDArray[Any]


def _random(seed: int = 0) -> np.random.Generator:
    return np.random.default_rng(seed)


def _lines(cells: Array, delimiter: str) -> bytes:
    """Whole numbers as lines of text, zero-padded to each column's widest."""
    widths = np.char.str_len(cells.max(axis=0).astype(str))
    text = np.full((len(cells), int((widths + 1).sum())), ord(delimiter), np.uint8)
    ends = np.cumsum(widths + 1) - 1
    for place in range(widths.max()):
        wide = widths > place
        text[:, ends[wide] - 1 - place] = cells[:, wide] // 10**place % 10 + ord("0")
    text[:, -1] = ord("\n")
    return text.tobytes()


def _write(path: Path, content: bytes) -> Path:
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
    return path


def table(path: Path, rows: int, columns: int, classes: int = 2, *, turned: bool = False) -> Path:
    """Features and a label. `turned` has the columns in the opposite order."""
    features = _random().integers(0, 1000, (rows, columns), np.int32)
    cells = np.column_stack([features, np.arange(rows, dtype=np.int32) % classes])
    names = [*(f"x{column}" for column in range(columns)), "label"]
    step = -1 if turned else 1
    return _write(path, f"{','.join(names[::step])}\n".encode() + _lines(cells[:, ::step], ","))


def converted(table: Path, ending: str) -> Path:
    """A CSV file's table in another format."""
    frame, path = pd.read_csv(table), table.with_suffix(f".{ending}")
    if ending == "svm":
        dump_svmlight_file(frame.drop(columns="label"), frame["label"], str(path))
    elif ending == "arff":
        head = "".join(f"@attribute {name} numeric\n" for name in frame)
        path.write_text(f"@relation r\n{head}@data\n{frame.to_csv(index=False, header=False)}")
    elif ending == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        {"parquet": frame.to_parquet, "xlsx": frame.to_excel, "zip": frame.to_csv}[ending](path)
    return path


def images(folder: Path, count: int) -> Path:
    for at, pixels in enumerate(_random().integers(0, 256, (count, 32, 32, 3), np.uint8)):
        (folder / str(at % 4)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / str(at % 4) / f"{at}.png")
    return folder


def categories(path: Path, rows: int, values: int) -> Path:
    lines = (f"kind{row % values},{row % 7},{row % 3}\n" for row in range(rows))
    return _write(path, ("kind,size,label\n" + "".join(lines)).encode())


def ratings(path: Path, count: int, users: int, items: int) -> Path:
    """A table, or for `.mtx` a MatrixMarket file."""
    cells = _random(count).integers(1, [users + 1, items + 1, 6], (count, 3), np.int32)
    if path.suffix != ".mtx":
        return _write(path, b"user,item,rating\n" + _lines(cells, ","))
    head = f"%%MatrixMarket matrix coordinate real general\n{users} {items} {count}\n"
    return _write(path, head.encode() + _lines(cells, " "))


def results(path: Path, runs: int, measures: int) -> Path:
    """A table for `rank`, over a grid of the settings `a`, `b` and `c`."""
    run = np.arange(runs)
    scores = _random().integers(0, 10**6, (runs, measures + 1))
    names = ["a", "b", "c", "gap", *(f"m{measure}" for measure in range(measures))]
    cells = np.column_stack([run % 4, run // 4 % 5, run // 60, scores])
    return _write(path, f"{','.join(names)}\n".encode() + _lines(cells, ","))


def _examples(rows: int, columns: int, seed: int = 0) -> tuple[Array, Array]:
    """Four classes that a network can learn."""
    x = _random(seed).random((rows, columns), np.float32) - np.float32(0.5)
    y = np.arange(rows) % 4
    x[np.arange(rows), y] += 2
    return x, y


def npz(path: Path, rows: int, columns: int, seed: int = 0) -> Path:
    x, y = _examples(rows, columns, seed)
    np.savez(path, x=x, y=y)
    return path


def npy(path: Path, rows: int, columns: int) -> Path:
    np.save(path, np.asfortranarray(_examples(rows, columns)[0]))
    return path


def idx(folder: Path, images: int) -> Path:
    pixels = _random().bytes(images * 28 * 28)
    labels = (np.arange(images) % 10).astype(np.uint8).tobytes()
    _write(folder / "train-images-idx3-ubyte", struct.pack(">4I", 0x803, images, 28, 28) + pixels)
    _write(folder / "train-labels-idx1-ubyte", struct.pack(">2I", 0x801, images) + labels)
    return folder


def measurements(path: Path, count: int, side: int) -> Path:
    a = _random().standard_normal((count, side, side), np.float32)
    np.savez(path, a=a, y=a[:, :2, :2].sum(axis=(1, 2)))
    return path


def chain(widths: Sequence[int]) -> dict[str, Array]:
    """The state dict of dense layers from each width to the next."""
    random, tensors = _random(), {}
    for layer, (inputs, units) in enumerate(zip(widths, widths[1:], strict=False)):
        weight = random.random((units, inputs), np.float32) - np.float32(0.5)
        tensors[f"{2 * layer}.weight"] = weight * np.float32(2 / inputs**0.5)
        tensors[f"{2 * layer}.bias"] = np.zeros(units, np.float32)
    return tensors


def weights(path: Path, tensors: Mapping[str, Array]) -> Path:
    """Safetensors, npz or a PyTorch archive, by the suffix."""
    if path.suffix == ".safetensors":
        from safetensors.numpy import save_file

        save_file(dict(tensors), path)
    elif path.suffix == ".npz":
        np.savez(path, allow_pickle=False, **tensors)
    else:
        import torch

        torch.save({name: torch.from_numpy(values) for name, values in tensors.items()}, path)
    return path


def shards(folder: Path, tensors: Mapping[str, Array], count: int) -> Path:
    names, files = list(tensors), dict[str, str]()
    for shard in range(count):
        file = folder / f"model-{shard + 1:05}-of-{count:05}.safetensors"
        weights(file, {name: tensors[name] for name in names[shard::count]})
        files |= dict.fromkeys(names[shard::count], file.name)
    index = json.dumps({"weight_map": files}).encode()
    return _write(folder / "model.safetensors.index.json", index)


def onnx_chain(path: Path, widths: Sequence[int], *, residual: bool = False) -> Path:
    """Dense layers with ReLU between them, and perhaps a shortcut around each square one."""
    from onnx import TensorProto, helper, numpy_helper

    tensors, nodes, last = chain(widths), [], "input"
    for layer, (inputs, units) in enumerate(zip(widths, widths[1:], strict=False)):
        start, own = last, [f"{2 * layer}.weight", f"{2 * layer}.bias"]
        nodes.append(helper.make_node("Gemm", [last, *own], [last := f"sum{layer}"], transB=1))
        if layer < len(widths) - 2:
            nodes.append(helper.make_node("Relu", [last], [last := f"relu{layer}"]))
        if residual and inputs == units:
            tensors[own[0]] /= len(widths)
            nodes.append(helper.make_node("Add", [last, start], [last := f"join{layer}"]))
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])]
        for name, width in [("input", widths[0]), (last, widths[-1])]
    ]
    stored = [numpy_helper.from_array(values, name) for name, values in tensors.items()]
    graph = helper.make_graph(nodes, "chain", ends[0], ends[1], stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])
    return _write(path, model.SerializeToString())


def study(path: Path, trials: int) -> Path:
    """Tiny networks, over twenty settings and as many seeds as it takes."""
    data = npz(path.with_suffix(".npz"), 100, 8)
    text = f"""
        keep_weights = false
        run = {{ data = {json.dumps(data.name)}, epochs = 3, lr = 0.1 }}
        [grid]
        arch = ["mlp:4", "mlp:8", "mlp:12", "mlp:16"]
        dropout = [0.0, 0.1, 0.2, 0.3, 0.4]
        seed = {list(range(trials // 20))}
    """
    return _write(path, text.encode())
