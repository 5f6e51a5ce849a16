"""The Dask executor: each trial is a task that gives back its folder's files."""

import functools
import operator
import pkgutil
import queue
import uuid
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from . import _native
from ._errors import needed

distributed = needed("distributed", "dask")

# A larger file, or a folder, must lie at the same path on every worker.
MOST_SENT = 256 << 20
_clients: dict[str, Any] = {}


@contextmanager
def lent(client: Any) -> Iterator[str]:
    """A name for the user's client, by which a `Session` finds it."""
    if not isinstance(client, distributed.Client) or client.asynchronous:
        raise TypeError(f"client must be a synchronous distributed.Client, not {client!r}")
    _clients[name := uuid.uuid4().hex] = client
    try:
        yield name
    finally:
        del _clients[name]


class Session:
    """One sweep's hold on a cluster."""

    def __init__(self, scheduler: str | None, threads: int) -> None:
        self._own = ExitStack()
        self._client = _clients.get(scheduler or "") or self._connect(scheduler, threads)
        self._name = uuid.uuid4().hex
        # The scheduler unpickles each task, so it is a worker that looks the function up.
        self._run = self._client.submit(pkgutil.resolve_name, f"{__name__}:_run", pure=False)
        self._files: dict[str, Any] = {}
        self._running: dict[int, Any] = {}
        self._ended: queue.SimpleQueue[int] = queue.SimpleQueue()

    def _connect(self, scheduler: str | None, threads: int) -> Any:
        if scheduler is None:
            with suppress(ValueError):
                return distributed.default_client()
        place = scheduler or needed("dask", "dask").config.get("scheduler-address", None)
        if not place:
            # Trials release the GIL, so threads do as well as processes, and they start at once.
            cluster = distributed.LocalCluster(
                n_workers=1,
                threads_per_worker=threads,
                processes=False,
                host="127.0.0.1",
                protocol="tcp://",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
            )
            place = self._own.enter_context(cluster)
        is_file = isinstance(place, str) and Path(place).is_file()
        where = {"scheduler_file" if is_file else "address": place}
        return self._own.enter_context(distributed.Client(**where, set_as_default=False))

    def submit(self, index: int, trial: str, paths: list[str]) -> None:
        files = {typed: self._sent(typed) for typed in paths}
        places = {typed: str(Path(typed).absolute()) for typed in paths}
        key = f"gengap-{self._name}-{index}"
        future = self._client.submit(
            operator.call, self._run, self._name, trial, places, files, key=key, priority=-index
        )
        self._running[index] = future
        future.add_done_callback(lambda _: self._ended.put(index))

    def _sent(self, typed: str) -> Any:
        """A file's content, unless it is too large or a folder."""
        if typed not in self._files:
            path, self._files[typed] = Path(typed), None
            if path.is_file() and path.stat().st_size <= MOST_SENT:
                # Unlike scattered data, a task's argument outlives the workers that held it.
                with warnings.catch_warnings(action="ignore"):
                    self._files[typed] = self._client.submit(bytes, path.read_bytes(), pure=False)
        return self._files[typed]

    def wait(self) -> tuple[int, dict[str, bytes], str | None] | None:
        """The index of a trial that has ended, with its files or the reason that it has none."""
        try:
            index = self._ended.get(timeout=0.1)
        except queue.Empty:
            self._check()
            return None
        future = self._running.pop(index)
        try:
            return index, future.result(), None
        except distributed.KilledWorker:
            return index, {}, "every worker that ran it died; it may need more memory"
        except Exception as error:
            self._check()
            return index, {}, f"its Dask task failed: {type(error).__name__}: {error}"
        finally:
            future.release()

    def workers(self) -> int:
        return len(self._client.nthreads())

    def _check(self) -> None:
        if self._client.status != "running":
            raise ConnectionError("the scheduler is gone; the same sweep goes on from here")

    def close(self) -> None:
        with self._own:
            if self._client.status == "running":
                self._client.cancel(list(self._running.values()))
                self._client.run(_forget, on_error="ignore")


class _Workplace:
    """What one sweep's trials share on a worker: their files, and the data read from them."""

    def __init__(self, folder: str) -> None:
        self.worker = _native.Worker()
        self.folder = TemporaryDirectory(prefix="gengap-", dir=folder)
        self.paths: dict[str, str] = {}

    def path(self, typed: str, place: str, content: bytes | None) -> str:
        if typed not in self.paths:
            # The original comes first: idx labels, shards and ONNX's external data lie beside it.
            is_shared = content is None or _holds(Path(place), content)
            self.paths[typed] = place if is_shared else self._copy(typed, content or b"")
        return self.paths[typed]

    def _copy(self, typed: str, content: bytes) -> str:
        file = Path(self.folder.name, uuid.uuid5(uuid.NAMESPACE_URL, typed).hex, Path(typed).name)
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            (partial := file.with_name(uuid.uuid4().hex)).write_bytes(content)
            partial.replace(file)
        return str(file)


def _holds(file: Path, content: bytes) -> bool:
    try:
        return file.stat().st_size == len(content) and file.read_bytes() == content
    except OSError:
        return False


@functools.lru_cache(maxsize=2)
def _workplace(sweep: str, folder: str) -> _Workplace:
    return _Workplace(folder)


def _forget() -> None:
    _workplace.cache_clear()


class _Task:
    """Watches a trial for Dask, which cannot stop a thread by itself."""

    def __init__(self) -> None:
        self.worker = distributed.get_worker()
        self.key = self.worker.get_current_task()

    def progress(self, task: str, done: int, total: int, detail: str) -> None:
        """A sweep's progress is counted in whole trials."""

    def note(self, message: str) -> None:
        """A trial's notes are not shown, as in a local sweep."""

    resumable = note

    def stopped(self) -> bool:
        task = self.worker.state.tasks.get(self.key)
        is_closing = self.worker.status.name in ("closing", "closed")
        return is_closing or task is None or task.state == "cancelled"


def _run(
    sweep: str, trial: str, places: dict[str, str], files: dict[str, bytes | None]
) -> dict[str, bytes]:
    task = _Task()
    place = _workplace(sweep, task.worker.local_directory)
    moved = {typed: place.path(typed, places[typed], content) for typed, content in files.items()}
    with TemporaryDirectory(dir=place.folder.name) as scratch:
        try:
            return place.worker.run(trial, moved, scratch, task)
        except KeyboardInterrupt:
            raise distributed.Reschedule from None
