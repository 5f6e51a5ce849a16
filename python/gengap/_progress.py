"""Notes and a progress bar on standard error, in a terminal or a notebook."""

import shutil
import sys
import time
from typing import Self

WIDTH = 28
# Short calls show no bar, and a notebook is not flooded.
FIRST_AFTER, EVERY = 0.5, 0.2


class Watcher:
    """Hears the progress of one call. Leaving its context clears the bar."""

    def __init__(self, quiet: bool, is_resumable: bool = True) -> None:
        self.quiet, self.is_resumable = quiet or sys.stderr is None, is_resumable
        self.draws = not self.quiet and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self.due = time.monotonic() + FIRST_AFTER
        self.shown = 0
        self.task, self.started, self.done = "", (0.0, 0), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._show("")

    def progress(self, task: str, done: int, total: int, detail: str) -> None:
        now = time.monotonic()
        if task != self.task or done < self.done:
            self.task, self.started = task, (now, done)
        self.done = done
        if not self.draws or now < self.due:
            return
        self.due = now + EVERY
        seconds, steps = now - self.started[0], done - self.started[1]
        filled = WIDTH * min(done, total) // max(total, 1)
        left = (
            f" {seconds * (total - done) / steps:.0f}s left" if steps > 0 and done < total else ""
        )
        self._show(f"{task} {'█' * filled}{'░' * (WIDTH - filled)}{left}  {detail}")

    def note(self, message: str) -> None:
        if not self.quiet:
            self._show("")
            shown = "".join(c if c.isprintable() or c == "\n" else "\ufffd" for c in message)
            print(f"note: {shown}", file=sys.stderr)

    def resumable(self, message: str) -> None:
        # A temporary folder's checkpoint goes with it.
        if self.is_resumable:
            self.note(message)

    def stopped(self) -> bool:
        return False

    def _show(self, line: str) -> None:
        if line or self.shown:
            line = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line:{self.shown}}", end="" if line else "\r", file=sys.stderr, flush=True)
            self.shown = len(line)
