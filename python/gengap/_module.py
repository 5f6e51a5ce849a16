"""Measuring and certifying a live module.

gengap's engine runs it where it can, from an ONNX file, and the record is then the command's.
Otherwise PyTorch runs it, and gengap gets its weights, its outputs and its top hidden units.
"""

import hashlib
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from . import _weights
from ._arrays import Array, array
from ._batches import Batches, kept_random_state, length
from ._call import call, is_path
from ._errors import calling
from ._examples import Pieces, is_table, lend
from ._export import NoGraphError, Twin
from ._forward import LAYOUTS, Head, Runner, evaluating, rows, unwrapped
from ._progress import Watcher

SAMPLE = 16
BATCH = 64
MOST_CHECKED = 128


@dataclass
class Facts:
    """What the extension is told of a module, beside the file that holds it."""

    name: str
    init_name: str | None = None
    warnings: list[str] = field(default_factory=list)
    # Why the file has weights alone.
    no_graph: str | None = None
    # Where PyTorch ran it: how many values lead each example, and how many outputs follow.
    widths: tuple[int, int] | None = None
    head: Array | None = None


class NoHeadError(Exception):
    """A module ends in its last linear layer on some batches only."""


def examine(command: str, module: nn.Module, options: dict[str, Any]) -> Any:
    """The JSON of `command`, which is "measure" or "holdout"."""
    module = unwrapped(module)
    if any(nn.parameter.is_lazy(it) or it.is_meta for it in module.parameters()):
        raise ValueError("the module's weights have no values yet")
    with kept_random_state(), evaluating(module), TemporaryDirectory(prefix="gengap-") as scratch:
        return Examination(command, module, options, Path(scratch)).run()


