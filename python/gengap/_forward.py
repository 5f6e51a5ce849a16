"""Running a user's module on batches, in the form that it takes them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from ._inputs import feeds, parts_of, tensors_in
from ._outputs import PEEKS, SQUASHES, Calls, agree, main_key, part, rows, same
from ._trace import Trace, traced

MISFITS = (RuntimeError, ValueError, IndexError, AssertionError, TypeError)
LAYERS = ("linear", "conv1d", "conv2d", "conv3d", "matmul", "__matmul__", "mm", "embedding")


class Runner:
    """Feeds a module batches in the form that it takes. Use it inside `evaluating`.

    `sample` is a first batch of inputs, whose bytes are divided by `divisor` if they are pixels.
    """

    def __init__(
        self, module: nn.Module, sample: Any, divisor: float, key: int | str | None = None
    ) -> None:
        self.module, self.sample, self.divisor, self.key = module, sample, divisor, key
        # Parameters to run with in place of the module's own.
        self.weights: dict[str, Tensor] | None = None
        # The final softmax or sigmoid, if one is left off.
        self.squash: Callable[[Tensor], Tensor] | None = None
        # Whether each of several outputs ends in a sigmoid that stays on.
        self.has_sigmoids = False
        self.has_bytes = any(
            it.dtype == torch.uint8 for it in tensors_in(parts_of(sample)).values()
        )
        refusal = None
        for self.feed in feeds(module, sample):
            try:
                result, steps = self.traced(sample, ("linear", *SQUASHES))
                break
            except MISFITS as error:
                # The last error for the sample as it is laid out is the least about its type.
                # Token ids have their right type from the start.
                is_known = refusal is not None and "input_ids" in parts_of(sample)
                refusal = error if self.feed.layout == "as given" and not is_known else refusal
        else:
            shape = f" of shape {tuple(sample.shape)}" if hasattr(sample, "shape") else ""
            if isinstance(sample, tuple):
                shape = f" whose {len(sample)} items before the last are taken for inputs"
            raise ValueError(f"the module cannot run on a batch{shape}: {refusal}") from refusal
        # A later batch of real numbers gets the type that this one was taken in.
        given = tensors_in(parts_of(sample)).items()
        reals = {name: it.dtype for name, it in given if it.is_floating_point()}
        self.feed = replace(self.feed, casts=tuple((reals | dict(self.feed.casts)).items()))
        self.key = main_key(result, steps) if key is None else key
        types = [part(result, self.key).dtype, *(given.dtype for _, _, given in steps)]
        eps = max((torch.finfo(it).eps for it in types if it.is_floating_point), default=0)
        self.rounding = max(1e-3, 8 * eps)

    def _result(self, inputs: Any, divisor: float) -> tuple[Any, int]:
        positional, named = self.feed.arguments(inputs, divisor)
        sizes = [it.shape for it in (*positional, *named.values()) if isinstance(it, Tensor)]
        count = next((it[0] for it in sizes if it), 1)
        if self.weights is None:
            return self.module(*positional, **named), count
        return torch.func.functional_call(self.module, self.weights, (*positional,), named), count

    def traced(self, inputs: Any, names: tuple[str, ...]) -> tuple[Any, list[Any]]:
        """The result; and of each call with one of these names, what it took and gave."""
        steps: list[Any] = []
        with Calls(lambda *step: steps.append(step) if step[0] in names else None):
            return self._result(inputs, self.divisor)[0], steps

    @contextmanager
    def holding(self, state: Mapping[str, Tensor] | None) -> Iterator[dict[str, Tensor]]:
        """Runs the module with `state`, if there is one. Gives the parameters that it runs with."""
        own: dict[str, Tensor] = dict(self.module.named_parameters())
        whole = None
        if state is not None:
            # A mask may have changed too.
            tensors = own | dict(self.module.named_buffers())
            whole = {name: state.get(name, it).to(it, copy=True) for name, it in tensors.items()}
            own = {name: whole[name] for name in own}
        before, self.weights = self.weights, whole
        try:
            yield own
        finally:
            self.weights = before

    def trace(self, state: Mapping[str, Tensor] | None = None) -> Trace:
        """What a pass over the sample does with the module's parameters, or with `state`'s."""
        with self.holding(state) as own:
            return traced(own, lambda: part(self._result(self.sample, self.divisor)[0], self.key))

    def outputs(self, inputs: Any, divisor: float) -> Tensor:
        """Examples × outputs, on the CPU."""
        return rows(self.prediction(inputs, divisor))

    def prediction(self, inputs: Any, divisor: float) -> Tensor:
        """The outputs as the module shapes them, with the examples first."""
        last: list[Tensor] = []

        def keep(name: str, taken: Tensor, _: Tensor) -> None:
            last[:] = [taken] if name in SQUASHES else last

        with ExitStack() as stack:
            if self.squash:
                stack.enter_context(Calls(keep))
            result, count = self._result(inputs, divisor)
        outputs = part(result, self.key)
        outputs = last[0].reshape(outputs.shape) if last else outputs
        # `squeeze()` also takes the axis of a batch of one.
        outputs = outputs.reshape(1, -1) if count == 1 and outputs.ndim < 2 else outputs
        if outputs.shape[:1] != (count,):
            raise ValueError(
                f"the module gave outputs of shape {tuple(outputs.shape)} for {count} examples"
            )
        return outputs

    def leave_off_squash(self, is_multi_label: bool) -> bool:
        """Makes the outputs a classifier's logits. False if they stay probabilities."""
        result, steps = self.traced(self.sample, ("linear", *SQUASHES))
        given, outputs = part(result, self.key), self.outputs(self.sample, self.divisor)
        is_single = outputs.shape[1] == 1 or is_multi_label
        name = steps[-1][0] if steps else ""
        is_logged = name == "sigmoid" and same(steps[-1][2].log(), given)
        if steps and (is_logged or same(steps[-1][2], given)):
            if is_single and name.endswith("softmax"):
                raise ValueError(
                    "the module ends in a softmax, which is constant for one output and wrong for "
                    "several labels; end it in a sigmoid, or in its logits"
                )
            if is_single or not name.endswith("sigmoid"):
                self.squash = SQUASHES.get("log_sigmoid" if is_logged else name)
            self.has_sigmoids = name in SQUASHES and not self.squash
            return True
        if outputs.min() < 0:
            return True
        # Probabilities may have been clamped, rounded, scaled or added up.
        if any(name in SQUASHES and it.numel() == outputs.numel() for name, _, it in steps):
            return False
        if is_single:
            # A sigmoid may be written out, and nothing shows what a scripted module calls.
            is_hidden = self.traced(self.sample, ("exp",))[1] or hasattr(self.module, "graph")
            return bool(outputs.max() > 1) or not (steps or is_hidden)
        sums, is_one_hot = outputs.sum(1), bool(((outputs == 0) | (outputs == 1)).all())
        are_shares = agree(sums, torch.ones_like(sums), 0.05) or agree(sums, 100 + 0 * sums, 0.05)
        return is_one_hot or not are_shares

    @cached_property
    def has_branches(self) -> bool:
        return bool(self.traced(self.sample, PEEKS)[1])
