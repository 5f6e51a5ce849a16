"""One table in every format, as other libraries save it; and images as Pillow reads them."""

import datetime
import os
import subprocess
import zipfile
from decimal import Decimal
from io import BytesIO
from pathlib import Path

import datasets
import gengap
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image, ImageOps
from sklearn.datasets import dump_svmlight_file

QUICK = {"epochs": 1, "only": ["parameters"], "quiet": True}


def run_id(data, **options):
    return gengap.train(data, "linear", **QUICK, **options).to_dict()["id"]


@pytest.fixture
def table():
    random, count = np.random.default_rng(0), 120
    return pd.DataFrame(
        {
            "size": np.where(
                random.random(count) < 0.1, np.nan, random.normal(size=count).round(6)
            ),
            "count": pd.array([None, *random.integers(9, size=count - 1)], "Int64"),
            "price": [Decimal(int(it)) / 100 for it in random.integers(-9999, 9999, count)],
            "day": [datetime.date(2024, 2, 27 + it) for it in random.integers(3, size=count)],
            "hour": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(3, size=count), "h"),
            "kind": pd.Categorical(random.choice(["a, b", 'é "c"', "007x"], count)),
            "flag": random.random(count) < 0.5,
            "label": random.choice(["no", "yes"], count),
        }
    )


def arff(frame, file):
    kinds = {"kind": "string", "day": "date yyyy-MM-dd", "hour": "date", "flag": "{True,False}"}
    kinds["label"] = "{no, yes}"
    head = [f"@ATTRIBUTE {name} {kinds.get(name, 'numeric')}" for name in frame]
    cell = lambda it: "?" if pd.isna(it) else f"'{it}'"  # noqa: E731
    rows = [", ".join(map(cell, row)) for row in frame.itertuples(index=False)]
    Path(file).write_text("\n".join(["% by hand", "@relation t", *head, "@data", *rows]))


def by_openpyxl(frame, file):
    book = openpyxl.Workbook()
    book.create_sheet("empty")
    book.active.append([None, "A title"])
    book.active.append([None, *frame])
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False):
        book.active.append([None, *row])
    book.save(file)


WRITERS = {
    "zip": lambda it, file: it.to_csv(file, index=False, compression="zip"),
    "parquet": lambda it, file: it.set_axis(range(240, 0, -2)).to_parquet(file, row_group_size=50),
    "parquet with a named index": lambda it, file: it.set_index("size").to_parquet(
        file, compression="gzip"
    ),
    "old parquet": lambda it, file: it.to_parquet(
        file, use_deprecated_int96_timestamps=True, compression="lz4"
    ),
    "Polars parquet": lambda it, file: pl.from_pandas(it).write_parquet(file),
    "xlsx": lambda it, file: it.to_excel(f"{file}.xlsx") or Path(f"{file}.xlsx").rename(file),
    "openpyxl": by_openpyxl,
    "jsonl": lambda it, file: it.to_json(file, orient="records", lines=True, date_format="iso"),
    "Polars jsonl": lambda it, file: pl.from_pandas(it).write_ndjson(file),
    "arff": arff,
}


@pytest.mark.parametrize("writer", WRITERS)
def test_every_format_gives_the_run_of_the_csv_file(table, writer):
    table.to_csv("t.csv", index=False)
    WRITERS[writer](table, "table")
    assert run_id("table", missing="mean") == run_id("t.csv", missing="mean")
    with pytest.raises(ValueError, match=r"table: (line|row) \d+, column .count.*missing"):
        run_id("table")


def test_polars_frames_and_data_sets_give_the_run_of_the_csv_file(table, digits):
    table.to_csv("t.csv", index=False)
    frames = pl.from_pandas(table), datasets.Dataset.from_pandas(table.astype({"kind": str}))
    assert {run_id(it, missing="mean") for it in frames} == {run_id("t.csv", missing="mean")}
    x, y = digits[0]
    assert run_id(datasets.Dataset.from_dict({"x": x, "label": y})) == run_id((x, y))


def test_a_frames_flags_and_its_files_are_read_alike(table):
    frame = table[["price", "flag", "label"]].astype({"price": float})
    frame.to_csv("t.csv", index=False)
    for run in (gengap.train(it, "linear", **QUICK) for it in (frame, "t.csv")):
        np.testing.assert_array_equal(run.outputs(frame), run.outputs("t.csv"))