class Examination:
    def __init__(
        self, command: str, module: nn.Module, options: dict[str, Any], scratch: Path
    ) -> None:
        self.command, self.module, self.options, self.scratch = command, module, options, scratch
        self.facts = Facts(f"{type(module).__name__} (module in memory)")
        self.engine, self.example = options.pop("engine", None), options.pop("example", None)
        self.batch_size = options.pop("batch_size", BATCH)
        if self.engine not in (None, "native", "torch"):
            raise ValueError(f'engine must be "native" or "torch", not {self.engine!r}')
        if not isinstance(self.batch_size, int) or self.batch_size < 1:
            raise ValueError(f"batch_size must be a whole number above 0, not {self.batch_size!r}")
        self.init = options.pop("init", None)
        if self.init is not None and not is_path(self.init):
            self.init, self.facts.init_name = self._start(self.init), "(weights in memory)"
        self.other = "test" if command == "measure" else "holdout"
        given = {role: options.pop(role, None) for role in ("data", self.other)}
        # Each is either read by the extension, or in batches here.
        self.sets = {
            role: it if is_path(it) or is_table(it) else Batches(it)
            for role, it in given.items()
            if it is not None
        }

    def run(self) -> Any:
        inputs, labels, divisor = self._sample()
        if inputs is None:
            self.facts.no_graph = "the graph is unknown; give data, or an example of its inputs"
            return self._by_weights({})
        runner = Runner(self.module, inputs, divisor)
        if not runner.is_finite:
            # If a weight is to blame, reading the weights names it.
            file = _weights.write(self.module, self.scratch / "weights")
            with calling(file, self.facts.name):
                call("measure", {"model": file, "only": "parameters", "quiet": True})
        fractions = labels is not None and labels.dtype.kind == "f" and (labels % 1 > 0).any()
        is_regression = (self.options.get("task") or fractions and "regression") == "regression"
        try:
            document, was_squashed = self._natively(runner, inputs, divisor, is_regression)
        except NoGraphError as why:
            if self.engine == "native":
                raise ValueError(f"gengap cannot run this module: {why}") from why
            self.facts.no_graph = f"needs the graph, and gengap does not run this module: {why}"
            if self.engine is None and self.command == "measure":
                skipped = "the measures that need its graph are skipped"
                self.facts.warnings.append(f"gengap cannot run this module, as {why}; {skipped}")
            if self.sets and runner.mixes_examples(inputs, divisor):
                cause = (
                    "the module's output for an example depends on the rest of its batch, as with "
                    "track_running_stats=False or a missing batch_first=True"
                )
                if self.other in self._in_batches(SAMPLE):
                    raise ValueError(f"{cause}, so held-out examples certify nothing") from None
                self.facts.warnings.append(cause)
            head = runner.head(inputs, divisor)
            head = None if head and head.is_squashed and is_regression else head
            try:
                supplied = self._supplied(runner, head)
            except NoHeadError:
                supplied = self._supplied(runner, head := None)
            document, was_squashed = self._by_weights(supplied), bool(head and head.is_squashed)
        if was_squashed and "rmse" in (document.get("train") or document.get("test") or {}):
            raise ValueError('the targets seem to be quantities; give task="regression"')
        return document

    def _start(self, init: Any) -> dict[str, Tensor]:
        """The initial weights, under the module's own names."""
        start = {}
        for name, tensor in _weights.state_of(init).items():
            start[_bare(name)] = tensor if isinstance(tensor, Tensor) else torch.tensor(tensor)
        own = _weights.state_of(self.module)
        parameters = dict(self.module.named_parameters())
        needed = [name for name in own if name in parameters or "running_" in name]
        if missing := [name for name in needed if _bare(name) not in start]:
            raise ValueError(f"init lacks {missing[0]!r}; give a copy of the whole state dict")
        start = {name: start[_bare(name)] for name in own if _bare(name) in start}
        for name, tensor in start.items():
            if tensor.shape != own[name].shape:
                shapes = f"{list(tensor.shape)}, but the module's has {list(own[name].shape)}"
                raise ValueError(f"init: tensor {name!r} has shape {shapes}")
        if all(start[name].data_ptr() == own[name].data_ptr() for name in needed):
            self.facts.warnings.append(
                "init shares the module's memory, so it changed with every step and each distance "
                "is 0; keep copy.deepcopy(model.state_dict()) before training"
            )
        return start

    def _divisor(self, batches: Batches) -> float:
        return 1 if self.options.get("normalize") == "none" else batches.divisor

    def _sample(self) -> tuple[Any, Array | None, float]:
        """A first batch of inputs, its labels, and what bytes are divided by."""
        if self.sets:
            batches = next(iter(self._in_batches(SAMPLE).values()))
        elif self.example is not None:
            batches = Batches((self.example, None))
        else:
            weighted = [it for it in self.module.modules() if list(it.parameters(recurse=False))]
            kinds = nn.Linear | nn.BatchNorm1d
            if weighted and isinstance(weighted[0], nn.Linear):
                guess = torch.randn(SAMPLE, weighted[0].in_features)
                with suppress(ValueError, TypeError):
                    if all(isinstance(it, kinds) for it in weighted):
                        Runner(self.module, guess, 1)
                        return guess, None, 1
            return None, None, 1
        with closing(batches.each(SAMPLE)) as each:
            for inputs, labels in each:
                return inputs, None if labels is None else array(labels), self._divisor(batches)
        raise ValueError(f"{batches.name}: there are no examples")

    def _in_batches(self, most: int | None = None) -> dict[str, Batches]:
        """Every set as batches, with a stored source's own test split."""
        found = {role: it for role, it in self.sets.items() if isinstance(it, Batches)}
        if stored := {role: it for role, it in self.sets.items() if role not in found}:
            options = {name: self.options.get(name) for name in ("label", "ignore", "missing")}
            options |= dict(zip(("data", "test"), stored.values(), strict=False)) | {"quiet": True}
            lent = lend(options, "data", "test")
            document, arrays = call("read", options, {**lent, **({"most": most} if most else {})})
            splits = list(zip(document["splits"], arrays[::2], arrays[1::2], strict=True))
            if "data" in stored:
                found["data"] = _split(str(options["data"]), *splits[0])
            has_own_test = self.other == "test" and len(splits) > 1 and "test" not in found
            if self.other in stored or has_own_test:
                name = options.get("test") or options["data"]
                found[self.other] = _split(str(name), *splits[-1])
        return dict(sorted(found.items()))

    def _natively(
        self, runner: Runner, inputs: Any, divisor: float, is_regression: bool
    ) -> tuple[Any, bool]:
        if self.engine == "torch":
            raise NoGraphError('engine="torch" was given')
        positional, named = runner.arguments(inputs, divisor)
        if named or len(positional) != 1 or not positional[0].is_floating_point():
            raise NoGraphError("its input is not one tensor of floats")
        twin, model = (
            Twin(self.module, positional[0][:MOST_CHECKED]),
            self.scratch / "model/model.onnx",
        )
        is_squashed = twin.export(model)
        if is_squashed and is_regression:
            raise NoGraphError("its predictions come out of a final softmax or sigmoid")
        init = self.init
        if isinstance(init, Mapping):
            twin.export(init := self.scratch / "init/init.onnx", self.init)
        del twin

        def flat(x: Array) -> Array:
            return np.reshape(LAYOUTS[runner.layout](x), (len(x), -1))

        sets = {
            r: Pieces(it, flat) if isinstance(it, Batches) else it for r, it in self.sets.items()
        }
        return self._call(model, init, sets), is_squashed

    def _supplied(self, runner: Runner, head: Head | None) -> dict[str, Pieces]:
        """Each set with the module's top hidden units and outputs in place of its inputs."""
        has_use = self.sets and self.command == "measure"
        self.facts.head = rows(head.layer.weight).numpy() if head and has_use else None
        seen: dict[bytes, Array] = {}
        selects = ("classes", "test_fraction", "missing")
        limit = None if any(map(self.options.get, selects)) else self.options.get("limit")
        supplied = {}
        for role, batches in self._in_batches().items():
            found, count, divisor = [], 0, self._divisor(batches)
            with Watcher(self.options.get("quiet", False)) as watcher:
                for inputs, labels in batches.each(self.batch_size):
                    values = self._run(runner, head, inputs, divisor, seen)
                    found.append((values, None if labels is None else array(labels).copy()))
                    count += length(values)
                    watcher.progress(
                        f"running on {role}", count, batches.count, f"{count} examples"
                    )
                    if role == "data" and self.other == "test" and limit and count >= limit:
                        break
            supplied[role] = Pieces(Batches(iter(found), batches.name))
        return supplied

    def _run(
        self,
        runner: Runner,
        head: Head | None,
        inputs: Any,
        divisor: float,
        seen: dict[bytes, Array],
    ) -> Array:
        """A batch's top hidden units, or else a hash of its inputs, and then its outputs."""
        outputs, last = runner.watched([head.layer] if head else [], inputs, divisor)
        keys = _keys(runner.taken(inputs), outputs)
        leading = np.frombuffer(b"".join(keys), np.uint16).reshape(len(keys), -1)[:, :4]
        if head:
            if last is None or not (head.is_squashed or torch.equal(rows(last[2]), outputs)):
                raise NoHeadError
            outputs = rows(last[2])
            leading = leading if self.facts.head is None else rows(last[1]).numpy()
        self.facts.widths = leading.shape[1], outputs.shape[1]
        values = np.hstack([leading, outputs.numpy()], dtype=np.float32)
        # Copies of an input must get the very same values, which is how a certificate finds them.
        for key, row in zip(keys, values, strict=True):
            row[:] = seen.setdefault(key, row)
        return values

    def _by_weights(self, sets: dict[str, Pieces]) -> Any:
        init = self.init
        if isinstance(init, Mapping):
            init = _weights.write(init, self.scratch / "start")
        return self._call(_weights.write(self.module, self.scratch / "weights"), init, sets)

    def _call(self, model: Path, init: Any, sets: Mapping[str, Any]) -> Any:
        options = self.options | {"model": model, **sets} | ({"init": init} if init else {})
        lent = lend(options, *sets)
        init_name = self.facts.init_name or str(init)
        with calling(model, self.facts.name), calling(Path(init or model), init_name):
            return call(self.command, options, {**lent, "module": self.facts})[0]


