"""Output folders, which are temporary where the user names none."""

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _native
from ._call import call
from ._options import PathLike
from ._record import Record


class Folder:
    """`path`, or else a folder that lasts as long as this object, and is pickled with its files."""

    def __init__(self, path: PathLike | None, files: Mapping[Path, bytes] | None = None) -> None:
        self.is_temporary = path is None
        self._path = self._made() if path is None else Path(path).absolute()
        self._held = files or {}

    @property
    def path(self) -> Path:
        if not all((self._path / name).exists() for name in self._held):
            path = self._made()
            for name, content in self._held.items():
                (path / name).parent.mkdir(parents=True, exist_ok=True)
                (path / name).write_bytes(content)
            self._path = path
        return self._path

    def hold(self) -> None:
        """Keeps the files in memory too, so that they outlast a clean-up of temporary folders."""
        self._held = self._files()

    def _made(self) -> Path:
        path = Path(tempfile.mkdtemp(prefix="gengap-")).absolute()
        weakref.finalize(self, _remove, path, os.getpid())
        return path

    def _files(self) -> dict[Path, bytes]:
        path = self.path
        return {it.relative_to(path): it.read_bytes() for it in path.rglob("*") if it.is_file()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Folder, (None, self._files()) if self.is_temporary else (self.path,)


def _remove(path: Path, owner: int) -> None:
    # A forked process, such as a DataLoader's worker, does not own its parent's folders.
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)


class Kept:
    """A result with a folder. It can be given wherever a path can."""

    _folder: Folder

    @property
    def folder(self) -> Path:
        """Without `out`, this is a temporary folder that goes when this object does."""
        return self._folder.path

    def save(self, folder: PathLike) -> None:
        """Copies the files into a new or empty folder."""
        if Path(folder).is_dir() and any(Path(folder).iterdir()):
            raise FileExistsError(f"{folder}: this folder is not empty")
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)

    def __fspath__(self) -> str:
        return str(self.folder)


class Run(Record, Kept):
    """A fitted model's record, with its run folder."""

    def __init__(self, document: Mapping[str, Any], folder: Folder) -> None:
        super().__init__(document)
        self._folder = folder

    @property
    def folder(self) -> Path:
        """Without `out`, this is a temporary folder that goes when this object does."""
        if not self._folder.is_temporary:
            found = json.loads(_native.read_record(self._folder.path))
            if found.get("id") != self._document.get("id"):
                raise ValueError(f"{self._folder.path}: another run has replaced this one")
        return self._folder.path


def fit(command: str, options: dict[str, Any], lent: Mapping[str, object]) -> tuple[Any, Folder]:
    """Runs a command that writes a run folder."""
    folder = Folder(options.get("out"))
    document, _ = call(command, options | {"out": folder.path}, lent, not folder.is_temporary)
    return document, folder
