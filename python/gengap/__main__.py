"""The `gengap` command."""

import json
import signal
import sys
import warnings
from typing import Any

from . import _native
from ._errors import GengapWarning, needed
from ._pretrained import examine_pretrained, is_pretrained


def worker() -> list[str]:
    """How a cluster's node starts this gengap. `-P` keeps the working folder from hiding it."""
    return [sys.executable, "-P", "-m", "gengap"]


def main() -> int:
    # The command handles Ctrl-C itself, and Python's handler would only hold it back.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    arguments = ["gengap", *sys.argv[1:]]
    given = _native.given_to_measure(arguments)
    options: dict[str, Any] = {name: it[0] if len(it) == 1 else it or True for name, it in given}
    if is_pretrained(model := options.pop("model", None), options):
        return _measure_pretrained(model, options)
    return _native.command(arguments, worker())


def _measure_pretrained(model: str, options: dict[str, Any]) -> int:
    """What the command does for any other model, with transformers to run this one."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    as_json = options.pop("json", False)
    try:
        if "threads" in options:
            options["threads"] = int(options["threads"])
            needed("torch", "transformers").set_num_threads(options["threads"])
        with warnings.catch_warnings(action="ignore", category=GengapWarning):
            record = examine_pretrained(model, options)
    except KeyboardInterrupt:
        return 130
    except (ValueError, TypeError, OSError, ImportError) as error:
        print(f"error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 2
    for warning in [] if options.get("quiet") else record.get("warnings", []):
        print(f"warning: {warning}", file=sys.stderr)
    text = json.dumps(record, indent=2, ensure_ascii=False)
    print(text if as_json else _native.table(text).rstrip())
    return 0


if __name__ == "__main__":
    sys.exit(main())
