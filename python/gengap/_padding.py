"""Padding that nothing marks, which would be scored as if it were tokens."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

UNSCORED = -100
LOSS_MASKS = ("loss_mask", "completion_mask", "assistant_masks")


def padding_of(module: nn.Module) -> int | None:
    """The token that a module's configuration or its embedding takes for padding."""
    configured = (
        getattr(getattr(it, "config", None), "pad_token_id", None) for it in module.modules()
    )
    embedded = (getattr(it, "padding_idx", None) for it in module.modules())
    return next((it for it in (*configured, *embedded) if isinstance(it, int)), None)


def in_loss(inputs: Mapping[Any, Any], labels: Tensor) -> Tensor:
    """`labels`, without those that a batch's mask of its loss leaves out."""
    for name in LOSS_MASKS:
        if name in inputs and (mask := torch.as_tensor(inputs[name])).shape == labels.shape:
            labels = labels.masked_fill((mask == 0).to(labels.device), UNSCORED)
    return labels


def masked_steps(inputs: Mapping[int | str, Any], labels: Tensor) -> Tensor | None:
    """Which labels the inputs' mask leaves out, if there are labels for each of its steps."""
    mask = inputs.get("attention_mask")
    if not isinstance(mask, Tensor) or mask.ndim != 2 or mask.shape != labels.shape[:2]:
        return None
    return (mask == 0).reshape(*mask.shape, *[1] * (labels.ndim - 2)).to(labels.device)


def _numbered(frames: Tensor) -> Tensor:
    """Examples × steps of whole numbers, which are equal where the values at those steps are."""
    values = frames.reshape(*frames.shape[:2], -1).cpu().double()
    weights = torch.arange(1.0, values.shape[2] + 1, dtype=torch.float64).cos()
    numbers: Tensor = torch.unique((values * weights).sum(2), return_inverse=True)[1]
    return numbers


def check_frames(inputs: Tensor, labels: Tensor) -> None:
    """As `check_padding`, for tokens or vectors with labels or targets for each step."""
    inputs = inputs[..., None] if inputs.ndim == 2 and inputs.dtype == torch.int64 else inputs
    steps = (it for it in (inputs, inputs.movedim(-1, 1)) if it.shape[:2] == labels.shape[:2])
    if inputs.ndim == 3 and (frames := next(steps, None)) is not None:
        is_unscored = (labels == UNSCORED).reshape(*labels.shape[:2], -1).all(2).cpu()
        check_padding(_numbered(frames), _numbered(labels).masked_fill(is_unscored, UNSCORED), None)


def check_padding(ids: Tensor, labels: Tensor, declared: int | None) -> None:
    """Refuses rows that are filled up with a token whose one label is scored. That token is the
    `declared` one, or else one that fills many rows and hardly repeats elsewhere."""
    for rows, marks in ((ids, labels), (ids.flip(1), labels.flip(1))):
        fills = (rows == rows[:, :1]).cummin(1).values
        is_filled = fills.sum(1) > 1
        if not is_filled.any():
            continue
        token = int(rows[is_filled, 0].mode().values)
        is_filled &= rows[:, 0] == token
        # It may be a real token too, as an unknown word or a text's start, which seldom repeats.
        repeats = (rows[:, 1:] == token) & (rows[:, :-1] == token)
        inner, outer = ((repeats & it).sum() for it in (~fills[:, 1:], fills[:, 1:]))
        is_filler = 4 * inner < outer and is_filled.sum() > max(2, len(rows) // 4)
        # Where each label is the next token, the padding beside the text may have a real one.
        fills = fills & is_filled[:, None]
        scored = (
            set(it.tolist()) - {UNSCORED} for it in (marks[fills], marks[:, :-1][fills[:, 1:]])
        )
        if (token == declared or is_filler) and 1 in map(len, scored) and not fills.all():
            raise ValueError(
                "the sequences seem to be filled up with padding, which would be scored; give its "
                f"tokens the label {UNSCORED} or an attention_mask, or give the loss as a function"
            )
