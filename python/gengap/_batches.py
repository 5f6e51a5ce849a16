"""Examples in any form, as batches of inputs and labels."""

import copy
import random
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from . import _native
from ._arrays import aligned, array, is_a, is_sparse, is_tensor, target_names
from ._ids import file_ids, pair_ids
from ._listing import Listing
from ._loaders import TORCH_DATA, Settled, settled

LABEL_KEYS = ("shift_labels", "labels", "label", "label_ids", "targets", "target", "y")
# The batches of a stream are kept up to this many bytes, since it may give them only once.
MOST_KEPT = 1 << 28


@contextmanager
def kept_random_state(*generators: Any) -> Iterator[None]:
    """Puts back the state of Python's, NumPy's and PyTorch's generators, and of `generators`."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        for generator in filter(None, generators):
            stack.callback(generator.set_state, generator.get_state())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.cuda.is_initialized():
                stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
            if torch.backends.mps.is_available():
                stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        yield


def is_loader(value: object) -> bool:
    return any(is_a(value, TORCH_DATA, it) for it in ("DataLoader", "Dataset"))


def is_pair(data: Any) -> bool:
    """Whether `data` is (x, y), and not two batches."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        return False
    y = data[1]
    first = y[0] if isinstance(y, tuple | list) and y else None
    is_batch = isinstance(y, Mapping) or isinstance(first, Mapping) or getattr(first, "ndim", 0) > 0
    return isinstance(data, tuple) or not is_batch


def _are_examples(data: Any) -> bool:
    """Whether `data` lists single examples, each with one label, and not batches."""
    match data:
        case list([[inputs, label], _, _, *_]) if label is not None:
            return hasattr(inputs, "shape") and np.ndim(label) == 0
    return False


def length(inputs: Any) -> int:
    """How many examples there are in a batch's inputs."""
    if isinstance(inputs, Mapping):
        inputs = tuple(value for value in inputs.values() if getattr(value, "ndim", 0))
    return length(inputs[0]) if isinstance(inputs, tuple) else int(inputs.shape[0])


