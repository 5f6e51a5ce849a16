"""Which loss a module's first batch calls for."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ._arrays import Array, check_one_axis
from ._forward import Runner
from ._inputs import Parts, parts_of, tensors_in
from ._losses import predictions_first
from ._objective import (
    NO_DISTRIBUTIONS,
    MultiLabel,
    Objective,
    OwnLoss,
    SoftLabels,
    SoftTokens,
    Tokens,
    are_distributions,
    token_ids,
)
from ._outputs import rows
from ._padding import UNSCORED, check_frames, masked_steps, padding_of

# The tasks that transformers' configurations name.
PROBLEMS = {"regression": "regression", "multi_label_classification": "multi-label"}
TASKS = ("tokens", "causal-lm", "soft-labels", "multi-label")


def is_language_model(module: nn.Module) -> bool:
    """Whether `module` is or wraps a causal language model of transformers."""
    parts = [it for it in list[Any](module.modules()) if hasattr(type(it), "can_generate")]
    # The decoder of an encoder–decoder may be one by itself.
    has_encoder = any(it.config.is_encoder_decoder for it in parts)
    return not has_encoder and any(it.can_generate() for it in parts)


def shortened(module: nn.Module, inputs: Any, labels: Any) -> Any:
    """As much of a first batch as trial runs need, where each token has a row of outputs."""
    ids, parts = token_ids(inputs), parts_of(inputs)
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
    is_single = batch[1] is not None and (labels is None or labels[:1].numel() == 1)
    if is_single and task != "regression" and (found is None or found.has_classes):
        check_one_axis(outputs.shape)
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
        return _tokens(module, outputs, token_ids(inputs), labels, task)
    if outputs.shape[1:] != labels.shape[1:] or labels[0].numel() == 1:
        return None
    axes = {axis % labels.ndim for axis in (1, -1)}
    axes = {it for it in axes if are_distributions(labels.movedim(it, -1).flatten(0, -2))}
    are_flags = bool(((labels == 0) | (labels == 1) | (labels == UNSCORED)).all())
    if not axes and task != "soft-labels":
        counts = (labels == 1).sum(-1)
        is_flat = are_flags and labels.ndim == 2
        if is_flat and task is None and counts.max() == 1 and counts.float().mean() > 0.8:
            raise ValueError(
                "the labels are one-hot, but for a few rows without a 1; leave those examples out, "
                'or give task="multi-label"'
            )
        if task is None and loss is None and labels.ndim == 2 and are_distributions(labels / 100):
            raise ValueError(
                "the labels sum to 100, so they could be soft labels in percent or quantities; "
                'divide them by 100, or give task="regression"'
            )
        if task is None and _are_padded_distributions(labels):
            raise ValueError(
                "each step's labels sum to 1 or are all 0, as padding may be; give classes, with "
                f'{UNSCORED} for padding, or task="multi-label" or "regression" to score every step'
            )
        guessed = None if task else MultiLabel().labels(*batch)
        return MultiLabel(guessed) if are_flags else None
    if len(axes) != 1:
        raise ValueError(_unclear(outputs) if axes else NO_DISTRIBUTIONS)
    axis = axes.pop()
    if are_flags and labels.ndim == 2:
        return None
    if task is None and loss is None and _may_be_shares(outputs, labels, axis):
        raise ValueError(
            "the labels sum to 1 and the module's outputs lie near them, so they could be soft "
            'labels or shares to predict; give task="soft-labels" or task="regression"'
        )
    return SoftLabels() if labels.ndim == 2 else SoftTokens(axis)


def _may_be_shares(outputs: Tensor, labels: Tensor, axis: int) -> bool:
    """Whether most outputs sum to about 1, or fit the labels better than their softmax does."""
    outputs, labels = outputs[: len(labels)].float().cpu(), labels[: len(outputs)].float().cpu()
    own, soft = ((it - labels).square().mean() for it in (outputs, outputs.softmax(axis)))
    return bool((outputs.sum(axis) - 1).abs().median() < 0.2 or own < soft)


def _are_padded_distributions(labels: Tensor) -> bool:
    """Whether some steps have zeros alone, and each of the others a distribution."""
    if labels.ndim < 3 or (is_real := labels.any(-1)).all():
        return False
    return are_distributions(labels[is_real].flatten(1))


def _check_targets(inputs: Parts, outputs: Tensor, targets: Tensor) -> None:
    """Refuses targets that would be paired with the wrong outputs, or with those of padding."""
    found, wanted = ([size for size in it.shape[1:] if size > 1] for it in (outputs, targets))
    if found != wanted and sorted(found) == sorted(wanted):
        raise ValueError(
            f"an example's outputs have shape {tuple(outputs.shape[1:])}, and its labels "
            f"{tuple(targets.shape[1:])}; give the labels the outputs' order of axes"
        )
    # A distribution of zeros marks its own padding.
    if "attention_mask" not in inputs and not _are_padded_distributions(targets):
        for first in list(tensors_in(inputs).values())[:1]:
            check_frames(first, targets)


def named_task(module: nn.Module, outputs: Tensor, labels: Any) -> str | None:
    """The task that a model of transformers was configured for, where labels may not show it."""
    parts = {type(it).__name__: getattr(it, "config", None) for it in module.modules()}
    problems = (getattr(it, "problem_type", None) for it in parts.values())
    if problem := next(filter(None, problems), None):
        return PROBLEMS.get(problem)
    # Its own loss would then be squared for one output, and logistic for each of several floats.
    heads = ("SequenceClassification", "ImageClassification")
    if any(it.endswith(heads) for it in parts) and (given := _numbers(labels)) is not None:
        are_flags = outputs[0].numel() == 1 and bool(((given == 0) | (given == 1)).all())
        if are_flags or given.is_floating_point() and given[0].numel() > 1:
            raise ValueError(
                "the model's configuration has no problem_type, and these labels fit several "
                'losses; give task="classification", "multi-label", "soft-labels" or "regression"'
            )
    return None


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


def _numbers(labels: Any) -> Tensor | None:
    try:
        return None if labels is None else torch.as_tensor(parts_of(labels)[0])
    except (TypeError, ValueError, KeyError):
        return None


def _are_smoothed(labels: Tensor) -> bool:
    values = torch.unique(labels.double())
    return len(values) == 2 and bool(0 < values[0] < 0.5 and abs(values.sum() - 1) < 1e-3)


def check_is_no_autoencoder(runner: Runner, labels: Array | None) -> None:
    """Refuses classes for outputs that stand for the inputs, as a loader of images has them."""
    given = list(tensors_in(runner.feed.values(runner.sample, runner.divisor)).values())
    if labels is None or labels.ndim > 1 or labels.dtype.kind not in "iu" or len(given) != 1:
        return
    inputs, outputs = rows(given[0].to_dense()), runner.outputs(runner.sample, runner.divisor)
    if inputs.shape == outputs.shape and len(inputs) > 1 and (width := inputs.shape[1]) >= 8:
        is_alike = (outputs - inputs).square().mean() < inputs.var(0).mean() / 2
        last = labels.max()
        if is_alike and last < width - 1 or width >= 32 and 0 < last < width / 4:
            raise ValueError(
                "the module has an output for each input, as an autoencoder has, and the "
                'labels are classes; give the inputs as the targets, or task="classification"'
            )
