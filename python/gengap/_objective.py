"""The losses that PyTorch computes for a module.

One class or a few quantities for each example are the extension's to score. Any other task has a
loss of its own, and the extension is told only sums.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from . import _native
from ._inputs import Parts, parts_of, tensors_in
from ._padding import UNSCORED, check_frames, check_padding, in_loss, masked_steps

NO_DISTRIBUTIONS = 'soft labels must sum to 1; give task="multi-label" or task="regression"'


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

    def note(self, outputs: Tensor, labels: Tensor) -> None:
        """Takes in a batch, for `check_noted`."""

    def check_noted(self) -> None:
        """Refuses labels that only the whole set, which was noted last, shows to be misread."""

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
    # For each class: how often it was noted as a label, the loss there, and its chance anywhere.
    _sums: Tensor | None = None
    # How often it was a label in the first set.
    _trained: Tensor | None = None
    has_tokens = True

    def labels(self, inputs: Any, labels: Any) -> Tensor:
        parts, is_causal = parts_of(inputs), self.task == "causal-lm"
        is_derived = is_causal and labels is None
        found = super().labels(inputs, token_ids(inputs) if is_derived else labels).long()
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
        elif (ids := token_ids(inputs)) is not None and ids.shape == found.shape:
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

    def note(self, outputs: Tensor, labels: Tensor) -> None:
        scores = outputs.movedim(self.axis, -1).flatten(0, -2)
        is_scored = (labels := labels.flatten()) != UNSCORED
        chances, labels = scores[is_scored].softmax(1), labels[is_scored]
        losses = -chances.gather(1, labels[:, None])[:, 0].clamp(min=1e-30).log()
        sums = (labels.bincount(it, chances.shape[1]) for it in (torch.ones_like(losses), losses))
        found = torch.stack([it.cpu().double() for it in (*sums, chances.sum(0))])
        self._sums = found if self._sums is None else self._sums + found

    def check_noted(self) -> None:
        """Refuses a label that a trained module shuns, as it does its loss's `ignore_index`."""
        if self._sums is None:
            return
        (counts, losses, chances), self._sums = self._sums, None
        total, classes = counts.sum(), len(counts)
        is_likely = counts > max(20, total / 10)
        is_likely[[it for it in (0, self.padding) if it is not None and 0 <= it < classes]] = True
        # A later set may have more of a label that is rare in the first.
        is_likely &= True if self._trained is None else self._trained == 0
        self._trained = counts if self._trained is None else self._trained
        is_shunned = (counts >= 5) & (chances < counts / 5) & (chances < total / classes / 2)
        are_others_learnt = losses.sum() - losses < (total - counts) * math.log(max(2, classes - 1))
        for label in (is_likely & is_shunned & are_others_learnt).nonzero():
            raise ValueError(
                f"the module never predicts the label {label.item()}, as if its loss "
                f"ignored it; give {UNSCORED} in its place, or give the loss as a function"
            )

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
        if not are_distributions(found.flatten(0, -2)):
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
        if not are_distributions(labels):
            raise ValueError(NO_DISTRIBUTIONS)
        return F.cross_entropy(outputs, labels.to(outputs), reduction="none")


@dataclass
class MultiLabel(Objective):
    """A logistic loss for each of an example's labels."""

    # The first labels, where only they show this task.
    guessed_from: Tensor | None = None
    task = "multi-label"

    def check_are_logits(self, outputs: Tensor) -> None:
        """Refuses first outputs that follow the flags, unless the task was named."""
        if self.guessed_from is not None:
            flags = self.guessed_from[: len(outputs)].flatten().cpu()
            if len(flags) == outputs.numel():
                known = flags >= 0
                _native.check_logits(
                    outputs.flatten()[known].tolist(), flags[known].long().tolist()
                )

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


def token_ids(inputs: Any) -> Tensor | None:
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
        if is_named or it is not token_ids(parts) and is_next.all() and len(torch.unique(it)) > 2:
            return it
    return None


def are_distributions(labels: Tensor) -> bool:
    """Whether each row is one, though it be rounded to two decimals."""
    slack = min(0.006 * labels.shape[1], 0.2)
    is_near = (labels.double().sum(1) - 1).abs() < slack
    return labels.shape[1] > 1 and bool((labels >= 0).all() and is_near.all())


def _shaped(wanted: torch.Size, labels: Tensor) -> Tensor:
    """`labels` with that shape, from which theirs may differ in axes of length 1."""
    if [it for it in wanted if it != 1] != [it for it in labels.shape if it != 1]:
        raise ValueError(
            f"the module's outputs call for labels of shape {tuple(wanted)}, and these have "
            f"{tuple(labels.shape)}"
        )
    return labels.reshape(wanted)
