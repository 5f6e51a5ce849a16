"""Follows a module's matrices through one forward pass."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from . import _native
from ._outputs import PEEKS

PRODUCTS = ("linear", "conv1d", "conv2d", "conv3d")
MATRIX_PRODUCTS = ("matmul", "mm")
ALL_PRODUCTS = (*PRODUCTS, *MATRIX_PRODUCTS, "addmm", "einsum")
# What these give is no weight, though it may have as many values as one.
OTHER_LAYERS = ("attention", "bmm", "conv_transpose", "embedding")


class Slices:
    """The parts of each matrix that products take as views, as a slimmable network's do."""

    def __init__(self, matrices: Mapping[str, Tensor]) -> None:
        whole = {n: it for n, it in matrices.items() if _place(it) and it.is_contiguous()}
        self._open = {
            _place(it): (name, it)
            for name, it in whole.items()
            if it.untyped_storage().nbytes() == it.nbytes
        }
        self._masks: dict[int, Tensor] = {}

    def note(self, is_product: bool, taken: list[Tensor], result: Any) -> None:
        given = {_place(it) for it in tensors_of(result)}
        for view in taken:
            if (place := _place(view)) not in self._open or given <= {place}:
                continue
            own = self._open[place][1]
            if is_product and view.numel() < own.numel():
                if (mask := self._masks.get(place)) is None:
                    mask = self._masks[place] = torch.zeros_like(own, dtype=torch.bool)
                mask.as_strided(view.shape, view.stride(), view.storage_offset()).fill_(True)
            else:
                del self._open[place]

    def masked(self) -> dict[str, Tensor]:
        """Those that were used in no other way, with 0 for what no product took."""
        some = [(*self._open[at], it) for at, it in self._masks.items() if at in self._open]
        return {name: own.detach() * mask for name, own, mask in some if not mask.all()}