class Batches:
    """Examples that can be gone through any number of times.

    A batch's inputs are one array or tensor, a tuple of them, or a mapping of them by name.
    """

    def __init__(self, data: Any, name: str | None = None, divisor: float = 255) -> None:
        self.divisor = divisor
        # What is done to each whole batch, before its labels are told from its inputs.
        self.steps: list[Callable[[Any], Any]] = []
        self._pair: tuple[Any, Any] | None = None
        if _are_examples(data):
            data = tuple(np.stack([*map(array, it)]) for it in zip(*data, strict=True))
        if is_a(data, TORCH_DATA, "Dataset"):
            data = _loader_of(data)
        self.is_loader = is_loader = is_a(data, TORCH_DATA, "DataLoader")
        self._loader = data if is_loader else None
        self.name = name or f"({'DataLoader' if is_loader else 'arrays'} in memory)"
        with kept_random_state(*_generators(data)):
            found = (
                settled(data) if is_loader else data if isinstance(data, Settled) else Settled(data)
            )
        data, self.count, self.is_shuffled = found.batches, found.count, found.is_shuffled
        self._given = found
        self.listing = Listing(getattr(self._loader, "dataset", None), found.keys)
        # What the user gave, where these batches were made from it.
        self.origin: Batches | None = None
        # Each example's group, where those came with it.
        self.groups: list[str] = []
        # What was assumed or dropped in reading them.
        self.notes: list[str] = []
        self.ids = file_ids(self.listing) if found.is_repeatable else {}
        self.targets = target_names(data[1]) if is_pair(data) else []
        if is_pair(data):
            self._pair = x, y = _sliceable(data[0]), _sliceable(aligned(data[1], data[0]))
            self.count, self.ids = length(x), pair_ids(*data)
            if y is not None and length(y) != self.count:
                raise ValueError(f"there are {self.count} examples and {length(y)} labels")
        elif not isinstance(data, Iterable) or isinstance(data, Mapping) or hasattr(data, "shape"):
            raise TypeError(
                "data must be an (x, y) pair, a DataLoader, a data frame, a path or a set's name, "
                f"not a {type(data).__name__}"
            )
        self._batches: Any = data
        # Of a long stream: the pass that has begun, and how many batches a whole pass gave.
        self._begun: Iterator[Any] | None = None
        self._passed: int | None = None
        self._head: list[Any] = []
        if not (self._pair or found.is_repeatable or isinstance(data, Sequence)):
            self._begin()

    def _begin(self) -> None:
        size = 0
        with kept_random_state(*_generators(self._batches)):
            for batch in (rest := iter(self._batches)):
                # A stream may fill the same tensors again.
                self._head.append(copied(batch))
                size += _size(batch)
                if size > MOST_KEPT and not isinstance(self._batches, Iterator):
                    self._begun = chain(self._head, rest)
                    return
        self._batches = self._head

    def first(self, size: int) -> tuple[Any, Any]:
        """The first batch, which `each` will give too."""
        return _split(self.first_whole(size))

    def first_whole(self, size: int) -> Any:
        for batch in self._head or self._whole(size):
            return self._stepped(batch)
        raise ValueError(f"{self.name}: there are no examples, or an earlier pass used them up")

    def each(self, size: int) -> Generator[tuple[Any, Any], None, None]:
        """Arrays are cut into batches of `size`; a loader keeps its own."""
        with closing(self._whole(size)) as batches:
            yield from (_split(self._stepped(it)) for it in batches)

    def is_augmented(self) -> bool:
        """Whether a loader's data set gives another input each time that it is asked for one."""
        loader = self._loader
        if loader is None or not (self._given.is_repeatable and loader.batch_size):
            return False
        keys: list[Any] = next(iter(self._given.batches.batch_sampler), [])[:16]
        with kept_random_state():
            one, other = ([_leading(copied(loader.dataset[it])) for it in keys] for _ in range(2))
        return not all(map(_are_equal, one, other))

    def take_ids(self, names: Iterable[int | str], size: int) -> None:
        """Adds those of these items to `ids` that may name groups, if every pass has one order."""
        wanted = [it for it in names if isinstance(it, str) and _native.shows_dependence(it)]
        if wanted and (self._given.is_repeatable or isinstance(self._batches, Sequence)):
            first = self.first(size)[0]
            wanted = [it for it in wanted if array(first.get(it)).ndim == 1]
            items = [[array(copied(x.get(it, ()))) for it in wanted] for x, _ in self.each(size)]
            self.ids |= zip(wanted, map(np.concatenate, zip(*items, strict=True)), strict=True)

    def check_order(self) -> None:
        """Refuses examples that come in no known order, for a list with an entry for each."""
        given = (self.origin or self)._given
        source = given.batches
        is_reordered = given.is_reordered
        if not (given.is_repeatable or isinstance(source, Sequence | Iterator)):
            with kept_random_state(*_generators(source)):
                one, other = (_leading(next(iter(source))) for _ in range(2))
            is_reordered |= not _are_equal(one, other)
        if is_reordered:
            raise ValueError(
                f"{self.name}: its examples come in another order than their data set's, so they "
                "cannot be paired with groups; give the data set, or a loader that does not shuffle"
            )

    def gathered(self, size: int) -> "Batches":
        """The same batches in memory, so that every pass has one order. They have no steps yet."""
        found = Batches([], self.name)
        found._batches = [copied(it) for it in self._whole(size)]
        found.is_loader, found.origin, found.listing = self.is_loader, self, self.listing
        found.ids = self.ids
        return found

    def _stepped(self, batch: Any) -> Any:
        return reduce(lambda it, step: step(it), self.steps, batch)

    def _whole(self, size: int) -> Generator[Any, None, None]:
        if self._pair:
            for start in range(0, self.count, size):
                yield [_rows(part, slice(start, start + size)) for part in self._pair]
            return
        batches, self._begun, count = self._begun or self._batches, None, 0
        with kept_random_state(*_generators(self._batches)):
            for batch in batches:
                count += 1
                yield batch
        if self._passed not in (None, count):
            raise ValueError(
                f"{self.name}: one pass gave {self._passed} batches and the next {count}; give a "
                "list of them if they can be read only once"
            )
        self._passed = count

    def width(self) -> int:
        """The number of values in an example, where that is known beforehand."""
        return int(np.prod(getattr(self._pair and self._pair[0], "shape", ())[1:]))


