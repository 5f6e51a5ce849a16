"""Runs in memory, written where the extension's `rank` and `report` can read them."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from . import _native
from ._arrays import is_a
from ._call import is_path
from ._errors import calling, needed
from ._record import Record
from ._weights import is_module


def _is_run(item: Any) -> bool:
    is_document = isinstance(item, Mapping) and {"format", "measures"} <= item.keys()
    return (
        isinstance(item, Record | Path)
        or is_module(item)
        or is_document
        or (isinstance(item, str) and Path(item).is_dir())
    )


@contextmanager
def stored(source: Any, options: dict[str, Any]) -> Iterator[Any]:
    """A path that holds `source`. It takes out of `options` those that only Python has."""
    measures = options.pop("measures", None) or {}
    examples = {name: options.pop(name, None) for name in ("data", "test")}
    # An iterator gives its batches once, and every module needs them.
    examples |= {name: list(it) for name, it in examples.items() if isinstance(it, Iterator)}
    if is_path(source) and not measures:
        yield source
        return
    if is_path(source) and Path(source).is_dir():
        runs = Path(source, "runs") if Path(source, "runs").is_dir() else Path(source)
        source = {it.parent.name: it.parent for it in sorted(runs.glob("*/record.json"))}
    elif is_path(source):
        raise TypeError("your own measures of a table in a file are just more columns of it")
    named = dict(enumerate(source, 1)) if isinstance(source, list | tuple) else source
    with TemporaryDirectory(prefix="gengap-") as scratch:
        if isinstance(named, Mapping) and named and all(map(_is_run, named.values())):
            path, name = Path(scratch, "Your runs"), "(runs in memory)"
            for key, item in named.items():
                own = f"run {key:0{len(str(len(named)))}}" if isinstance(key, int) else str(key)
                (folder := path / own.replace("/", "_").lstrip(".")).mkdir(parents=True)
                (folder / "record.json").write_text(
                    json.dumps(_document(item, measures, examples)), encoding="utf-8"
                )
        else:
            path, name = Path(scratch, "Your runs.csv"), "(data frame in memory)"
            columns = (
                source.to_dict(as_series=False) if is_a(source, "polars", "DataFrame") else source
            )
            frame = needed("pandas", "pandas").DataFrame(columns)
            frame = frame.assign(**{key: frame.apply(it, axis=1) for key, it in measures.items()})
            # A row's name may show that it is a total.
            has_words = frame.index.nlevels == 1 and any(isinstance(it, str) for it in frame.index)
            frame.to_csv(path, index=any(frame.index.names) or has_words)
        with calling(path, name):
            yield path


def _document(
    item: Any, measures: Mapping[str, Any], examples: Mapping[str, Any]
) -> dict[str, Any]:
    if is_module(item):
        from ._networks import measure

        document = measure(item, **examples, quiet=True).to_dict()
    else:
        if not isinstance(item, Record):
            item = Record(json.loads(_native.read_record(Path(item))) if is_path(item) else item)
        document = item.to_dict()
    for name, function in measures.items():
        value = float(function(item))
        found = (
            {"status": "measure", "value": value}
            if math.isfinite(value)
            else {"skipped": "it is not finite"}
        )
        document["measures"][name] = found
    return document
