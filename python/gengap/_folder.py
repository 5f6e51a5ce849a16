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
        self.path = Path(tempfile.mkdtemp(prefix="gengap-") if path is None else path).absolute()
        if self.is_temporary:
            weakref.finalize(self, _remove, self.path, os.getpid())
        for name, content in (files or {}).items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_temporary:
            return Folder, (self.path,)
        files = filter(Path.is_file, self.path.rglob("*"))
        return Folder, (None, {file.relative_to(self.path): file.read_bytes() for file in files})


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
