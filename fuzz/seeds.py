"""Write each target's first inputs and dictionary into the folder that is given."""

import io
import json
import re
import struct
import sys
import zipfile
from collections.abc import Iterable, Iterator
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]
FORMATS = ROOT / "crates/formats/tests/fixtures"
STORED = ROOT / "crates/gengap/tests/fixtures"


def tables() -> Iterator[bytes]:
    rows = [f"{n % 4},{n}.5,{'abc'[n % 3]},{n % 2}" for n in range(12)]
    plain = "\n".join(["size,gap,kind,label", *rows]) + "\n"
    texts = [
        plain,
        plain + "\f" + "label,kind,gap,size\n1,d,NA,3\n0,a,1e-3,\n",
        "sep=;\r\nA title\r\n" + plain.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        ',a,b\n0,"1,234.5","x ""y""\nz"\n1,1\'234,u\n2,#N/A,v\n',
        "# a b y\n1 2 0.5\n3 4 1.5\n5 6 2\n",
        "user_id:token\titem\trating\ttimestamp\nann\t007\t4\t9\nbob\t7\t-1\t9\n\fitem,user\n7,ann",
        "1::2::3::4\n2::2::5::4\n",
        "0,1,2,3\n#a,2,3,1\n#b,1,1,0\n",
        "%%MatrixMarket matrix coordinate real symmetric\n% c\n3 3 2\n1 1 2.5\n3 1 -1\n",
        "+1 1:0.5 3:2 # a\n-1 2:1e-3\n1 3:1\n\f-1 0:1.5 7:2\n",
        "% c\n@relation r\n@attribute 'a b' real\n@attribute c {x,'y\\'z'}\n@data\n1,x\n{0 ?}\n",
        '{"a": 1.5, "b": "2024-01-01T00:00:00", "label": true}\n{"a": null, "c": [1]}\n',
    ]
    for text in texts:
        yield from (text.encode() + b"\n" * extra for extra in range(4))
    frame = import_module("pandas").read_csv(io.StringIO(plain), converters={"gap": Decimal})
    yield from (frame.to_parquet(compression=it) for it in (None, "snappy", "zstd"))
    frame.to_excel(book := io.BytesIO())
    yield book.getvalue()
    yield plain.encode("utf-16")
    yield plain.replace("a", "é").encode("cp1252")


def idx() -> Iterator[bytes]:
    for shape in [(6,), (6, 2), (6, 2, 3), (5, 5, 5, 2)]:
        header = struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape)
        yield header + bytes(n % 3 for n in range(np.prod(shape)))
    yield bytes([1, 2, 3, 4, 5])


def npy() -> Iterator[bytes]:
    x: Any = np.arange(60).reshape(6, 5, 2) % 7
    files: list[list[Any]] = [
        [x.astype(">f8")],
        [x.astype("u1").reshape(2, 5, 2, 3), np.array(["a", "b"])],
        [np.asfortranarray(x[:, 0].astype("f2")), np.eye(2, dtype=bool)[x[:, 0, 0] % 2]],
        [x[0].astype("f4"), x[0, :, 0] / 2, x[1].T.astype("f4"), x[0, 0].astype("i2")],
        [x[0], x[0, :, 0], x[1], x[1, :, 0].astype("S2")],
    ]
    for arrays in files:
        file = io.BytesIO()
        for array in arrays:
            np.save(file, array)
        yield from (file.getvalue() + bytes(extra) for extra in range(3))
    yield from (path.read_bytes() for path in FORMATS.rglob("*.np?"))


def pickles() -> Iterator[bytes]:
    for path in [*FORMATS.rglob("*.pt"), *STORED.rglob("*.pt")]:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                [name] = [name for name in archive.namelist() if name.endswith("/data.pkl")]
                yield from (archive.read(name), archive.read(name) + b".")
        if path.stem in ("legacy", "deflated"):
            yield path.read_bytes()


