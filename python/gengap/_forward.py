"""Running a user's module on batches, and checking that it is a function of each example."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from . import _native
from ._applied import Trace, traced
from ._arrays import Array
from ._explicit import ExplicitDropout
from ._inputs import Parts, feeds, parts_of, tensors_in
from ._objective import token_ids
from ._outputs import PEEKS, SQUASHES, Calls, agree, main_key, part, rows, same
from ._unread import check_beside_tokens, check_no_argument_lacks

MISFITS = (RuntimeError, ValueError, IndexError, AssertionError, TypeError)
LAYERS = ("linear", "conv1d", "conv2d", "conv3d", "matmul", "__matmul__", "mm", "embedding")
MIXES = (
    "the module's output for an example depends on the rest of its batch, as with "
    "track_running_stats=False, a missing batch_first=True, dynamic quantization or a branch on "
    "x.max(); mend that, or leave out the data"
)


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
                result, steps = self._traced(sample, ("linear", *SQUASHES))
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

    def _traced(self, inputs: Any, names: tuple[str, ...]) -> tuple[Any, list[Any]]:
        """The result; and of each call with one of these names, what it took and gave."""
        steps: list[Any] = []
        with Calls(lambda *step: steps.append(step) if step[0] in names else None):
            return self._result(inputs, self.divisor)[0], steps

    def trace(self, state: Mapping[str, Tensor] | None = None) -> Trace:
        """What a pass over the sample does with the module's parameters, or with `state`'s."""
        own: dict[str, Tensor] = dict(self.module.named_parameters())
        if state is not None:
            own = {name: state.get(name, it).to(it, copy=True) for name, it in own.items()}
        before, self.weights = self.weights, None if state is None else own
        try:
            return traced(own, lambda: part(self._result(self.sample, self.divisor)[0], self.key))
        finally:
            self.weights = before

    def settle_bytes(self, normalize: str | None, is_named: bool) -> None:
        """Decides which bytes are pixels to divide. `is_named` says that gengap supplied them."""
        tensors = tensors_in(self.feed.values(self.sample, 1))
        keys = [key for key, it in tensors.items() if it.dtype == torch.uint8]
        # Beside other inputs, zeros and ones are a mask.
        keys = [key for key in keys if len(tensors) == 1 or tensors[key].max() > 1]
        casts = dict(self.feed.casts)
        if normalize == "pixels":
            keys = keys or list(tensors)[:1]
        elif normalize == "none" or self.divisor == 1 or not keys:
            return
        elif len(tensors) > 1:
            keys = [key for key in keys if key in casts and casts[key].is_floating_point]
        elif self._wants_bytes(keys[0], tensors[keys[0]]):
            self._check_bytes_do_not_wrap(keys[0], tensors[keys[0]])
            return
        elif not is_named and not casts.get(keys[0], torch.uint8).is_floating_point:
            raise ValueError(
                "the module takes these bytes as they are, and may as well take them divided by "
                '255; give normalize="none" or normalize="pixels"'
            )
        casts |= dict.fromkeys(keys, self.feed.precision)
        self.feed = replace(self.feed, pixels=frozenset(keys), casts=tuple(casts.items()))

    def _check_bytes_do_not_wrap(self, key: int | str, values: Tensor) -> None:
        found = expected = self.outputs({key: values}, 1)
        with suppress(*MISFITS):
            expected = self.outputs({key: values.to(self.feed.precision)}, 1)
        if not agree(found, expected, self.rounding):
            raise ValueError(
                "the module gives other outputs for bytes than for the same numbers as floats, as "
                'where x - 128 wraps around; give floats, or normalize="none" if bytes are meant'
            )

    def check_scaling(self, labels: Array | None, is_regression: bool) -> None:
        """Refuses bytes that are divided, if the module does far better on them otherwise."""
        if not self.feed.pixels or labels is None or labels.dtype.kind not in "iuf":
            return
        own, parts = self.outputs(self.sample, self.divisor), parts_of(self.sample)
        width, pixels = own.shape[1], {key: parts[key].float() for key in self.feed.pixels}
        are_classes = not is_regression and labels.shape == (len(own),) and not (labels % 1).any()
        are_classes = are_classes and 0 <= labels.min() <= labels.max() < max(2, width)
        if are_classes or labels.size == own.numel():
            halves = {key: it - 127.5 for key, it in pixels.items()}
            units = {key: (it - it.mean()) / it.std().clamp(min=1) for key, it in pixels.items()}
            ways = (parts, 1), (parts | halves, 127.5), (parts | units, 1)
            found = [it.flatten().tolist() for it in (own, *(self.outputs(*it) for it in ways))]
            last = {k: it for k, it in pixels.items() if it.ndim == 4 and 1 < it.shape[3] <= 4}
            with suppress(*MISFITS):
                turned = parts | {key: it.movedim(3, 1) for key, it in last.items()}
                found += [self.outputs(turned, self.divisor).flatten().tolist()] if last else []
            _native.check_scaling(found, labels.ravel().tolist(), width, bool(are_classes))

    def check_is_no_autoencoder(self, labels: Array | None) -> None:
        """Refuses classes for outputs that stand for the inputs, as a loader of images has them."""
        given = list(tensors_in(self.feed.values(self.sample, self.divisor)).values())
        if labels is None or labels.ndim > 1 or labels.dtype.kind not in "iu" or len(given) != 1:
            return
        inputs, outputs = rows(given[0].to_dense()), self.outputs(self.sample, self.divisor)
        if inputs.shape == outputs.shape and len(inputs) > 1 and (width := inputs.shape[1]) >= 8:
            is_alike = (outputs - inputs).square().mean() < inputs.var(0).mean() / 2
            last = labels.max()
            if is_alike and last < width - 1 or width >= 32 and 0 < last < width / 4:
                raise ValueError(
                    "the module has an output for each input, as an autoencoder has, and the "
                    'labels are classes; give the inputs as the targets, or task="classification"'
                )

    def _wants_bytes(self, key: int | str, values: Tensor) -> bool:
        """Whether the first layer looks bytes up, or gets them shrunk or centred. The square root
        lies halfway between the scale of bytes and that of divided ones."""
        seen = []
        for level in (0, 1):
            steps = self._traced({key: torch.full_like(values, level)}, LAYERS)[1]
            if not steps or steps[0][0] == "embedding":
                return bool(steps)
            seen.append(steps[0][1].float())
        # A scaler leaves the pixels that never vary as they are.
        change = (seen[1] - seen[0]).abs()
        reach = change[change > 0].median().nan_to_num().item() * self.divisor**0.5
        return bool(reach < 1 or seen[0].mean().abs() > reach)

    def check_scale(self, other: Any, divisor: float) -> None:
        """Refuses a batch of another set whose values differ greatly in size from the sample's."""
        own = tensors_in(self.feed.values(self.sample, self.divisor))
        for key, it in tensors_in(self.feed.values(other, divisor)).items():
            is_real = key in own and (it.is_floating_point() or own[key].is_floating_point())
            if is_real and it.ndim > 1 and min(it.numel(), own[key].numel()) >= 64:
                low, high = sorted(x.cpu().double().abs().mean().item() for x in (it, own[key]))
                if high > 30 * low > 0:
                    raise ValueError(
                        f"the two sets are scaled otherwise: their inputs differ {high / low:.0f} "
                        "times in size, as bytes do from pixels divided by 255; prepare both alike"
                    )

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
        result, steps = self._traced(self.sample, ("linear", *SQUASHES))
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
            is_hidden = self._traced(self.sample, ("exp",))[1] or hasattr(self.module, "graph")
            return bool(outputs.max() > 1) or not (steps or is_hidden)
        sums, is_one_hot = outputs.sum(1), bool(((outputs == 0) | (outputs == 1)).all())
        are_shares = agree(sums, torch.ones_like(sums), 0.05) or agree(sums, 100 + 0 * sums, 0.05)
        return is_one_hot or not are_shares

    def check_takes_every_item(self) -> None:
        """Refuses batches such as (x, y, attribute), whose y the module takes but never uses."""
        if isinstance(self.sample, Mapping):
            self._check_unread()
        items = self.sample if isinstance(self.sample, tuple) else ()
        for at, item in enumerate(tensors_in(parts_of(items)).values()):
            # A mask may change nothing, and has the shape of what it masks.
            is_mask = item.ndim == 2 and getattr(items[0], "shape", ())[:2] == item.shape
            if at == 0 or is_mask or bool((item == item[:1]).all()):
                continue
            is_unused = False
            with suppress(*MISFITS):
                without = self.outputs(items[:at], self.divisor)
                is_unused = torch.equal(without, self.outputs(items, self.divisor))
            if is_unused:
                raise ValueError(
                    f"the last of a batch's {len(items) + 1} items is taken for the labels, but "
                    f"the module predicts without item {at + 1}, which could be them; give (x, y)"
                )

    def _check_unread(self) -> None:
        parts, known = parts_of(self.sample), inspect.signature(self.module.forward).parameters
        tensors, unread = tensors_in(parts), []
        for key in (it for it in tensors if it not in known and len(tensors) > 1):
            # Further keywords may be passed on, or swallowed.
            with suppress(*MISFITS, KeyError):
                rest = {name: it for name, it in parts.items() if name != key}
                if torch.equal(*(self.outputs(it, self.divisor) for it in (rest, parts))):
                    unread.append(key)
        if (ids := token_ids(parts)) is not None:
            check_beside_tokens(it for it in unread if tensors[it].shape == ids.shape)
        check_no_argument_lacks(self.module, parts, unread)

    def check_is_a_function(self) -> None:
        """Refuses a module whose output for an example depends on chance or on other examples."""
        before = torch.get_rng_state()
        outputs = self.outputs(self.sample, self.divisor)
        # A draw may change the outputs only now and then, as stochastic depth does, or never.
        for _ in range(2 if torch.equal(before, torch.get_rng_state()) else 16):
            if not agree(self.outputs(self.sample, self.divisor), outputs, self.rounding / 8):
                raise ValueError(
                    "the module's outputs change from call to call in eval(), as with dropout that "
                    "stays on or state that it keeps; make it deterministic, or leave out the data"
                )
        count, half = len(outputs), len(outputs) // 2
        norms = (
            it for it in self.module.modules() if isinstance(it, nn.modules.batchnorm._BatchNorm)
        )
        is_mixing = any(it.training or it.running_mean is None for it in norms)
        # First the rest of the batch changes, and then its size.
        for places, kept in [([*range(half), *[0] * (count - half)], half), ([count - 1], 1)]:
            if half and (other := self._rearranged(places)):
                with suppress(*MISFITS):
                    found = self.outputs(other, self.divisor)[:kept]
                    change = (found - outputs[places[:kept]]).abs().max()
                    is_mixing |= bool(change > self.rounding * outputs.abs().max())
        if is_mixing:
            raise ValueError(MIXES)

    @cached_property
    def _has_branches(self) -> bool:
        return bool(self._traced(self.sample, PEEKS)[1])

    def check_alone(self, inputs: Any, divisor: float, outputs: Tensor) -> None:
        """Refuses a module that branches on its batch, where this batch's faintest example gets
        other `outputs` by itself."""
        if not self._has_branches or not hasattr(inputs, "shape") or len(outputs) < 2:
            return
        found = outputs.clone()
        with suppress(*MISFITS):
            at = int(rows(parts_of(inputs)[0]).abs().amax(1).argmin())
            found[at] = self.outputs(inputs[at : at + 1], divisor)
        if not agree(found, outputs, self.rounding):
            raise ValueError(MIXES)

    def check_is_causal(self, key: int | str, axis: int) -> None:
        """Refuses a model that can see the next tokens of this input. `axis` has its classes."""
        parts = parts_of(self.sample)
        ids, half = parts[key].clone(), parts[key].shape[1] // 2
        ids[:, half:] = (ids[:, half:] - 1).abs()
        is_real = torch.ones(ids.shape, dtype=torch.bool)
        is_real = parts.get("attention_mask", is_real).cpu() != 0 if key == "input_ids" else is_real
        is_real[:, half:] = False
        one, other = (
            self.prediction(it, self.divisor).movedim(axis, -1).cpu().float()
            for it in (parts, parts | {key: ids})
        )
        if one.shape[:-1] != ids.shape:
            raise ValueError(
                f"the module must give logits for each of {ids.shape[1]} tokens, and gave shape "
                f"{tuple(one.shape)}"
            )
        if is_real.any() and not agree(one[is_real], other[is_real], self.rounding):
            raise ValueError(
                "the module's output for a token depends on later tokens, so it sees what it is to "
                "predict; give it a causal mask, or is_decoder=True in its configuration"
            )

    def _rearranged(self, places: list[int]) -> Parts | None:
        """The sample's rows at these places, unless its inputs are packed in some other way."""
        parts = parts_of(self.sample)
        tensors = {k: it for k, it in tensors_in(parts).items() if k not in self.feed.dropped}
        sizes = [len(it) for it in tensors.values() if it.ndim]
        if set(sizes) - {1, sizes[0]}:
            return None
        return parts | {k: it[places] for k, it in tensors.items() if it.shape[:1] == (sizes[0],)}

    def idle_inputs(self) -> set[int | str]:
        """The inputs that number the sample's examples, and make no difference to the outputs."""
        parts, idle = parts_of(self.sample), set()
        for key, it in tensors_in(parts).items():
            if len(parts) > 1 and it.ndim == 1 and len(set(it.tolist())) == len(it) > 1:
                with suppress(*MISFITS):
                    found = self.outputs(parts | {key: it.roll(1)}, self.divisor)
                    idle |= {key} if same(found, self.outputs(parts, self.divisor)) else set()
        return idle

    def watched(
        self, layers: list[nn.Linear], inputs: Any, divisor: float
    ) -> tuple[Tensor, tuple[nn.Linear, Tensor] | None]:
        """The prediction; and if the last called of `layers` gave it, that and what it took."""
        last: list[tuple[nn.Linear, Tensor, Tensor]] = []

        def keep(layer: Any, taken: tuple[Tensor, ...], given: Tensor) -> None:
            last[:] = [(layer, taken[0].clone(), given.clone())] if taken else []

        with ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(keep))
            outputs = self.prediction(inputs, divisor)
        for layer, features, logits in last:
            if features.numel() == len(outputs) * layer.in_features and same(logits, outputs):
                return outputs, (layer, features.reshape(len(outputs), -1))
        return outputs, None

    def head(self) -> nn.Linear | None:
        """The module's last step, if that is a linear layer."""
        layers = [it for it in self.module.modules() if isinstance(it, nn.Linear)]
        outputs, last = self.watched(layers, self.sample, self.divisor)
        if last is None:
            return None
        layer, features = last
        # A subclass may do more than its weight says.
        plain = nn.functional.linear(features.to(layer.weight.dtype), layer.weight, layer.bias)
        return layer if agree(rows(plain), rows(outputs), self.rounding) else None

    def drop_rate(self) -> float | None:
        """The rate of an `nn.Dropout` whose outputs the head takes, directly or after a ReLU."""
        dropouts = [it for it in self.module.modules() if type(it) in (nn.Dropout, ExplicitDropout)]
        if not dropouts or (head := self.head()) is None:
            return None
        dropped: list[tuple[float, Tensor]] = []

        def keep(layer: Any, _: Any, given: Tensor) -> None:
            if given.shape[-1:] == (head.in_features,):
                # One that drops the same values again adds to the rate.
                earlier = sum(p for p, it in dropped if same(it, given) or same(it.relu(), given))
                dropped[:] = [(earlier + layer.p - earlier * layer.p, given.clone())]
                # What is left in `calls` was made by no layer, so its rate is unknown.
                del calls[len(calls) - (type(layer) is nn.Dropout) :]

        calls: list[Tensor] = []
        with ExitStack() as hooks:
            hooks.enter_context(
                Calls(lambda name, it, _: calls.extend([it.clone()] if name == "dropout" else []))
            )
            for layer in dropouts:
                hooks.enter_context(layer.register_forward_hook(keep))
            last = self.watched([head], self.sample, self.divisor)[1]
        if last and any(same(it, last[1]) or same(it.relu(), last[1]) for it in calls):
            return None
        for rate, given in dropped:
            if last and 0 < rate < 1 and any(same(it, last[1]) for it in (given, given.relu())):
                return rate
        return None