def test_libsvm_is_the_dense_table_whichever_features_a_test_file_mentions():
    random = np.random.default_rng(0)
    x = random.normal(size=(100, 6)).round(3) * (random.random((100, 6)) < 0.7)
    y = random.choice([-1, 1], 100)
    dump_svmlight_file(x, y, "t.svm")
    pd.DataFrame(x).assign(label=y).to_csv("t.csv", index=False)
    assert run_id("t.svm") == run_id("t.csv")
    x[:, [0, 5]] = 0
    dump_svmlight_file(x, y, "new.svm", comment="without the ends")
    run = gengap.train("t.svm", "linear", **QUICK)
    np.testing.assert_array_equal(run.outputs("new.svm"), run.outputs(x))
    for name, from_zero in [("zero.svm", True), ("one.svm", False)]:
        dump_svmlight_file(np.random.default_rng(0).random(x.shape), y, name, zero_based=from_zero)
    for data, test in [("zero.svm", "one.svm"), ("one.svm", "zero.svm")]:
        with pytest.raises(ValueError, match="count from"):
            gengap.train(data, "linear", test=test, **QUICK)


def test_ratings_and_runs_come_in_any_format():
    random = np.random.default_rng(0)
    users, items = np.divmod(np.arange(300), 15)
    frame = pd.DataFrame(
        {"user": users + 2**60, "item": items, "rating": random.integers(1, 6, 300)}
    )
    frame.to_csv("r.csv", index=False)
    frame.to_parquet("r.parquet")
    fits = [
        gengap.complete(it, rank=2, epochs=2, quiet=True)
        for it in ("r.csv", "r.parquet", pl.from_pandas(frame))
    ]
    assert len({it.train.rmse for it in fits}) == 1 and len(fits[1].users) == 20
    pd.DataFrame({"gap": [0.1, 0.2, 0.3, 0.4], "norm": [1, 2, 3, 4]}).to_excel("runs.xlsx")
    assert gengap.rank("runs.xlsx").ranking[0].kendall_tau == 1


def test_what_cannot_be_read_is_refused_with_the_option_that_settles_it(table):
    plain = table[["price", "label"]]
    with pd.ExcelWriter("two.xlsx") as book:
        plain.to_excel(book, sheet_name="Old")
        plain[:100].to_excel(book, sheet_name="New")
    nested = plain.assign(tags=[[1, 2]] * 120)
    nested.to_parquet("nested.parquet")
    nested.to_json("nested.jsonl", orient="records", lines=True)
    plain.to_json("whole.json")
    plain.to_parquet("brotli.parquet", compression="brotli")
    Path("cut.parquet").write_bytes(Path("nested.parquet").read_bytes()[:-20])
    with pq.ParquetWriter("bomb.parquet", pa.schema({"a": pa.null()})) as file:
        for _ in range(5):
            file.write_table(pa.table({"a": pa.nulls(2**26)}), 2**26)
    with zipfile.ZipFile("two.zip", "w") as archive:
        archive.writestr("a.csv", "1,2"), archive.writestr("b.csv", "1,2")
    Path("n.jsonl").write_text('{"a": NaN, "label": 1}\n{"a": 2, "label": 0}\n')
    Path("q.svm").write_text("1 qid:1 1:0.5\n2 qid:1 2:0.5\n")
    Path("w.arff").write_text("@relation r\n@attribute a real\n@attribute b {x,y}\n@data\n1,z\n")
    causes = {"two.xlsx": "sheet", "nested.parquet": "tags.*ignore", "nested.jsonl": "tags.*ignore"}
    causes |= {"whole.json": "JSON Lines", "brotli.parquet": "Brotli", "cut.parquet": "cut short"}
    causes |= {"n.jsonl": "not NaN"}
    causes |= {"bomb.parquet": "limit", "two.zip": "2 files", "q.svm": "qid", "w.arff": "line 5"}
    for file, cause in causes.items():
        with pytest.raises(ValueError, match=f"{file}.*{cause}"):
            run_id(file)
    chosen = gengap.train("two.xlsx", "linear", sheet="old", **QUICK)
    assert chosen.test == gengap.train("nested.parquet", "linear", ignore=["tags"], **QUICK).test