def safetensors() -> Iterator[bytes]:
    def header(shapes: dict[str, list[int]], **network: Any) -> bytes:
        tensors = {name: {"dtype": "F32", "shape": shape} for name, shape in shapes.items()}
        metadata = {"gengap.network": json.dumps({"format": 1, "biases": False, **network})}
        return json.dumps(tensors | {"__metadata__": metadata if network else {}}).encode()

    columns = [{"name": "a"}, {"name": "b", "categories": ["1", "x"]}]
    standard = {"kind": "standard", "mean": [0.5] * 3, "deviation": [2.0] * 3}
    table = {"columns": columns, "label_position": 2, "means": [0.5] * 3, "normalization": standard}
    edges = {"kind": "edges", "image": [1, 8, 8]}
    image = {"normalization": {"kind": "divide", "by": 255.0}, "classes": ["a", "b"]}
    dense = {"0.weight": [2, 3], "2.weight": [1, 2]}
    yield header(dense, arch="mlp:2", input=[3], outputs=1, preprocessing=table)
    convolutional = {"0.weight": [2, 1, 3, 3], "4.weight": [2, 8]}
    yield header(convolutional, arch="conv:2,pool", input=[1, 4, 4], outputs=2, preprocessing=image)
    featured = image | {"features": edges}
    yield header({"0.weight": [2, 9]}, arch="linear", input=[9], outputs=2, preprocessing=featured)
    for shapes in [
        {"a/kernel:0": [3, 2], "a/bias:0": [2], "W2": [2, 4], "b2": [1, 4]},
        {"0.weight_v": [2, 3], "0.weight_g": [2, 1], "1.weight": [2], "1.running_var": [2]},
        {"a.weight_orig": [2, 3], "a.weight_mask": [2, 3], "a.bias_orig": [2], "a.bias_mask": [2]},
        {"a.weight_orig": [2, 2, 3], "a.weight_u": [2], "a.weight_v": [6], "pos": [1, 2, 3]},
    ]:
        yield from (header(shapes), header(shapes) + b" ")
    yield from (path.read_bytes() for path in FORMATS.rglob("*.safetensors"))


def graphs() -> Iterator[bytes]:
    sys.path.append(str(ROOT / "tests/peers"))
    cases = import_module("onnx_graphs")
    for case in (cases.RUN | cases.REFUSED).values():
        yield cases.graph(*case).SerializeToString()
    recurrent = cases.step("LSTM", cases.H, cases.w(2, 4, 3), cases.w(2, 4, 1), cases.w(2, 8))
    yield cases.graph(13, cases.VECTOR, recurrent).SerializeToString()
    own = cases.graph(13, cases.VECTOR, cases.step("Gemm", cases.H, cases.w(4, 2)))
    standard = {"kind": "standard", "mean": [0.5] * 4, "deviation": [2.0] * 4}
    described = {"format": 1, "start": cases.H, "preprocessing": {"normalization": standard}}
    own.metadata_props.add(key="gengap.network", value=json.dumps(described))
    yield own.SerializeToString()
    yield from (path.read_bytes() for path in FORMATS.rglob("*.onnx"))


def studies() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in (ROOT / "recipes").rglob("*.toml"))
    yield b"""command = "certify"
run = { data = "digits", arch = "conv:2,pool", classes = [4, 0x7], augment = "shift:2,flip" }
grid = [{ stop_loss = [false, 1e-2] }, { prior-fraction = 0.5, cosine = true }]
[slurm]
time = "1-2:30"
memory = "4 GiB"
cpus = 2
extra = ["#SBATCH --qos high", "-C x"]
"""


def shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: shortened(each) for key, each in value.items()}
    if isinstance(value, list):
        return [shortened(each) for each in value[:3]]
    return round(value, 3) if isinstance(value, float) else value


