"""Which of several predictors is better."""

import copy
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from . import _native
from ._arrays import in_one_order
from ._call import call, is_path
from ._errors import needed
from ._examples import Frame, lend, results_table
from ._fitted import check_rows, check_trees
from ._held_out import Examples
from ._ids import groups_beside
from ._options import CompareOptions, Data, PathLike
from ._predictors import judged, results, whole
from ._record import Fields, fields, framed

if TYPE_CHECKING:
    from pandas import DataFrame

ABOUT_DATA = ("label", "ignore", "group", "groups", "missing", "allow_repeats", "threads")


class Comparison:
    """Several predictors' mean losses and their differences, with intervals that hold together.

    It prints as a table, and shows in a notebook as a page with charts.
    """

    models: list[Fields]
    """Each has `name`, `mean`, `lower` and `upper`."""
    pairs: list[Fields]
    """Each has `a`, `b`, the `difference` of a less b, `lower` and `upper`."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        self._document = dict(document)
        self.models, self.pairs = fields(document["models"]), fields(document["pairs"])
        self.examples: int = document["examples"]
        self.delta: float = document["delta"]
        self.warnings: list[str] = document["warnings"]

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return copy.deepcopy(self._document)

    def to_pandas(self) -> "DataFrame":
        """A row for each pair."""
        return needed("pandas", "pandas").DataFrame(self._document["pairs"])

    def to_html(self, file: PathLike | None = None) -> str:
        """The page, which needs no other file. It is also written to `file`."""
        page = _native.comparison(json.dumps(self._document))[1]
        if file is not None:
            Path(file).write_text(page, encoding="utf-8")
        return page

    def __repr__(self) -> str:
        return _native.comparison(json.dumps(self._document))[0].rstrip()

    def _repr_html_(self) -> str:
        return framed(self.to_html())


def compare(source: Any, data: Data = None, **options: Unpack[CompareOptions]) -> Comparison:
    """Compares predictors on the same examples, as `gengap compare` does.

    Args:
        source: A table with a row for each example and a column for each predictor, as a file, a
            frame or a mapping of columns. With `data`, it maps names to models: runs, model files,
            modules, anything with `predict`, or functions.
        data: Examples that none of the models saw.
        **options: The command's long options. `groups` is an array with each example's group, and
            `loss` a function of predictions and labels that gives one value for each example.

    >>> compare({"old": [0.9, 0.8] * 50, "new": [0.1, 0.2] * 50}).pairs[0].lower > 0
    True
    """
    given: dict[str, Any] = dict(options)
    if data is None:
        if is_path(source):
            return Comparison(call("compare", given | {"table": source})[0])
        if isinstance(groups := given.pop("groups", None), str):
            given["group"], groups = groups, None
        table = results_table(source, given)
        if groups is not None:
            groups = groups_beside(in_one_order([*table.series, groups])[-1], None)
            table = Frame(dict(zip(table.columns, table.series, strict=True)) | {"(group)": groups})
            groups = "(group)"
        return Comparison(call("compare", {"group": groups, **given}, {"table": table})[0])
    if not isinstance(source, Mapping):
        raise TypeError("with data, give a mapping from each model's name to the model")
    models = {str(name): whole(it) for name, it in source.items()}
    if all(map(is_path, models.values())):
        given["data"] = data
        files = [(name, os.fspath(it)) for name, it in models.items()]
        lent = {**lend(given, "data"), "models": files}
        return Comparison(call("compare", given, lent)[0])
    if any(isinstance(it, str | Path) for it in models.values()):
        raise TypeError("beside models in memory, give a run as gengap.load(folder)")
    # A run knows its training examples, and refuses those and their near copies.
    shared = {key: it for key, it in given.items() if key in ABOUT_DATA}
    shared["range"] = None if given.get("loss") else given.get("range")
    for name, model in models.items():
        if is_path(model):
            compare({name: model, f"{name} again": model}, data, **shared, quiet=True)
    examples = Examples.held_out(data, given)
    for model in models.values():
        check_rows(model, examples.x)
        check_trees(model, examples.x)
    return Comparison(judged("compare", results(models, examples, given), examples, given))
