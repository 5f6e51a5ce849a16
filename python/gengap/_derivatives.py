"""Gradients and curvature products of a module's weighted loss, in the chosen parameters.

Arrays arrive as bytes of 32-bit floats, and an empty vector means the module's own weights. A
request is four arrays: the examples' keys, the loss's number, their targets and their weights.
Loss 0 is the module's own, and the others are those of `plain_loss`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import grad
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from ._arrays import Array, listed
from ._by_hand import has_own_backward, right_orders
from ._objective import plain_loss, wide
from ._seen import Held, Piece, Seen, in_order

# On a CPU, the bytes that one forward pass saves for its backward pass, and those of all the graphs
# that are kept from one product to the next. A GPU has these shares of its memory.
PIECE, KEPT = 1 << 24, 1 << 30
PIECE_SHARE, KEPT_SHARE = 32, 4
# What reading a tensor's `data` calls.
DATA = vars(torch._C.TensorBase)["data"].__get__

Vector = Sequence[Tensor]
Request = Sequence[bytearray]
Product = Callable[[Vector], Vector]


def chosen(module: nn.Module, patterns: Any) -> dict[str, nn.Parameter]:
    """The parameters that "all", "trainable" or globs name."""
    own = {name: it for name, it in module.named_parameters() if it.is_floating_point()}
    found = set()
    for pattern in listed(patterns) or ["all"]:
        matched = {
            id(it)
            for name, it in module.named_parameters(remove_duplicate=False)
            if pattern == "all"
            or (pattern == "trainable" and it.requires_grad)
            or any(fnmatchcase(name, f"{pattern.strip()}{end}") for end in ("", ".*"))
        }
        if not matched and pattern != "all":
            raise ValueError(f"parameters: none is {pattern!r}; their names are like {[*own][-3:]}")
        found |= matched
    return {name: it for name, it in own.items() if id(it) in found}


def tensor_of(values: bytearray) -> Tensor:
    return torch.frombuffer(values, dtype=torch.float32) if values else torch.empty(0)


class PlainWeightNorm(TorchFunctionMode):
    """Weight normalization from its formula, since the fused one's second derivative is inexact."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch._weight_norm:
            return func(*args, **(kwargs or {}))
        direction, length, axis = args
        return direction * (length / torch.norm_except_dim(direction, 2, axis))


class Attached(TorchFunctionMode):
    """Lets gradients through `detach`, `data` and `no_grad`, and notes whether there were any."""

    is_used = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_live = any(isinstance(it, Tensor) and it.requires_grad for it in args)
        if is_live and (getattr(func, "__name__", "") == "detach" or func == DATA):
            self.is_used = True
            return args[0]
        if is_live and not torch.is_grad_enabled():
            self.is_used = True
            with torch.enable_grad():
                return func(*args, **(kwargs or {}))
        return func(*args, **(kwargs or {}))


