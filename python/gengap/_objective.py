"""The losses that PyTorch computes for a module, and which of them its labels call for.

One class or a few quantities for each example are the extension's to score. Any other task has a
loss of its own, and the extension is told only sums.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ._inputs import Parts, parts_of, tensors_in
from ._losses import predictions_first
from ._padding import UNSCORED, check_frames, check_padding, in_loss, masked_steps, padding_of

NO_DISTRIBUTIONS = 'soft labels must sum to 1; give task="multi-label" or task="regression"'
# The tasks that transformers' configurations name.
PROBLEMS = {"regression": "regression", "multi_label_classification": "multi-label"}
TASKS = ("tokens", "causal-lm", "soft-labels", "multi-label")


def wide(outputs: Tensor) -> Tensor:
    return outputs.to(torch.promote_types(outputs.dtype, torch.float32))


def plain_loss(number: int, outputs: Tensor, targets: Tensor) -> Tensor:
    """Each example's cross-entropy (1), or its squared loss on a class (2) or on values (3)."""
    outputs = outputs.reshape(len(outputs), -1)
    targets, width = targets.to(outputs), outputs.shape[1]
    if number == 1 and width == 1:
        return F.softplus(outputs * (1 - 2 * targets))[:, 0]
    if number == 1:
        return F.cross_entropy(outputs, targets[:, 0].long(), reduction="none")
    if number == 2:
        targets = 2 * targets - 1 if width == 1 else F.one_hot(targets[:, 0].long(), width)
    return (outputs - targets).square().sum(1)


