"""A study given as a mapping, written as the files that a sweep's workers can read."""

import filecmp
import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import _native, _weights
from ._arrays import listed
from ._batches import Batches
from ._call import is_path, typed
from ._examples import Frame, Pieces, lender, with_group
from ._ratings import Ratings


def write_study(study: Mapping[str, Any], scratch: Path, out: Path, overwrite: bool) -> Path:
    """Writes the study into `scratch`, and any data that it has in memory into `out`."""
    run = dict(study.get("run", {}))
    is_completion = study.get("command") == "complete"
    columns, names = run.get("columns"), list[str]()
    for key in ("ratings", "data", "test", "init"):
        if run.get(key) is None or is_path(run[key]):
            continue
        stem = scratch / key
        if key == "init":
            file = _weights.write(run[key], stem)
        elif is_completion:
            ratings = Ratings(run[key], columns, names, bool(run.get("missing")))
            file, names = ratings.write(stem), ratings.names
            run.pop("columns", None)
        else:
            file = _write_examples(with_group(run[key], run.get("group")), stem, run)
        # Named by content, so that earlier runs keep their data when the study's changes.
        with file.open("rb") as opened:
            digest = hashlib.file_digest(opened, "sha256").hexdigest()[:12]
        if not overwrite:
            _native.claim_sweep(out, False)
        # A table has the user's text unguarded, so its name does not invite a spreadsheet.
        run[key] = out / "data" / f"{key}-{digest}{file.suffix.replace('.csv', '.data')}"
        run[key].parent.mkdir(parents=True, exist_ok=True)
        if not (run[key].exists() and filecmp.cmp(file, run[key], shallow=False)):
            shutil.move(file, run[key])
    lines = [f"{json.dumps(key)} = {_toml(key, it)}\n" for key, it in {**study, "run": run}.items()]
    file = scratch / "study.toml"
    file.write_text("".join(lines), encoding="utf-8")
    return file


def _toml(key: str, value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(k, v)}" for k, v in value.items()) + "}"
    if isinstance(value, Iterable) and not is_path(value) and getattr(value, "ndim", 1) != 0:
        return "[" + ", ".join(_toml(key, item) for item in value) + "]"
    word = typed(key, value)
    is_number = isinstance(word, str) and isinstance(value, int | float | np.number)
    return str(word) if is_number else json.dumps(word or False, ensure_ascii=False)


def _label_place(columns: list[str], label: Any) -> int:
    """The label's column, as a table's reader finds it."""
    lower = [it.lower() for it in columns]
    for name in ("label", "target", "class", "y") if label is None else (str(label),):
        for names, wanted in ((columns, name), (lower, name.lower())):
            if wanted in names:
                return names.index(wanted)
    return int(label) - 1 if str(label).isdigit() else len(columns) - 1


def _as_read(feature: Any) -> Any:
    """A column that a file's reader takes as `train` takes the frame's."""
    if feature.dtype.name == "category" and feature.cat.categories.dtype.kind in "iuf":
        return feature.cat.rename_categories(lambda it: f"is {it}")
    return feature.astype("Int8") if feature.dtype.kind == "b" else feature


def _write_examples(data: Any, stem: Path, run: dict[str, Any]) -> Path:
    """Levels of an index that may name groups become columns, which `run` then ignores."""
    examples = lender(data)
    if examples.targets:
        raise ValueError(
            "a study's files do not keep the names of several targets; give arrays, with the "
            "columns of training and test data in one order"
        )
    if isinstance(examples, Frame) and len(examples.series[-1]) > examples.count:
        examples = Pieces(Batches(data))
    if isinstance(examples, Frame):
        import pandas

        # A header of numbers would pass for a row.
        names = [f"column {it}" if it.isdigit() else it for it in examples.columns]
        place = _label_place(examples.columns, run.get("label"))
        series = (it if at == place else _as_read(it) for at, it in enumerate(examples.series))
        levels = {n: it for n, it in examples.index.items() if it.name and n not in names}
        if levels and stem.name == "data":
            run["ignore"] = [*listed(run.get("ignore")), *levels]
        names += levels
        every = [it.reset_index(drop=True) for it in (*series, *levels.values())]
        frame = pandas.concat(every, axis=1)
        frame.to_csv(file := stem.with_suffix(".csv"), header=names, index=False)
        return file
    pieces = list(examples)
    if not pieces or pieces[0][1] is None:
        raise ValueError(f"{examples.name}: there are no examples, or they have no labels")
    x, y = (np.concatenate(part) for part in zip(*pieces, strict=True))
    np.savez(file := stem.with_suffix(".npz"), x=x, y=y)
    return file