class Trace(TorchFunctionMode):
    """Follows each of `matrices` through the calls to PyTorch."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.matrices = matrices = {name: it for name, it in tensors.items() if it.ndim > 1}
        self._names = {id(it): name for name, it in tensors.items()}
        # The name of each matrix's bias, and by id each product with the name of its matrix.
        self.biases: dict[str, str] = {}
        self._products: dict[int, tuple[Tensor, str]] = {}
        # What has been made of a matrix before any product, by id. The tensor keeps its id in use.
        self._made = {id(it): (it, it) for it in matrices.values()}
        # By a matrix's id: the weights of the products that it went into.
        self._weights: dict[int, list[Tensor]] = {}
        self._used: set[int] = set()
        self._vector_uses = Counter[int]()
        # The ids of the matrices that went into those weights.
        self._parts: set[int] = set()
        self._has_branches = False
        # By the address of a tensor's memory: the ids of the matrices that went into it.
        self._sources = {_place(it): frozenset([id(it)]) for it in matrices.values()}
        # Whether a kernel may have filled a tensor unseen.
        self._has_gaps = False
        self._slices = Slices(matrices)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", "").partition(".")[0], kwargs or {}
        result = func(*args, **kwargs)
        taken = [*tensors_of((args, kwargs))]
        sources = {id(made[1]): made[1] for it in taken if (made := self._made.get(id(it)))}
        self._used |= sources.keys()
        if isinstance(result, Tensor):
            self._vector_uses.update(
                id(it) for it in taken if it.ndim < 2 and id(it) in self._names
            )
        self._has_branches |= name in PEEKS
        self._has_gaps |= "empty" in name
        self._slices.note(name.strip("_") in ALL_PRODUCTS, taken, result)
        self._flow(taken, args[0] if name == "__setitem__" else result)
        self._note_bias(name.strip("_"), taken, result)
        if name.strip("_") in ALL_PRODUCTS:
            for factor, weight in self._applied(name, args, kwargs):
                own = self._made[id(factor)][1]
                is_made = _place(factor) != _place(own)
                # The extension turns GPT-2's layers itself, and their files alike.
                is_left = name.startswith("addmm") and not is_made
                self._weights.setdefault(id(own), []).append(own if is_left else weight)
                if is_made:
                    self._parts |= self._sources.get(_place(factor), frozenset())
        elif isinstance(result, Tensor) and not any(it in name for it in OTHER_LAYERS):
            # The extension puts a weight norm's parts together itself.
            alike = [it for it in sources.values() if it.numel() == result.numel()]
            if alike and (len(sources) == 1 or name != "_weight_norm"):
                own = max(alike, key=lambda it: self._names[id(it)].endswith("weight"))
                self._made.setdefault(id(result), (result, own))
        return result

    def _applied(self, name: str, args: Any, kwargs: Any) -> list[tuple[Tensor, Tensor]]:
        """The matrix by which a product multiplies something that is no weight, if there is one: as
        it was given, and with its outputs first."""
        if name in PRODUCTS:
            weight = args[1] if len(args) > 1 else kwargs["weight"]
            return [(weight, weight)] if id(weight) in self._made else []
        equation = str(args[0]).replace(" ", "") if name == "einsum" else "ab,bc->ac"
        terms, _, kept = equation.partition("->")
        factors = args[1:] if name.startswith("addmm") else args
        pairs = zip(terms.split(","), tensors_of(factors), strict=False)
        match [it for it in pairs if id(it[1]) in self._made]:
            case [(axes, matrix)] if matrix.ndim == len(axes) == 2:
                first, second = (it in kept for it in axes)
                return [(matrix, matrix if first else matrix.T)] if first != second else []
        return []

    def _note_bias(self, name: str, taken: list[Tensor], result: Any) -> None:
        if name in ALL_PRODUCTS:
            made = (self._made.get(id(it)) for it in taken)
            matrices = [self._names[id(it[1])] for it in made if it]
            self._products |= {id(result): (result, it) for it in matrices}
        elif name in ("add", "radd", "iadd"):
            matrices = [self._products[id(it)][1] for it in taken if id(it) in self._products]
        else:
            return
        vectors = [self._names[id(it)] for it in taken if it.ndim == 1 and id(it) in self._names]
        if len(matrices) == len(vectors) == 1:
            self.biases.setdefault(matrices[0], vectors[0])

    def stray_biases(self) -> dict[str, str]:
        """The biases whose names do not show their layers, each with a name that does."""
        usual = {own: _bias_of(matrix) for matrix, own in self.biases.items()}
        taken = {*self._names.values()}
        return {
            own: it for own, it in usual.items() if it and it not in taken and "_orig" not in own
        }

    def _flow(self, taken: list[Tensor], given: Any) -> None:
        found = frozenset[int]().union(*(self._sources.get(_place(it), ()) for it in taken))
        for place in map(_place, tensors_of(given)):
            self._sources[place] = found if place else found | self._sources.get(0, found)

    def keep_to(self, prediction: Tensor) -> None:
        """Counts as unused what did not go into `prediction`, as another head does not."""
        if not self._has_gaps and (own := self._sources.get(_place(prediction))):
            shared = {_place(it) for it in self.matrices.values() if id(it) in own}
            self._used &= {id(it) for it in self.matrices.values() if _place(it) in shared}

    def changed(self) -> dict[str, Tensor]:
        """The matrices that were applied in one other form: masked, standardized, quantized or
        transposed. Each has its outputs first."""
        found = self._slices.masked()
        for name, matrix in self.matrices.items():
            first, *others = self._weights.get(id(matrix), [matrix])
            is_alike = first.shape in (matrix.shape, matrix.shape[::-1])
            is_other = is_alike and not torch.equal(first.to(matrix), matrix)
            # A lower precision is no other form.
            is_cast = first.dtype != matrix.dtype
            if is_other and not is_cast and all(torch.equal(first, it) for it in others):
                found[name] = first.detach().contiguous()
        return found

    def shows_more(self) -> bool:
        """Whether the pass has other layers than the module's state shows."""
        found = self.changed(), self.absorbed(), self.unused(), self.stray_biases(), self.misnamed()
        return any(found)

    def reuses_a_vector(self) -> bool:
        return any(count > 1 for count in self._vector_uses.values())

    def misnamed(self) -> list[str]:
        """The matrices that were applied, though they are named like a moving average or a loss."""
        used = (name for name, it in self.matrices.items() if id(it) in self._used)
        return [it for it in used if _native.may_be_left_out(it)]

    def absorbed(self) -> list[str]:
        """The matrices that only went into another's weight, as a gate or LoRA's do."""
        others = self._parts - self._weights.keys()
        return [name for name, it in self.matrices.items() if id(it) in others]

    def unused(self) -> list[str]:
        """The matrices that no input can reach."""
        idle = [name for name, it in self.matrices.items() if id(it) not in self._used]
        return [] if self._has_branches or not self._used else idle


def _bias_of(matrix: str) -> str:
    """Empty for the raw material of a weight."""
    if "weight" in matrix.rpartition(".")[2] or "parametrizations" in matrix:
        return matrix.removesuffix("weight") + "bias" if matrix.endswith("weight") else ""
    return f"{matrix}.bias"


def _place(tensor: Tensor) -> int:
    """Views share it. So do all tensors that have no plain memory."""
    is_plain = tensor.layout == torch.strided and type(tensor) in (Tensor, nn.Parameter)
    with suppress(RuntimeError, NotImplementedError):
        return tensor.untyped_storage().data_ptr() if is_plain else 0
    return 0


def tensors_of(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for it in value.values() if isinstance(value, dict) else value:
            yield from tensors_of(it)


def traced(tensors: Mapping[str, Tensor], run: Callable[[], Tensor]) -> Trace:
    """`run` gives a prediction."""
    trace = Trace(tensors)
    with torch.no_grad(), trace:
        prediction = run()
    trace.keep_to(prediction)
    return trace