def _bare(name: str) -> str:
    return ".".join(part for part in name.split(".") if part != "_orig_mod").removeprefix("module.")


def _split(name: str, layout: Mapping[str, Any], inputs: bytearray, targets: bytearray) -> Batches:
    x = np.frombuffer(inputs, np.uint8 if layout["divisor"] else np.float32)
    x = x.reshape(-1, *layout["shape"])
    y = np.array(layout["words"]) if layout["words"] else np.frombuffer(targets).reshape(len(x), -1)
    return Batches((x, y), name, layout["divisor"] or 1)


def _keys(inputs: Any, outputs: Tensor) -> list[bytes]:
    """A hash of each example's inputs. The outputs stand in for inputs that are packed in some
    other way than a row for each example, such as a graph's edges."""
    parts = inputs.values() if isinstance(inputs, Mapping) else inputs
    parts = [array(it) for it in (parts if isinstance(inputs, Mapping | tuple) else [inputs])]
    arrays = [part for part in parts if part.shape[:1] == (len(outputs),)]
    if any(part.shape[:1] not in [(), (1,), (len(outputs),)] for part in parts):
        arrays.append(outputs.numpy())
    rows = (b"".join(part[index].tobytes() for part in arrays) for index in range(len(outputs)))
    return [hashlib.sha256(row).digest() for row in rows]