def _loader_of(dataset: Any) -> Any:
    data: Any = sys.modules[TORCH_DATA]

    def examples(_: Any) -> Iterator[Any]:
        for example in dataset:
            match example:
                case [object(shape=[rows, _, *_]), object(shape=[labels, *_])] if rows == labels:
                    raise ValueError(
                        "the data set's items could be sequences or whole batches; give a "
                        "DataLoader of it, with batch_size=None for batches"
                    )
            # A stream may fill the same tensors again.
            yield copied(example)

    if isinstance(dataset, data.IterableDataset):
        copies = type("Copies", (data.IterableDataset,), {"__iter__": examples})
        return data.DataLoader(copies(), 64)
    # A batch of an array that is filled again for each example would hold its last one alone.
    return data.DataLoader(dataset, 1 if _refills(dataset) else 64)


def _refills(dataset: Any) -> bool:
    if not hasattr(dataset, "__len__") or len(dataset) < 2:
        return False
    with kept_random_state():
        before = _leading(first := dataset[0])
        dataset[len(dataset) - 1]
    return not _are_equal(before, _leading(first))


def _generators(loader: Any) -> list[Any]:
    batcher = getattr(loader, "batch_sampler", None)
    owners = [loader, batcher, *(getattr(it, "sampler", None) for it in (loader, batcher))]
    found = (getattr(owner, "generator", None) for owner in owners)
    return [it for it in found if is_a(it, "torch", "Generator")]


def copied(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {name: copied(it) for name, it in batch.items()}
    if isinstance(batch, tuple | list):
        return (list if isinstance(batch, list) else tuple)(map(copied, batch))
    return batch.detach().clone() if is_tensor(batch) else copy.copy(batch)


def _are_equal(one: Any, other: Any) -> bool:
    return np.shape(one) == np.shape(other) and bool(((one == other) | (one != one)).all())


def _leading(batch: Any) -> Any:
    """A copy of the first array in a batch or an example."""
    if isinstance(batch, Mapping | tuple | list):
        parts = map(_leading, batch.values() if isinstance(batch, Mapping) else batch)
        return next((it for it in parts if it.size), np.empty(0))
    return (
        array(batch).copy()
        if hasattr(batch, "__array_interface__") or is_tensor(batch)
        else np.empty(0)
    )


def _size(batch: Any) -> int:
    if isinstance(batch, Mapping | tuple | list):
        return sum(map(_size, batch.values() if isinstance(batch, Mapping) else batch))
    return 0 if is_sparse(batch) else int(getattr(batch, "nbytes", 0))


def _sliceable(part: Any) -> Any:
    if part is None:
        return None
    if isinstance(part, Mapping):
        return {name: _sliceable(value) for name, value in part.items()}
    if is_sparse(part):
        return part.tocsr()
    part = part.to_dense() if is_tensor(part) else array(part)
    if not part.ndim:
        raise TypeError(f"inputs and labels must be arrays with a row for each example, not {part}")
    return part


def _rows(part: Any, rows: slice) -> Any:
    if isinstance(part, dict):
        return {name: value[rows] for name, value in part.items()}
    return None if part is None else part[rows]


def _split(batch: Any) -> tuple[Any, Any]:
    if isinstance(batch, Mapping):
        key = next((key for key in LABEL_KEYS if key in batch), None)
        inputs = {name: value for name, value in batch.items() if name != key}
        return inputs, None if key is None else batch[key]
    if not isinstance(batch, tuple | list):
        return _sliceable(batch), None
    *parts, labels = batch if len(batch) > 1 else (*batch, None)
    if len(parts) > 1:
        return tuple(parts), labels
    return tuple(parts[0]) if isinstance(parts[0], list) else parts[0], labels
