"""What a data set in torchvision's manner lists: its classes, and its files or raw images."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from ._arrays import array, is_a

# Where data sets keep the paths of their files.
PATHS = (
    "samples",
    "_samples",
    "_image_files",
    "_images",
    "images",
    "paths",
    "files",
    "image_paths",
)


@dataclass
class Listing:
    dataset: Any
    # The places of the examples that are used, if not all are.
    keys: Sequence[Any] | None = None

    def classes(self) -> set[tuple[str, int]]:
        """Each with its index, where they were numbered by the folders that were found."""
        return set(_classes(self.dataset))

    def origins(self) -> dict[object, str]:
        """For each example's path or raw pixels, what transforms them."""
        return dict(self._in_order())

    def files(self) -> list[Path]:
        """The examples' paths, if they have any."""
        origins: Iterator[Any] = (it for it, _ in self._in_order())
        return [*takewhile(lambda it: isinstance(it, Path), origins)]

    def _in_order(self) -> Iterator[tuple[object, str]]:
        if hasattr(self.dataset, "__len__") and hasattr(self.dataset, "__getitem__"):
            keys = range(len(self.dataset)) if self.keys is None else self.keys
            yield from _origins(self.dataset, [it for it in keys if isinstance(it, int)], "")


def _classes(dataset: Any) -> Iterator[tuple[str, int]]:
    parts = [dataset.dataset] if hasattr(dataset, "dataset") else getattr(dataset, "datasets", ())
    yield from getattr(dataset, "class_to_idx", {}).items() if not parts else ()
    # The data sets of one ConcatDataset may have been numbered apart.
    for part in parts:
        yield from _classes(part)


def _label_names(dataset: Any) -> Iterator[tuple[str, int]]:
    """Those of a Hugging Face data set's `ClassLabel`, with their indices."""
    if is_a(dataset, "datasets", "Dataset"):
        for feature in map(dataset.features.get, ("label", "labels")):
            yield from ((name, at) for at, name in enumerate(getattr(feature, "names", ())))
    elif hasattr(dataset, "dataset"):
        yield from _label_names(dataset.dataset)


def _origins(dataset: Any, keys: list[int], outer: str) -> Iterator[tuple[object, str]]:
    own = getattr(dataset, "__dict__", {})
    transforms = f"{own.get('transform') or ''}{outer}"
    inner = own.get("dataset", own.get("subset"))

    def fits(listed: Any) -> bool:
        return hasattr(listed, "__len__") and len(listed) == len(dataset) > 0

    if inner is not None and fits(places := own.get("indices")):
        yield from _origins(inner, array(places)[keys].tolist(), transforms)
    elif fits(inner):
        yield from _origins(inner, keys, transforms)
    elif "cumulative_sizes" in own:
        ends, parts = own["cumulative_sizes"], []
        for part, end in zip(own["datasets"], ends, strict=True):
            start = end - len(part)
            parts.append(
                _origins(part, [it - start for it in keys if start <= it < end], transforms)
            )
        yield from filter(None, (next(parts[bisect(ends, it)], None) for it in keys))
    elif transforms and getattr(own.get("data"), "ndim", 0) > 2 and fits(own["data"]):
        pixels = array(own["data"])
        yield from ((hash(pixels[it].tobytes()), transforms) for it in keys)
    elif paths := next(
        (it for it in map(own.get, PATHS) if isinstance(it, list) and fits(it)), None
    ):
        for entry in (paths[it] for it in keys):
            path = entry[0] if isinstance(entry, tuple) else entry
            if isinstance(path, str | Path):
                yield Path(path).absolute(), transforms


def check_numbered_alike(classes: Iterable[tuple[str, int]]) -> None:
    known: dict[str, int] = {}
    for name, index in classes:
        if known.setdefault(name, index) != index:
            raise ValueError(
                f"the class {name!r} has the index {known[name]} in one data set and {index} in "
                "another; give both the same classes"
            )


def check_agree(sets: Mapping[str, Listing]) -> None:
    """Refuses data sets that give one class two indices, as where a folder lacks a class, and
    those whose transforms hide that they share examples with "data". The keys are their roles."""
    check_numbered_alike(pair for it in sets.values() for pair in sorted(it.classes()))
    others = [it for role, it in sets.items() if role != "data" and it.dataset is not None]
    seen = sets["data"].origins() if "data" in sets and others else {}
    for own in (it.origins() for it in others if seen):
        shared = sum(seen.get(origin, how) != how for origin, how in own.items())
        # Published sets have a few images in both splits.
        if shared > len(own) / 50:
            raise ValueError(
                f"{shared} of the other set's {len(own)} examples are training examples under "
                "another transform; split the indices once, and use them for both data sets"
            )


def check_numbered_as_outputs(name: str, listing: Listing, outputs: Mapping[Any, Any]) -> None:
    """Refuses a data set that numbers a class otherwise than a model's `id2label` does."""
    known = {str(label).casefold(): int(at) for at, label in outputs.items()}
    for label, index in sorted([*listing.classes(), *_label_names(listing.dataset)]):
        if (own := known.get(label.casefold(), index)) != index:
            raise ValueError(
                f"{name}: the class {label!r} has the index {index} here, and {own} in the model's "
                "id2label; number the data set's classes as the model does, or mend id2label"
            )


def check_no_class_lacks(name: str, listing: Listing, outputs: int) -> None:
    """Refuses a lone data set that numbered its own folders, and found a few too few."""
    if (count := len(listing.classes())) < outputs <= 2 * count and outputs > 2:
        raise ValueError(
            f"{name} numbers {count} classes and the module has {outputs} outputs, so its "
            "labels may be shifted; give it the training set's class_to_idx, or give that set too"
        )
