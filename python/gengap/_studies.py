"""Sweeps, and the ranking of measures."""

import copy
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Unpack

from .__main__ import worker
from ._call import call
from ._errors import calling, needed, warn
from ._folder import Folder, Kept
from ._options import PathLike, RankOptions, ReportOptions, SweepOptions
from ._record import Fields, fields, framed
from ._runs import stored
from ._study_file import write_study

if TYPE_CHECKING:
    from pandas import DataFrame


class Summary:
    ranking: list[Fields]
    """The measures, best first: each has `measure`, `kendall_tau`, `granulated_tau` and `cmi`."""
    warnings: list[str]

    def __init__(self, document: Mapping[str, Any], table: str) -> None:
        self._document, self._table = dict(document), table
        self.ranking = fields(document.get("ranking", []))
        self.warnings = list(document.get("warnings", []))

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return copy.deepcopy(self._document)

    def __repr__(self) -> str:
        return self._table.rstrip()


class Ranking(Summary):
    """Which measures order a study's runs as their gaps do."""

    def to_pandas(self) -> "DataFrame":
        """A row for each measure, best first."""
        frame = needed("pandas", "pandas").json_normalize(self._document["ranking"], sep="_")
        return frame.set_index("measure") if len(frame) else frame

    def _repr_html_(self) -> str | None:
        try:
            frame = self.to_pandas()
        except ImportError:
            return None
        shown = frame.filter(["kendall_tau", "granulated_tau", "cmi", "worst_sign_error", "runs"])
        return str(shown.to_html(float_format="{:.3f}".format, na_rep=""))


class Sweep(Summary, Kept):
    """A study's results. It shows in a notebook as its report."""

    runs: int
    """How many runs have a result."""
    failed: int

    def __init__(self, document: Mapping[str, Any], table: str, folder: Folder) -> None:
        super().__init__(document, table)
        self._folder = folder
        self.runs, self.failed = document.get("runs", 0), document.get("failed", 0)
        self._trials = self._listed()

    def _listed(self) -> bytes:
        file = self._folder.path / "sweep.json"
        return file.read_bytes() if file.exists() else b""

    @property
    def folder(self) -> Path:
        """Without `out`, this is a temporary folder that goes when this object does."""
        if self._listed() != self._trials:
            raise ValueError(f"{self._folder.path}: another sweep has replaced this one")
        return self._folder.path

    def to_pandas(self) -> "DataFrame":
        """`results.csv`: a row for each run, and a column for each setting, score and measure."""
        read = needed("pandas", "pandas").read_csv
        return read(self.folder / "results.csv", dtype={"id": str}, float_precision="round_trip")

    def _repr_html_(self) -> str | None:
        page = self.folder / "report.html"
        return framed(page.read_text(encoding="utf-8")) if self._document.get("report") else None


def sweep(
    study: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    client: Any = None,
    **options: Unpack[SweepOptions],
) -> Sweep:
    """Runs a grid of settings, as `gengap sweep` does. A trial that fails raises nothing.

    Args:
        study: A study file, or a mapping with its keys. In a mapping, the data under "run" may be
            in memory; it is then saved in the sweep's folder.
        out: The sweep's folder, whose finished trials are reused. By default it is temporary.
        client: A `distributed.Client` whose workers run the trials.
        **options: The command's long options.

    >>> study = {"run": {"data": "digits", "epochs": 2}, "grid": {"arch": ["mlp:8", "mlp:16"]}}
    >>> sweep(study, quiet=True).runs
    2
    """
    folder, given = Folder(out), dict[str, Any](options)
    if folder.is_temporary and given.get("executor") == "slurm":
        raise ValueError('executor="slurm" needs out=, a folder that the nodes can reach')
    with ExitStack() as stack:
        if client is not None:
            from ._dask import lent

            given = {"executor": "dask", **given, "scheduler": stack.enter_context(lent(client))}
        if isinstance(study, Mapping):
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="gengap-")))
            home = scratch / "out" if given.get("dry_run") else folder.path
            study = write_study(study, scratch, home, bool(given.get("overwrite")))
            stack.enter_context(calling(study, "study"))
        given |= {"study": study, "out": folder.path}
        document, (table,) = call("sweep", given, {"worker": worker()}, not folder.is_temporary)
    result = Sweep(document, table, folder)
    if result.failed:
        warn([f"{result.failed} of {document['trials']} trials failed; the results say why"])
    return result


def load_sweep(folder: Folder) -> Sweep:
    """A sweep's results, from its runs. Nothing in the folder changes."""
    with TemporaryDirectory(prefix="gengap-") as scratch:
        page = str(Path(scratch, "report.html"))
        document, (table,) = call("report", {"folder": folder.path, "out": page})
    own = str(folder.path / "report.html")
    return Sweep(document | {"report": own}, table.replace(page, own), folder)


class Report(Summary):
    """A study's page. It shows in a notebook as that."""

    def __init__(self, document: Mapping[str, Any], table: str, page: str) -> None:
        super().__init__(document, table)
        self._page = page

    def to_html(self) -> str:
        """The page, which needs no other file."""
        return self._page

    def _repr_html_(self) -> str:
        return framed(self._page)


def rank(source: Any, **options: Unpack[RankOptions]) -> Ranking:
    """Finds which measure predicts the gap, as `gengap rank` does.

    Args:
        source: A sweep or its folder; a list of records, runs or modules, or a mapping from names
            to those; or a table with a row for each run, as a file, a data frame or whatever makes
            one, such as a mapping of columns.
        **options: The command's long options. `measures` maps the names of your own measures to
            functions of a record, a module or a row, as `source` has them. Modules are measured on
            `data` and `test`.
    """
    given: dict[str, Any] = dict(options)
    with stored(source, given) as path:
        document, (table,) = call("rank", {"source": path, **given})
    return Ranking(document, table)


def report(source: Any, out: PathLike | None = None, **options: Unpack[ReportOptions]) -> Report:
    """Draws runs as one page, as `gengap report` does.

    Args:
        source: Whatever `rank` takes.
        out: The page to write. By default none is kept.
        **options: Those of `rank`, and `figures`, a folder for every chart as an SVG file.
    """
    given: dict[str, Any] = dict(options)
    with stored(source, given) as path, TemporaryDirectory(prefix="gengap-") as scratch:
        page = Path(scratch, "report.html") if out is None else Path(out)
        document, (table,) = call("report", {"folder": path, "out": page, **given})
        if out is None:
            document["report"], table = "", table.replace(f"The charts are in {page}", "")
        return Report(document, table, page.read_text(encoding="utf-8"))