class Objective:
    """A loss that is summed over an example's labels, and averaged over all labels."""

    task: str
    has_tokens = False
    # Whether each example has one class, so that margins and error bounds mean something.
    has_classes = False

    def labels(self, inputs: Any, labels: Any) -> Tensor:
        """A batch's labels, as `losses` takes them."""
        if labels is None:
            raise ValueError("a batch has no labels")
        return torch.as_tensor(parts_of(labels)[0])

    def classes(self, labels: Tensor) -> Tensor:
        return labels

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def tally(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """How many labels each example has, and how many are missed, which may be NaN."""
        count = outputs.new_ones(len(outputs))
        if not self.has_classes:
            return count, count * torch.nan
        chosen = outputs.argmax(1) if outputs.shape[1] > 1 else outputs[:, 0] > 0
        return count, chosen != self.classes(labels).flatten()


@dataclass
class Tokens(Objective):
    """Cross-entropy with a class for each token or pixel."""

    task: str
    # That of the classes, in the outputs.
    axis: int
    # The token that the module takes for padding.
    padding: int | None
    has_tokens = True

    def labels(self, inputs: Any, labels: Any) -> Tensor:
        parts, is_causal = parts_of(inputs), self.task == "causal-lm"
        is_derived = is_causal and labels is None
        found = super().labels(inputs, _ids(inputs) if is_derived else labels).long()
        found, mask = in_loss(parts, found), parts.get("attention_mask")
        if (taught := _decoder_ids(parts, found)) is not None:
            if (
                own := parts.get("decoder_attention_mask")
            ) is not None and self.padding is not None:
                is_padding = (own == 0).to(found.device) & (found == self.padding)
                found = found.masked_fill(is_padding, UNSCORED)
            check_padding(taught, found.to(taught.device), self.padding)
        elif mask is not None and mask.shape == found.shape:
            is_padding = (mask == 0).to(found.device)
            # Nothing predicts the first token after padding.
            is_padding = is_padding | is_padding.roll(1, 1) if is_derived else is_padding
            found = found.masked_fill(is_padding, UNSCORED)
        elif (ids := _ids(inputs)) is not None and ids.shape == found.shape:
            check_padding(ids, found.to(ids.device), self.padding)
        elif found.ndim == 2:
            check_frames(next(iter(tensors_in(parts).values())), found)
        return F.pad(found[:, 1:], (0, 1), value=UNSCORED) if is_causal else found

    def lagging_inputs(self, inputs: Any, labels: Any) -> Iterator[int | str]:
        """The inputs of which each token's label is the next."""
        found = self.labels(inputs, labels)
        for key, it in tensors_in(parts_of(inputs)).items():
            if it.shape == found.shape and it.ndim == 2 and it.dtype in (torch.int32, torch.int64):
                is_scored = (own := found[:, :-1].to(it.device)) != UNSCORED
                if len(torch.unique(own[is_scored])) > 1 and (own == it[:, 1:])[is_scored].all():
                    yield key

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        outputs = outputs.movedim(self.axis, -1)
        labels = _shaped(outputs.shape[:-1], labels)
        scored = labels[labels != UNSCORED]
        if len(strays := scored[(scored < 0) | (scored >= outputs.shape[-1])]):
            raise ValueError(
                f"a token has the label {strays[0].item()}, and the module has "
                f"{outputs.shape[-1]} classes; mark what is not to be scored with {UNSCORED}"
            )
        each = F.cross_entropy(outputs.flatten(0, -2), labels.flatten(), reduction="none")
        return each.view(len(labels), -1).sum(1)

    def tally(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        chosen = outputs.argmax(self.axis)
        is_scored = labels.view_as(chosen) != UNSCORED
        is_missed = is_scored & (chosen != labels.view_as(chosen))
        return is_scored.flatten(1).sum(1), is_missed.flatten(1).sum(1)


@dataclass
class SoftTokens(Objective):
    """Cross-entropy with a distribution for each token or pixel. One of zeros is padding."""

    axis: int
    task, has_tokens = "soft-labels", True

    def labels(self, inputs: Any, labels: Any) -> Tensor:
        found = super().labels(inputs, labels).movedim(self.axis, -1)
        mask = parts_of(inputs).get("attention_mask")
        if not _are_distributions(found.flatten(0, -2)):
            raise ValueError(NO_DISTRIBUTIONS)
        is_masked = mask is not None and mask.shape == found.shape[:-1]
        return found * (mask[..., None] != 0).to(found) if mask is not None and is_masked else found

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        outputs = outputs.movedim(self.axis, -1)
        labels = _shaped(outputs.shape, labels)
        return -(outputs.log_softmax(-1) * labels.to(outputs)).flatten(1).sum(1)

    def tally(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        is_scored = labels.sum(-1) > 0
        is_missed = is_scored & (outputs.argmax(self.axis) != labels.float().argmax(-1))
        return is_scored.flatten(1).sum(1), is_missed.flatten(1).sum(1)


class SoftLabels(Objective):
    """Cross-entropy against a distribution, whose likeliest class counts as the right one."""

    task, has_classes = "soft-labels", True

    def classes(self, labels: Tensor) -> Tensor:
        return labels.argmax(1)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        labels = _shaped(outputs.shape, labels)
        if not _are_distributions(labels):
            raise ValueError(NO_DISTRIBUTIONS)
        return F.cross_entropy(outputs, labels.to(outputs), reduction="none")


class MultiLabel(Objective):
    """A logistic loss for each of an example's labels."""

    task = "multi-label"

    def labels(self, inputs: Any, labels: Any) -> Tensor:
        found = super().labels(inputs, labels).float()
        if (is_padding := masked_steps(parts_of(inputs), found)) is not None:
            return found.masked_fill(is_padding, UNSCORED)
        return found[:, None] if found.ndim == 1 else found

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        labels = _shaped(outputs.shape, labels).to(outputs)
        is_scored = labels != UNSCORED
        if not ((labels >= 0) & (labels <= 1))[is_scored].all():
            raise ValueError('several labels must each be from 0 to 1; give task="regression"')
        each = F.binary_cross_entropy_with_logits(outputs, labels * is_scored, reduction="none")
        return (each * is_scored).flatten(1).sum(1)

    def tally(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        labels = labels.view_as(outputs)
        is_scored = labels != UNSCORED
        is_missed = is_scored & ((outputs > 0) != (labels > 0.5))
        return is_scored.flatten(1).sum(1), is_missed.flatten(1).sum(1)


@dataclass
class OwnLoss(Objective):
    function: Callable[[Tensor, Tensor], Tensor]
    has_classes: bool
    # The module's last step, where that was left off.
    squash: Callable[[Tensor], Tensor] | None = None
    task = "own-loss"

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        labels = labels.to(outputs) if labels.is_floating_point() else labels
        found = self.function(self.squash(outputs) if self.squash else outputs, labels)
        if not isinstance(found, Tensor) or found.shape not in [(len(labels),), (len(labels), 1)]:
            given = f"shape {tuple(found.shape)}" if isinstance(found, Tensor) else repr(found)
            raise ValueError(
                'loss must give one value for each example, as reduction="none" does, and it gave '
                f"{given} for {len(labels)}"
            )
        return found.flatten()

    def check_is_separate(self, outputs: Tensor, labels: Tensor) -> None:
        """Refuses a loss that mixes examples, as one does whose shapes broadcast."""
        if len(outputs) == len(labels) > 3 and labels.shape[1:2] in ((), outputs.shape[1:2]):
            outputs, labels = wide(outputs), labels.to(outputs.device)
            whole, part = self.losses(outputs, labels)[:2], self.losses(outputs[:2], labels[:2])
            if not torch.allclose(whole, part, 1e-2, 1e-6, equal_nan=True):
                raise ValueError(
                    "an example's loss depends on the rest of its batch, as where outputs of shape "
                    f"{tuple(outputs.shape)} broadcast against labels of {tuple(labels.shape)}"
                )


def is_language_model(module: nn.Module) -> bool:
    """Whether `module` is or wraps a causal language model of transformers."""
    return any(
        hasattr(type(it), "can_generate") and it.can_generate() and not it.config.is_encoder_decoder
        for it in list[Any](module.modules())
    )


def shortened(module: nn.Module, inputs: Any, labels: Any) -> Any:
    """As much of a first batch as trial runs need, where each token has a row of outputs."""
    ids, parts = _ids(inputs), parts_of(inputs)
    given = parts_of(labels)[0] if hasattr(labels, "shape") and labels.ndim > 1 else None
    has_tokens = given is not None and ids is not None and given.shape == ids.shape
    if ids is None or not (has_tokens or is_language_model(module)):
        return inputs
    tensors = tensors_in(parts)
    if any(it.shape != ids.shape for it in tensors.values()):
        return inputs
    most = 64 if is_language_model(module) else None
    parts |= {key: it[:4, :most] for key, it in tensors.items()}
    return parts if isinstance(inputs, Mapping) else tuple(parts.values())


def choose(
    module: nn.Module, outputs: Tensor, batch: tuple[Any, Any], task: Any, loss: Any
) -> Objective | None:
    """The loss of its own that a first batch calls for, if any. `outputs` are for a part of it."""
    found, labels = _objective(module, outputs, batch, task, loss), _numbers(batch[1])
    if found is None and labels is not None and labels[:1].numel() > 1:
        is_padding = masked_steps(parts_of(batch[0]), labels)
        if is_padding is not None and is_padding.any() or (labels.double() == UNSCORED).sum() > 1:
            raise ValueError(
                f"some targets are masked or {UNSCORED}, and a regression scores them all; mark "
                "those among the targets, and give a loss as a function that leaves them out"
            )
    return found


def _objective(
    module: nn.Module, outputs: Tensor, batch: tuple[Any, Any], task: Any, loss: Any
) -> Objective | None:
    inputs, given = batch
    labels = _numbers(given)
    if callable(loss):
        is_whole = labels is not None and not labels.is_floating_point()
        is_single = labels is not None and labels.numel() == len(labels) and outputs.ndim == 2
        has_classes = task == "classification" or task is None and is_whole and is_single
        return OwnLoss(predictions_first(loss), has_classes)
    if labels is not None and labels.ndim > 1 and labels.is_floating_point():
        _check_targets(parts_of(inputs), outputs, labels)
    if task == "regression" or loss == "squared" and task not in TASKS:
        return None
    if loss == "squared":
        raise ValueError(f'task="{task}" has no squared loss; give the loss as a function')
    if task == "multi-label":
        return MultiLabel()
    if task == "soft-labels" and outputs.ndim == 2:
        return SoftLabels()
    if task == "causal-lm" or given is None and outputs.ndim == 3 and is_language_model(module):
        as_given = Tokens("tokens", -1, padding_of(module))
        is_shifted = labels is not None and any(True for _ in as_given.lagging_inputs(*batch))
        return as_given if is_shifted else Tokens("causal-lm", -1, padding_of(module))
    if task is None and labels is not None and outputs[0].numel() == 1 and _are_smoothed(labels):
        raise ValueError(
            "the labels take two values that sum to 1, so they could be smoothed classes or "
            'quantities; give task="multi-label" for a logit, or task="regression"'
        )
    if labels is None or labels.ndim < 2:
        if task == "tokens":
            raise ValueError('task="tokens" needs labels with a class for each token')
        return None
    # A segmentation mask may have an axis for its one channel, or lack it.
    if outputs.ndim > 3 and outputs.shape[1] == 1 and labels.ndim == outputs.ndim - 1:
        labels = labels[:, None]
    elif outputs.ndim == labels.ndim > 3 and outputs.shape[1] > labels.shape[1] == 1:
        labels = labels[:, 0]
    elif outputs.shape[2:] == (1,) and outputs.shape[1] == labels.shape[1] and labels.ndim == 2:
        labels = labels[..., None]
    if task == "tokens" or outputs.ndim == labels.ndim + 1 and (labels % 1 == 0).all():
        return _tokens(module, outputs, _ids(inputs), labels, task)
    if outputs.shape[1:] != labels.shape[1:] or labels[0].numel() == 1:
        return None
    axes = {axis % labels.ndim for axis in (1, -1)}
    axes = {it for it in axes if _are_distributions(labels.movedim(it, -1).flatten(0, -2))}
    are_flags = bool(((labels == 0) | (labels == 1) | (labels == UNSCORED)).all())
    if not axes and task != "soft-labels":
        return MultiLabel() if are_flags else None
    if len(axes) != 1:
        raise ValueError(_unclear(outputs) if axes else NO_DISTRIBUTIONS)
    axis = axes.pop()
    if are_flags and labels.ndim == 2:
        return None
    if task is None and loss is None and ((outputs.sum(axis) - 1).abs() < 0.2).all():
        raise ValueError(
            "the labels sum to 1 and so do the module's outputs, so they could be soft labels or "
            'shares to predict; give task="soft-labels" or task="regression"'
        )
    return SoftLabels() if labels.ndim == 2 else SoftTokens(axis)


def _check_targets(inputs: Parts, outputs: Tensor, targets: Tensor) -> None:
    """Refuses targets that would be paired with the wrong outputs, or with those of padding."""
    found, wanted = ([size for size in it.shape[1:] if size > 1] for it in (outputs, targets))
    if found != wanted and sorted(found) == sorted(wanted):
        raise ValueError(
            f"an example's outputs have shape {tuple(outputs.shape[1:])}, and its labels "
            f"{tuple(targets.shape[1:])}; give the labels the outputs' order of axes"
        )
    # A distribution of zeros marks its own padding.
    is_soft = targets.ndim > 2 and _are_distributions(targets[targets.any(-1)].flatten(1))
    if "attention_mask" not in inputs and not is_soft:
        for first in list(tensors_in(inputs).values())[:1]:
            check_frames(first, targets)


def named_task(module: nn.Module) -> str | None:
    """The task that a model of transformers was configured for, where labels may not show it."""
    configs = (getattr(it, "config", None) for it in module.modules())
    problem = next(filter(None, (getattr(it, "problem_type", None) for it in configs)), "")
    return PROBLEMS.get(problem)


def _unclear(outputs: Tensor) -> str:
    return (
        f"it is unclear which axis of outputs of shape {tuple(outputs.shape)} has the classes; "
        "give the loss as a function"
    )


def _tokens(
    module: nn.Module, outputs: Tensor, ids: Tensor | None, labels: Tensor, task: Any
) -> Tokens:
    if ids is None or ids.shape != labels.shape:
        shapes = {-1: outputs.shape[1:-1], 1: outputs.shape[2:]}
        axes = [axis for axis, shape in shapes.items() if shape == labels.shape[1:]]
        if len(axes) > 1 and (ids is None or not hasattr(module, "config")):
            raise ValueError(_unclear(outputs))
        return Tokens("tokens", axes[0] if axes else -1, padding_of(module))
    ids, is_scored = ids.to(labels.device), labels != UNSCORED
    are_ids = bool((labels == ids)[is_scored].all())
    are_shifted = not are_ids and bool((labels[:, :-1] == ids[:, 1:])[is_scored[:, :-1]].all())
    if is_language_model(module):
        return Tokens(
            "tokens" if task == "tokens" or are_shifted else "causal-lm", -1, padding_of(module)
        )
    if are_ids and task != "tokens" and is_scored.float().mean() > 0.5:
        raise ValueError(
            'the labels are the inputs; give task="causal-lm" to predict each next token, or '
            'task="tokens" to score them as they are'
        )
    if outputs.shape[1] == outputs.shape[-1] and not hasattr(module, "config"):
        raise ValueError(_unclear(outputs))
    is_first = outputs.shape[1] != labels.shape[1] == outputs.shape[-1]
    return Tokens("tokens", 1 if is_first else -1, padding_of(module))


def _ids(inputs: Any) -> Tensor | None:
    """A batch's tokens: its `input_ids`, or its first input if that is rows of whole numbers."""
    tensors = tensors_in(parts_of(inputs))
    ids = tensors.get("input_ids", next(iter(tensors.values()), None))
    is_ids = ids is not None and ids.ndim == 2 and ids.dtype in (torch.int32, torch.int64)
    return ids if is_ids else None


def _decoder_ids(parts: Parts, labels: Tensor) -> Tensor | None:
    """A later input that is the labels, one step behind."""
    later = [it for it in tensors_in(parts).values() if it.shape == labels.shape][::-1]
    for it in later if len(parts) > 1 and labels.ndim == 2 else []:
        is_next = (it[:, 1:].to(labels.device) == labels[:, :-1]) | (labels[:, :-1] == UNSCORED)
        is_named = it is parts.get("decoder_input_ids")
        if is_named or it is not _ids(parts) and is_next.all() and len(torch.unique(it)) > 2:
            return it
    return None


def _numbers(labels: Any) -> Tensor | None:
    try:
        return None if labels is None else torch.as_tensor(parts_of(labels)[0])
    except (TypeError, ValueError, KeyError):
        return None


def _are_distributions(labels: Tensor) -> bool:
    """Whether each row is one, though it be rounded to two decimals."""
    slack = min(0.006 * labels.shape[1], 0.2)
    is_near = (labels.double().sum(1) - 1).abs() < slack
    return labels.shape[1] > 1 and bool((labels >= 0).all() and is_near.all())


def _are_smoothed(labels: Tensor) -> bool:
    values = torch.unique(labels.double())
    return len(values) == 2 and bool(0 < values[0] < 0.5 and abs(values.sum() - 1) < 1e-3)


def _shaped(wanted: torch.Size, labels: Tensor) -> Tensor:
    """`labels` with that shape, from which theirs may differ in axes of length 1."""
    if [it for it in wanted if it != 1] != [it for it in labels.shape if it != 1]:
        raise ValueError(
            f"the module's outputs call for labels of shape {tuple(wanted)}, and these have "
            f"{tuple(labels.shape)}"
        )
    return labels.reshape(wanted)
