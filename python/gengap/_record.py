"""A command's JSON as Python objects, which show as tables and charts."""

import copy
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._errors import needed
from ._options import PathLike

if TYPE_CHECKING:
    from pandas import DataFrame


class Fields(dict[str, Any]):
    """A JSON object, whose keys can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no {name!r} among {', '.join(self)}") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class Measure(Fields):
    """One measure or bound. A field that it lacks reads as None."""

    value: float | None
    """None if the measure was skipped, or is too large for a float and has only `log10`."""
    log10: float | None
    status: Literal["measure", "estimate", "refuted", "certified"] | None
    vacuous: bool | None
    standard_error: float | None
    at_init: float | None
    at_random_labels: float | None
    assumptions: list[str] | None
    note: str | None
    details: Fields | None
    skipped: str | None
    """Why there is no value."""

    def __getattr__(self, name: str) -> Any:
        return self.get(name) if name in Measure.__annotations__ else super().__getattr__(name)


def fields(value: Any) -> Any:
    """A copy of parsed JSON in which every object is `Fields`."""
    if isinstance(value, dict):
        return Fields({name: fields(item) for name, item in value.items()})
    return [fields(item) for item in value] if isinstance(value, list) else value


def framed(page: str) -> str:
    """A whole report for a notebook's cell, where its styles and scripts touch nothing else."""
    # Without a base of its own, a link to a section would load the notebook into the frame.
    page = page.replace("<head>", '<head><base href="about:srcdoc">', 1)
    quoted = page.replace("&", "&amp;").replace('"', "&quot;")
    return (
        '<iframe title="gengap report" sandbox="allow-scripts allow-downloads" '
        f'style="width: 100%; height: 720px; border: 0; resize: vertical" srcdoc="{quoted}">'
        "</iframe>"
    )


class Record:
    """All that is known of one model: what the command prints with `--json`.

    It prints as the command's table, and shows in a notebook as its report.
    """

    spec: Fields
    """The settings that decided the result."""
    train: Fields | None
    """`examples` and `loss`, with `error` or else `rmse` and `mae`. None without data."""
    test: Fields | None
    gap: Fields | None
    """Test less train."""
    baseline: Fields | None
    """The `error` or the `rmse` of a constant answer."""
    findings: list[Fields]
    """What is likely to be wrong: each has a `kind`, a `message` and `advice`."""
    history: list[Fields]
    layers: list[Fields]
    measures: dict[str, Measure]
    warnings: list[str]

    def __init__(self, document: Mapping[str, Any]) -> None:
        self._document = dict(document)
        found = fields(self._document)
        self.spec, self.layers, self.warnings = found.spec, found.layers, found.warnings
        self.train, self.test, self.gap = map(found.get, ("train", "test", "gap"))
        self.history, self.findings = found.get("history", []), found.get("findings", [])
        self.baseline = found.get("baseline")
        self.measures = {name: Measure(entry) for name, entry in found.measures.items()}

    def to_dict(self) -> dict[str, Any]:
        """The record's JSON."""
        return copy.deepcopy(self._document)

    def to_pandas(
        self, table: Literal["measures", "layers", "history"] = "measures"
    ) -> "DataFrame":
        """A data frame with a row for each measure, layer or epoch."""
        pandas = needed("pandas", "pandas")
        if table == "measures":
            columns = ["value", "log10", "status", "vacuous", "standard_error", "note", "skipped"]
            index = pandas.Index(list(self.measures), name="measure")
            return pandas.DataFrame(list(self._document["measures"].values()), index, columns)
        if table not in ("layers", "history"):
            raise ValueError(f'table must be "measures", "layers" or "history", not {table!r}')
        frame = pandas.json_normalize(self._document.get(table, []), sep="_")
        return frame.set_index("name" if table == "layers" else "epoch") if len(frame) else frame

    def to_html(self, file: PathLike | None = None) -> str:
        """The report, as one page that needs no other file. It is also written to `file`."""
        page = _native.page(json.dumps(self._document))
        if file is not None:
            Path(file).write_text(page, encoding="utf-8")
        return page

    def __repr__(self) -> str:
        return _native.table(json.dumps(self._document)).rstrip()

    def _repr_html_(self) -> str:
        return framed(self.to_html())
