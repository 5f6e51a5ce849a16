"""Other libraries' arrays as NumPy's. No library is imported here that the user has not."""

import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def is_a(value: object, module: str, name: str) -> bool:
    """Whether `value` is of a class that may never have been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_tensor(value: object) -> bool:
    return is_a(value, "torch", "Tensor")


def is_frame(value: object) -> bool:
    return is_a(value, "pandas", "DataFrame") or is_a(value, "polars", "DataFrame")


def is_sparse(value: object) -> bool:
    return is_a(value, "scipy.sparse", "sparray") or is_a(value, "scipy.sparse", "spmatrix")


def check_is_no_other_table(value: object) -> None:
    """Refuses a table of another library, whose columns would lose their names."""
    if hasattr(type(value), "columns") and not is_frame(value):
        raise TypeError(f"this is a {type(value).__name__}; give it as a pandas or Polars frame")


def array(value: Any) -> Array:
    """A NumPy array, which is a view where it can be. Masked values become NaN."""
    check_is_no_other_table(value)
    if is_tensor(value):
        value = value.detach().to_dense().cpu()
        is_narrow = value.is_floating_point() and value.element_size() < 4
        value = (value.float() if is_narrow else value).numpy(force=True)
    elif is_sparse(value):
        value = value.toarray()
    elif is_a(value, "numpy.ma", "MaskedArray") and value.mask.any():
        value = value.astype(float).filled(np.nan)
    return np.asarray(value)


def floats(values: Array, what: str, dtype: type = np.float32) -> Array:
    """Contiguous floats in the machine's byte order. Too large a value becomes infinite."""
    if values.dtype.kind not in "biufO":
        raise TypeError(f"{what} must be real numbers, and these are {values.dtype}")
    if values.dtype.kind == "O" and any(isinstance(it, str) and it.isalpha() for it in values.flat):
        raise ValueError(f"{what} in an array must be numbers; give texts in a data frame")
    with np.errstate(over="ignore"):
        return np.require(values, np.dtype(dtype), ["C", "A"]).view(dtype)


def check_one_axis(shape: tuple[int, ...]) -> None:
    """Refuses a classifier's outputs of this shape, if they have more axes than the classes'."""
    if sum(size > 1 for size in shape[1:]) > 1:
        raise ValueError(
            f"an example has one class, and outputs of shape {tuple(shape[1:])}; have the model "
            "give one score for each class, as from its last step or from the mean of its members"
        )


def aligned(labels: Any, inputs: Any) -> Any:
    """`labels` in the order of the rows of `inputs`, where both have a pandas index."""
    if not all(is_a(it, "pandas.core.generic", "NDFrame") for it in (labels, inputs)):
        return labels
    own, wanted = labels.index, inputs.index
    if own.equals(wanted) or not (own.isin(wanted).all() and wanted.isin(own).all()):
        return labels
    # An index that only counts may have been reset, and then says nothing of the order.
    if not own.is_unique or any(_counts(it) for it in (own, wanted)):
        raise ValueError(
            "a series' index is in another order than the rest of the data; give y.loc[x.index] "
            "to pair rows by index, or y.to_numpy() to pair them by position"
        )
    return labels.loc[wanted]


def in_one_order(columns: Iterable[Any]) -> list[Any]:
    """`columns`, with each pandas series in the order of the first."""
    columns = list(columns)
    first = next((it for it in columns if is_a(it, "pandas", "Series")), None)
    found = [aligned(it, first) for it in columns]
    is_moved = any(new is not old for new, old in zip(found, columns, strict=True))
    if is_moved and not all(is_a(it, "pandas", "Series") for it in columns):
        raise ValueError(
            "the series are in several orders, and an array could be in any of them; give all as "
            "series, or all as arrays"
        )
    return found


def _counts(index: Any) -> bool:
    return bool(index.equals(sys.modules["pandas"].RangeIndex(len(index))))


def target_names(labels: Any) -> list[str]:
    """The names of a frame's several targets or one-hot columns."""
    return [str(it) for it in labels.columns] if is_frame(labels) and labels.shape[1] > 1 else []


def is_missing(value: object) -> bool:
    return (
        value is None or value is getattr(sys.modules.get("pandas"), "NA", None) or value != value
    )


def text(value: object) -> str:
    """A label or an id as a file would have it; empty if it is missing."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if is_missing(value) else str(value)


def listed(names: Any) -> list[Any]:
    """An option's names, whether they are in a list or have commas between them."""
    return names.split(",") if isinstance(names, str) else list(names or ())