def test_a_damaged_parquet_file_never_panics(table, capfd):
    table.to_parquet("t.parquet", compression=None)
    whole, random, refused = Path("t.parquet").read_bytes(), np.random.default_rng(0), 0
    for _ in range(60):
        content = np.frombuffer(whole, np.uint8).copy()
        content[random.integers(4, len(whole) // 2, 6)] = random.integers(256, size=6)
        Path("bad.parquet").write_bytes(content)
        try:
            run_id("bad.parquet", missing="mean")
        except ValueError:
            refused += 1
    assert refused > 20 and "panicked" not in capfd.readouterr().err


def pillow(file, size=None):
    image = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
    return np.asarray(image.resize((size, size)) if size else image).transpose(2, 0, 1)


@pytest.mark.parametrize("size", [None, 7])
def test_a_folder_of_images_has_pillows_pixels(size):
    random, files = np.random.default_rng(0), []
    kinds = [("L", "png"), ("P", "png"), ("RGBA", "png"), ("LA", "png"), ("1", "png")]
    for at, (mode, ending) in enumerate(
        [*kinds, ("RGB", "JPG"), ("L", "jpeg"), ("RGB", "png")] * 2
    ):
        coarse = Image.fromarray(random.integers(60, 200, (2, 2, 4), np.uint8))
        turn, exif = 1 + at % 8, Image.Exif()
        exif[0x0112] = turn
        image = coarse.resize((12, 16) if turn > 4 else (16, 12))
        image = image if "A" in mode else image.convert("RGB")
        files.append(Path("images", "ab"[at // 8], f"{at:02}.{ending}"))
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        image.convert(mode).save(files[-1], exif=exif, quality=95, subsampling=0)
    Path("images/a/Thumbs.db").write_text("")
    pixels = np.stack([pillow(it, size) for it in files])
    # A linear network that copies its inputs shows what was read.
    width = pixels[0].size
    state = {"0.weight": np.eye(width, dtype=np.float32)}
    np.savez("copy.npz", **state)
    line = "predict copy.npz images --arch mlp --task regression --normalize none"
    line += f" --image-size {size}" if size else ""
    found = pd.read_csv(BytesIO(subprocess.check_output([os.environ["GENGAP_BIN"], *line.split()])))
    assert found.pop("file").tolist() == [str(it.relative_to("images")) for it in files]
    errors = np.abs(found.to_numpy() - pixels.reshape(16, -1)).max(1)
    is_exact = [it.suffix == ".png" and not size for it in files]
    assert not errors[is_exact].any() and np.delete(errors, [4, 12]).max() <= 3

    run = gengap.train("images", "linear", image_size=size, **QUICK)
    assert set(run.predict("images")) <= {"a", "b"} and run.train.examples + run.test.examples == 16
    Image.new("RGB", (5, 5)).save("images/b/small.png")
    with pytest.raises(ValueError, match="small.png.*image_size"):
        run_id("images")


def test_numbered_folders_need_their_order_where_it_could_be_that_of_text():
    names, model = sorted(map(str, range(12))), torch.nn.Linear(36, 12, bias=False)
    model.weight.data = torch.eye(12, 36)
    for index, name in enumerate(names):
        pixels = np.random.default_rng(index).integers(80, size=36, dtype=np.uint8)
        pixels[index] = 255
        Path("images", name).mkdir(parents=True)
        Image.fromarray(pixels.reshape(6, 6)).save(f"images/{name}/0.png")
    with pytest.raises(ValueError, match="torchvision"):
        gengap.measure(model, "images")
    for classes, error in [(names, 0), (range(12), 10 / 12)]:
        found = gengap.measure(model, "images", classes=list(classes), only=["margin"])
        assert found.train.error == pytest.approx(error)


def test_a_saved_series_is_one_column():
    losses = pd.Series(np.random.default_rng(0).random(300))
    losses.to_csv("losses.csv")
    found = gengap.certify("losses.csv", range=(0, 1), quiet=True).test
    assert (found.examples, found.loss) == (300, pytest.approx(losses.mean()))