class Derivatives:
    def __init__(self, seen: Seen, parameters: dict[str, nn.Parameter]) -> None:
        self._seen, self._runner, self._own = seen, seen.runner, parameters
        self._size = sum(it.numel() for it in parameters.values())
        self._piece, self._room = PIECE, KEPT
        if self._runner.feed.device.type == "cuda":
            memory = torch.cuda.mem_get_info(self._runner.feed.device)[0]
            self._piece, self._room = memory // PIECE_SHARE, memory // KEPT_SHARE
        # The bytes that the forward pass of one example saves, by its form.
        self._saved: dict[object, int] = {}
        self._is_reached = False
        self._orders = 2
        module = self._runner.module
        self._is_recurrent = any(isinstance(it, nn.RNNBase) for it in module.modules())
        names = (name for name, _ in module.named_parameters())
        self._has_weight_norm = any(name.endswith(("_g", ".original1")) for name in names)
        # The latest request for products: its pieces, and the graphs of those that fit.
        self._asked: object = None
        self._pieces: list[Piece] = []
        self._kept: dict[int, Product] = {}

    def tensors(self, vector: bytearray) -> list[Tensor]:
        """A vector as tensors like the parameters. It crosses to their device in one copy."""
        own = self._own.values()
        if not vector:
            return [it.detach() for it in own]
        parts = torch.split(
            tensor_of(vector).to(self._runner.feed.device), [it.numel() for it in own]
        )
        return [part.view(it.shape).to(it) for part, it in zip(parts, own, strict=True)]

    @contextmanager
    def using(self, tensors: Vector) -> Iterator[None]:
        if isinstance(self._runner.module, torch.jit.ScriptModule):
            raise NotImplementedError("needs a module that is not scripted")
        if any(it.is_complex() for it in self._runner.module.parameters()):
            raise NotImplementedError("needs parameters that are real numbers")
        rest = {name: it.detach() for name, it in self._runner.module.named_parameters()}
        self._runner.weights = rest | dict(zip(self._own, tensors, strict=True))
        try:
            yield
        finally:
            self._runner.weights = None

    @contextmanager
    def _differentiating(self, piece: Piece) -> Iterator[None]:
        try:
            with ExitStack() as stack:
                stack.enter_context(torch.enable_grad())
                # Fused attention and cuDNN's recurrent layers have no second derivative.
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
                if self._is_recurrent:
                    stack.enter_context(torch.backends.cudnn.flags(enabled=False))
                if self._has_weight_norm:
                    stack.enter_context(PlainWeightNorm())
                yield
        except (torch.OutOfMemoryError, NotImplementedError):
            raise
        except RuntimeError as error:
            # A module that fails without gradients too is at fault itself.
            piece.run(self._runner.prediction)
            cause = str(error).strip().partition("\n")[0][:200]
            raise NotImplementedError(
                f"PyTorch cannot differentiate the module: {cause}"
            ) from error

    def _outputs(self, piece: Piece, weights: Vector) -> Tensor:
        with self.using(weights):
            return wide(piece.run(self._runner.prediction))

    def _check_order(self, order: int) -> None:
        if self._orders < order:
            raise NotImplementedError(
                "the module has an autograd.Function whose backward does not give its "
                + ("gradient" if order == 1 else "second derivative")
            )

    def _forward(self, piece: Piece, weights: Vector) -> tuple[Vector, Tensor]:
        leaves = [it.detach().requires_grad_() for it in weights]
        outputs = self._outputs(piece, leaves)
        if not self._is_reached:
            self._check_reach(piece, leaves, outputs)
        return leaves, outputs

    def _check_reach(self, piece: Piece, leaves: Vector, outputs: Tensor) -> None:
        """Refuses a module that hides from autograd a parameter that matters, as no_grad does."""
        found = grad(outputs.sum(), leaves, retain_graph=True, allow_unused=True)
        hidden = [name for name, it in zip(self._own, found, strict=True) if it is None]
        if hidden:
            moved = [it + (name in hidden) for name, it in zip(self._own, leaves, strict=True)]
            if not torch.allclose(self._outputs(piece, moved), outputs, atol=1e-6):
                raise NotImplementedError(f"the module's forward hides {hidden[0]!r} from autograd")
        self._check_paths(piece, leaves, outputs)
        if has_own_backward(outputs):
            self._orders = right_orders(lambda point: self._outputs(piece, point), leaves)
            self._check_order(1)
        self._is_reached = True

    def _check_paths(self, piece: Piece, leaves: Vector, outputs: Tensor) -> None:
        """As `_check_reach`, where only some of a parameter's paths are cut."""
        is_cut = False
        # A detached tensor may go to NumPy, which one with a gradient cannot.
        with self.using(leaves), Attached() as mode, suppress(RuntimeError):
            whole = wide(piece.run(self._runner.prediction))
            if mode.is_used:
                # A shift of all logits, as by their detached maximum, changes no loss.
                seeds = outputs.detach() - outputs.detach().mean(-1, True) * (outputs.shape[-1] > 1)
                both = (
                    grad(it, leaves, seeds, retain_graph=True, materialize_grads=True)
                    for it in (outputs, whole)
                )
                pairs = list(zip(*both, strict=True))
                missed = sum(float((a - b).float().square().sum()) for a, b in pairs)
                is_cut = missed > 1e-3 * sum(float(b.float().square().sum()) for _, b in pairs)
        if is_cut:
            raise NotImplementedError(
                "the module's forward hides a path from autograd, by detach or no_grad"
            )

    def _bytes(self, held: Held) -> int:
        """What the forward pass of one example of this form saves, besides the weights."""
        if held.form not in self._saved:
            weights = {it.untyped_storage().data_ptr() for it in self._runner.module.parameters()}
            sizes, piece = [1], Piece([0], [(held, 0)])

            def count(tensor: Tensor) -> Tensor:
                is_dense = tensor.layout == torch.strided
                if is_dense and tensor.untyped_storage().data_ptr() not in weights:
                    sizes.append(tensor.numel() * tensor.element_size())
                return tensor.detach()

            hooks = torch.autograd.graph.saved_tensors_hooks(count, lambda it: it)
            with self._differentiating(piece), hooks:
                outputs = self._forward(piece, self.tensors(bytearray()))[1]
            self._saved[held.form] = sum(sizes) + 8 * outputs.numel()
        return self._saved[held.form]

    def _cut(self, keys: bytearray) -> list[Piece]:
        # Each piece costs a pass over all the weights, so those of a large model are larger.
        room = max(self._piece, 8 * self._size)
        return self._seen.pieces(keys, lambda held: max(1, room // self._bytes(held)))

    def _losses(self, request: Request, piece: Piece, outputs: Tensor) -> Tensor:
        number, targets, weights = map(tensor_of, request[1:])
        if number == 0 and self._seen.objective:
            found = self._seen.objective.losses(outputs, piece.labels().to(outputs.device))
        else:
            found = plain_loss(int(number), outputs, targets.view(len(weights), -1)[piece.places])
        return found * weights[piece.places].to(found)

    def _summed(self, pieces: list[Piece], find: Callable[[int, Piece], Vector]) -> Array:
        total = torch.zeros(self._size, device=self._runner.feed.device)
        parts = torch.split(total, [it.numel() for it in self._own.values()])
        for index, piece in enumerate(pieces):
            with self._differentiating(piece):
                found = find(index, piece)
            for part, it in zip(parts, found, strict=True):
                part.view(it.shape).add_(it.to(part.device))
        return total.cpu().numpy()

    def vjp(self, keys: bytearray, vector: bytearray, d_outputs: bytearray) -> Array:
        weights, seeds = self.tensors(vector), tensor_of(d_outputs).view(-1, self._seen.outputs)

        def find(_: int, piece: Piece) -> Vector:
            leaves, outputs = self._forward(piece, weights)
            return _back([outputs], leaves, [seeds[piece.places].to(outputs).view_as(outputs)])

        return self._summed(self._cut(keys), find)

    def gradient(self, *arrays: bytearray) -> tuple[float, Array]:
        request, weights, losses = arrays[:4], self.tensors(arrays[4]), []

        def find(_: int, piece: Piece) -> Vector:
            leaves, outputs = self._forward(piece, weights)
            loss = self._losses(request, piece, outputs).sum()
            losses.append(loss.item())
            return _back([loss], leaves, [torch.ones_like(loss)])

        found = self._summed(self._cut(request[0]), find)
        return sum(losses), found

    def hessian(self, *arrays: bytearray) -> Array:
        return self._product(self._hessian, arrays[:4], arrays[4])

    def gauss_newton(self, *arrays: bytearray) -> Array:
        return self._product(self._gauss_newton, arrays[:4], arrays[4])

    def _product(
        self, build: Callable[[Request, Piece], Product], request: Request, direction: bytearray
    ) -> Array:
        if self._asked != (build, request):
            self._asked, self._kept = None, {}
            self._asked, self._pieces = (build, request), self._cut(request[0])
        vector, room = self.tensors(direction), self._room

        def find(index: int, piece: Piece) -> Vector:
            nonlocal room
            product = self._kept.get(index) or build(request, piece)
            room -= 2 * len(piece.places) * self._bytes(piece.members[0][0]) + 4 * self._size
            if room >= 0 and piece.members[0][0].form:
                self._kept[index] = product
            return product(vector)

        return self._summed(self._pieces, find)

    def _hessian(self, request: Request, piece: Piece) -> Product:
        leaves, outputs = self._forward(piece, self.tensors(bytearray()))
        self._check_order(2)
        loss = self._losses(request, piece, outputs).sum()
        slopes = _back([loss], leaves, [torch.ones_like(loss)], create_graph=True)
        return lambda vector: _back(slopes, leaves, vector)

    def _linearized(
        self, request: Request, piece: Piece
    ) -> tuple[Product, Callable[[Vector], tuple[Tensor, Tensor, Tensor]]]:
        """Jᵀ; and what gives Jv, with the loss's gradient and Hessian times Jv in the outputs."""
        leaves, outputs = self._forward(piece, self.tensors(bytearray()))
        self._check_order(2)
        seed, copy = torch.zeros_like(outputs).requires_grad_(), outputs.detach().requires_grad_()
        pulled = _back([outputs], leaves, [seed], create_graph=True)
        slope = grad(self._losses(request, piece, copy).sum(), copy, create_graph=True)[0]

        def push(vector: Vector) -> tuple[Tensor, Tensor, Tensor]:
            moved = _back(pulled, [seed], vector)[0]
            return moved, slope.detach(), _back([slope], [copy], [moved])[0]

        return lambda seeds: _back([outputs], leaves, seeds), push

    def _gauss_newton(self, request: Request, piece: Piece) -> Product:
        pull, push = self._linearized(request, piece)
        return lambda vector: pull(push(vector)[2:])

    def along(self, *arrays: bytearray) -> Array:
        """Each example's slope and Gauss–Newton curvature along a direction."""
        pieces, vector, found = self._cut(arrays[0]), self.tensors(arrays[4]), []
        for piece in pieces:
            with self._differentiating(piece):
                moved, *others = self._linearized(arrays[:4], piece)[1](vector)
            pairs = [(moved * it).reshape(len(moved), -1).sum(1) for it in others]
            found.append(torch.stack(pairs, 1).float().cpu())
        return in_order(pieces, found).numpy().ravel()


def _back(outputs: Vector, inputs: Vector, seeds: Vector, create_graph: bool = False) -> Vector:
    """The gradient of Σ ⟨seed, output⟩, which is zero where nothing depends on an input."""
    pairs = [(it, seed) for it, seed in zip(outputs, seeds, strict=True) if it.requires_grad]
    if not pairs:
        return [torch.zeros_like(it) for it in inputs]
    live, seeds = zip(*pairs, strict=True)
    found = grad(live, inputs, seeds, True, create_graph, allow_unused=True)
    return [
        torch.zeros_like(own) if it is None else it.to_dense()
        for it, own in zip(found, inputs, strict=True)
    ]