def records() -> Iterator[bytes]:
    """A few measures at a time, so that a mutation often meets one that a page draws."""
    for path in [*STORED.rglob("record.json"), *ROOT.glob("fuzz/records/*.json")]:
        record = shortened(json.loads(path.read_bytes()))
        measures = list(record["measures"].items())
        for start in range(0, len(measures), 8):
            yield json.dumps(record | {"measures": dict(measures[start : start + 8])}).encode()
        runs = [
            {
                **{key: record[key] for key in ("format", "train", "test") if key in record},
                "spec": {"arch": f"mlp:{8 << n % 2}", "dropout": n // 2 / 2, "seed": n % 3},
                "gap": {"loss": 0.1 * n, "error": 0.01 * n},
                "measures": {"margin": {"status": "measure", "value": 1.0 + n * n % 5}}
                | dict(measures[-1:]),
            }
            for n in range(5)
        ]
        yield json.dumps(runs).encode()


def words(sources: Iterable[str]) -> str:
    """The short strings and the fields' names in a reader's source, as libFuzzer's dictionary."""
    text = "".join(path.read_text() for glob in sources for path in ROOT.glob(f"crates/{glob}.rs"))
    found = re.findall(r'"([\w#%./:<>?!=-]{2,24})"|pub (\w+):', text, re.ASCII)
    extremes = ["1e39", "1e308", "-0", "nan", "inf", "4294967296", "18446744073709551615"]
    return "".join(f'"{word}"\n' for word in sorted({*map("".join, found), *extremes}))


def adapters() -> Iterator[bytes]:
    config = {"peft_type": "LORA", "lora_alpha": 8, "alpha_pattern": {"q|k": 2}}
    blocks = {"quantization_config": {"weight_block_size": [2, 2]}}
    factors = {"q.lora_A.weight": ("F32", 2, 3), "q.lora_B.weight": ("F32", 4, 2)}
    files: list[dict[str, tuple[str | int, ...]]] = [
        {**factors, "q.base_layer.weight": ("F32", 4, 3), "q.alpha": ("F32", 1)},
        {"e.lora_embedding_A": ("F32", 2, 3), "e.lora_embedding_B": ("F32", 4, 2)},
        {"q.weight": ("I8", 4, 3), "q.weight_scale": ("F32", 2, 2), "k.qweight": ("I32", 2, 2)},
        {"m.experts.gate_up_proj": ("F32", 2, 3, 4), "m.experts.down_proj": ("F32", 2, 2, 3)},
        {"m.experts.0.w1.weight": ("F32", 2, 3), "m.experts.0.w3.weight": ("F32", 2, 3)},
        {"u.weight": ("F32", 4, 3, 2), "u.bias": ("F32", 6), "u.transposed_groups": ("F32", 1)},
        {"attn/query/kernel": ("F32", 4, 3, 2), "s/depthwise_kernel": ("F32", 3, 3, 2, 2)},
    ]
    for file in files:
        header = {name: {"dtype": it[0], "shape": it[1:]} for name, it in file.items()}
        yield f"{json.dumps(config | blocks)}\f{json.dumps(header)}".encode()


def ggufs() -> Iterator[bytes]:
    key = b"general.alignment"
    settings = struct.pack("<Q17sII", len(key), key, 4, 8)
    settings += struct.pack("<QcIIQQc", 1, b"t", 9, 8, 1, 1, b"a")
    for kind in (0, 1, 2, 3, 6, 7, 8, 10, 11, 12, 13, 14, 20, 23, 30, 39):
        tensor = struct.pack("<QcIQQIQ", 1, b"w", 2, 128, 2, kind, 0)
        yield b"GGUF" + struct.pack("<IQQ", 3, 1, 2) + settings + tensor + bytes(range(60)) * 18


WEIGHTS = "formats/src/weights/*"
TARGETS = {
    "table": (tables, ["formats/src/table/*", "formats/src/ratings/*", "gengap/src/data/columns"]),
    "idx": (idx, []),
    "npy": (npy, ["formats/src/npy/*"]),
    "pickle": (pickles, ["formats/src/pytorch/*", WEIGHTS]),
    "safetensors": (safetensors, ["core/src/model/*", WEIGHTS]),
    "adapter": (adapters, [WEIGHTS]),
    "gguf": (ggufs, ["formats/src/gguf/*"]),
    "onnx": (graphs, ["formats/src/onnx/*"]),
    "study": (studies, ["gengap/src/sweep/**/*", "gengap/src/*/options", "core/src/model/a*"]),
    "record": (records, ["core/src/record/*", "report/src/**/*"]),
}

if __name__ == "__main__":
    for target, (seeds, sources) in TARGETS.items():
        folder = Path(sys.argv[1], target, "seeds")
        folder.mkdir(parents=True, exist_ok=True)
        for index, seed in enumerate(seeds()):
            (folder / str(index)).write_bytes(seed)
        folder.with_name("words").write_text(words(sources))
