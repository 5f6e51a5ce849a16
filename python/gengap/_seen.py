"""The examples that a module has been run on, which the extension asks for by their keys."""

import ctypes
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ._arrays import Array
from ._batches import Batches
from ._dependence import check_alone, idle_inputs
from ._forward import Runner
from ._head import watched
from ._inputs import Parts, parts_of, tensors_in
from ._keys import Keys
from ._objective import Objective, wide
from ._outputs import rows
from ._spool import Spool, Spooled

# A batch with a label for each token is cut, so that it has about this many outputs at a time.
MOST_OUTPUTS = 1 << 25


class NoHeadError(Exception):
    """A module ends in its last linear layer on some batches only."""


@contextmanager
def blaming(place: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(place)
        raise


@dataclass(eq=False)
class Held:
    """One batch's inputs, and any labels that a loss of its own takes."""

    name: str
    tensors: dict[int | str, Spooled]
    others: Parts
    labels: Spooled | None
    count: int
    divisor: float

    @cached_property
    def form(self) -> object:
        """The same for batches whose rows can be stacked; None if they are packed otherwise."""
        tensors = [*self.tensors.items(), *([(None, self.labels)] if self.labels else [])]
        if self.others or any(it.shape[:1] != (self.count,) for _, it in tensors):
            return None
        return self.divisor, *((key, it.shape[1:], it.dtype) for key, it in tensors)


@dataclass
class Piece:
    """Some of the examples that were asked for, which can be run together."""

    # Among those that were asked for.
    places: list[int] = field(default_factory=list)
    members: list[tuple[Held, int]] = field(default_factory=list)

    def run(self, function: Callable[[Parts, float], Tensor]) -> Tensor:
        """A row of what `function` gives for each example."""
        first, picks = self.members[0][0], [row for _, row in self.members]
        with blaming(f"The module was running on examples of {first.name}."):
            if not first.form:
                whole = {key: it.whole() for key, it in first.tensors.items()} | first.others
                # Positional inputs go in their order.
                parts = {key: whole[key] for key in sorted(whole, key=lambda it: f"{it:>9}")}
                return function(parts, first.divisor)[picks]
            parts = {
                key: torch.stack([held.tensors[key].row(row) for held, row in self.members])
                for key in first.tensors
            }
            return function(parts, first.divisor)

    def labels(self) -> Tensor:
        return torch.stack([held.labels.row(row) for held, row in self.members if held.labels])


class Seen:
    """The first pass keeps what the cheap measures ask for. The inputs are read again, and then
    kept, once a measure needs more.

    Where examples have no one class, an example's only output is its loss, and no logit is kept.
    """

    def __init__(
        self,
        runner: Runner,
        objective: Objective | None,
        head: nn.Linear | None,
        batch_size: int,
        spool: Spool,
    ) -> None:
        self.runner, self.objective, self.head, self.batch_size = (
            runner,
            objective,
            head,
            batch_size,
        )
        self.is_opaque = objective is not None and not objective.has_classes
        self._spool, self._idle = spool, idle_inputs(runner)
        sample = runner.prediction(runner.sample, runner.divisor)
        self.outputs = 1 if self.is_opaque else sample[0].numel()
        self._per_label = sample.shape[-1] if sample.ndim > 2 else 1
        # How many times longer than the runner's sample an example is, on average.
        self.stretch, self._length = 1.0, sample[0].numel() / self._per_label
        told = self._told(runner.sample, runner.divisor)
        self.keys = Keys(told, len(sample), runner.feed.precision)
        # For each key, its batch's number and its row.
        self._known: dict[bytes, tuple[int, int]] = {}
        # For each batch: the outputs, the head's inputs, and the three sums of an own loss.
        self._values: list[Spooled] = []
        self._sets: list[tuple[Batches, float]] = []
        self._checks: list[tuple[int, int]] = []

    def add(self, batches: Batches, divisor: float) -> Iterator[tuple[Array, Any, list[Array]]]:
        """Runs a set of examples, and gives the extension each batch's keys, labels and texts."""
        self._sets.append((batches, divisor))
        for number, (inputs, labels) in enumerate(batches.each(self.batch_size), 1):
            with blaming(f"gengap was measuring the scores, on batch {number} of {batches.name}."):
                labels = self.objective.labels(inputs, labels) if self.objective else labels
                values = self._scored(inputs, labels, divisor)
            if not values[:, : self.outputs].isfinite().all():
                raise ValueError(f"{batches.name}: the module's outputs are not all finite")
            keys = self.keys.of(told := self._told(inputs, divisor), len(values))
            self._checks.append((len(keys), hash(keys.tobytes())))
            self._values.append(self._spool.put(values))
            telling = [*range(self.outputs), *([-3] if self.objective else [])]
            tolerance = self.runner.rounding * values[:, telling].abs().max()
            for row, key in enumerate(keys):
                entry = len(self._values) - 1, row
                if (known := self._known.setdefault(key.tobytes(), entry)) == entry:
                    continue
                # Another output or loss shows what the hash missed, as a graph's edges or a label.
                change = self._values[known[0]].row(known[1]) - values[row]
                if change[telling].abs().max() > tolerance:
                    key[:] = self.keys.other(key, values[row].numpy())
                    self._known.setdefault(key.tobytes(), entry)
            if self.objective:
                labels = np.zeros(len(keys)) if self.is_opaque else self.objective.classes(labels)
            yield keys, labels, self.keys.texts(told, len(keys))
        if self.objective:
            self.objective.check_noted()

    def _scored(self, inputs: Any, labels: Any, divisor: float) -> Tensor:
        if self.is_opaque:
            if self.objective and self.objective.has_tokens and labels.ndim == 2:
                length = labels.shape[1] / self._length
                self.stretch += (length - self.stretch) / (len(self._values) + 1)
            cut = self._cut(inputs, labels)
            sums = torch.cat([self._sums(self.runner.prediction(x, divisor), y) for x, y in cut])
            if self._per_label * labels.numel() > MOST_OUTPUTS // 4:
                _release_memory()
            return torch.hstack([sums[:, :1] / sums[:, 1:2].clamp(min=1), sums])
        given, last = watched(self.runner, [self.head] if self.head else [], inputs, divisor)
        outputs = rows(given)
        check_alone(self.runner, inputs, divisor, outputs)
        if self.head and last is None:
            raise NoHeadError
        if outputs.shape[1] != self.outputs:
            widths = f"{self.outputs} outputs for one example, and {outputs.shape[1]} for another"
            raise ValueError(f"the module gives {widths}")
        own = [self._sums(given, labels)] if self.objective else []
        return torch.hstack([outputs, *([rows(last[1])] if last else []), *own])

    def _cut(self, inputs: Any, labels: Tensor) -> Iterator[tuple[Any, Tensor]]:
        parts = parts_of(inputs)
        tensors = tensors_in(parts)
        size = max(1, MOST_OUTPUTS // (self._per_label * labels[0].numel()))
        if any(it.shape[:1] != labels.shape[:1] for it in tensors.values()):
            size, tensors = len(labels), {}
        for rest in (slice(at, at + size) for at in range(0, len(labels), size)):
            yield parts | {key: it[rest] for key, it in tensors.items()}, labels[rest]

    def _sums(self, prediction: Tensor, labels: Tensor) -> Tensor:
        assert self.objective
        outputs = wide(prediction)
        labels = labels.to(outputs.device)
        losses = self.objective.losses(outputs, labels)
        if not losses.isfinite().all():
            raise ValueError("the loss is not finite")
        self.objective.note(outputs, labels)
        return torch.stack(
            [it.float() for it in (losses, *self.objective.tally(outputs, labels))], 1
        ).cpu()

    def _told(self, inputs: Any, divisor: float) -> Parts:
        """The inputs that tell one example from another."""
        values = self.runner.feed.values(inputs, divisor)
        return {key: it for key, it in values.items() if key not in self._idle}

    def _find(self, keys: bytearray) -> list[tuple[int, int]]:
        size = 4 * self.keys.width
        return [self._known[bytes(keys[at : at + size])] for at in range(0, len(keys), size)]

    def values(self, keys: bytearray) -> Tensor:
        """What the first pass kept of these examples."""
        return torch.stack([self._values[number].row(row) for number, row in self._find(keys)])

    @cached_property
    def held(self) -> list[Held]:
        held, checks = [], iter(self._checks)
        for batches, divisor in self._sets:
            for number, (inputs, labels) in enumerate(batches.each(self.batch_size), 1):
                count, check = next(checks, (0, 0))
                if hash(self.keys.of(self._told(inputs, divisor), count).tobytes()) != check:
                    raise NotImplementedError(
                        "needs the same examples on every pass, and the loader gives others"
                    )
                given = parts_of(inputs).items()
                others = {key: it for key, it in given if key not in self.runner.feed.dropped}
                dense = [
                    key for key, it in tensors_in(others).items() if it.layout == torch.strided
                ]
                tensors = {key: self._spool.put(others.pop(key)) for key in dense}
                own = (
                    self._spool.put(self.objective.labels(inputs, labels))
                    if self.objective
                    else None
                )
                name = f"batch {number} of {batches.name}"
                held.append(Held(name, tensors, others, own, count, divisor))
        return held

    def pieces(self, keys: bytearray, most: Callable[[Held], int] | None = None) -> list[Piece]:
        """These examples, in as few pieces as their shapes and `most` allow."""
        groups: dict[object, list[Piece]] = defaultdict(lambda: [Piece()])
        for place, (number, row) in enumerate(self._find(keys)):
            held = self.held[number]
            group = groups[held.form or held]
            if held.form and len(group[-1].places) >= (most(held) if most else self.batch_size):
                group.append(Piece())
            group[-1].places.append(place)
            group[-1].members.append((held, row))
        return [piece for group in groups.values() for piece in group]

    def run(self, keys: bytearray, function: Callable[[Parts, float], Tensor]) -> Tensor:
        pieces = self.pieces(keys)
        return in_order(pieces, [piece.run(function) for piece in pieces])


def in_order(pieces: list[Piece], found: list[Tensor]) -> Tensor:
    """The pieces' rows, in the order in which their examples were asked for."""
    if len({it.shape[1:] for it in found}) > 1:
        raise NotImplementedError("needs inputs of one shape")
    return torch.cat(found)[torch.tensor([at for it in pieces for at in it.places]).argsort()]


def _release_memory() -> None:
    """Small things that last split glibc's heap, which then grows with every large batch."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
