"""A causal language model's certificates, with documents for the independent units."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ._call import call, is_path
from ._errors import needed
from ._examples import are_texts
from ._objective import is_language_model
from ._padding import check_padding, padding_of
from ._predictors import Examples, judged
from ._pretrained import LONGEST, READING, hub_options, load_module
from ._untouched import evaluating

SMOOTHING = 0.01
# The logits of this many tokens are turned into 64 bits at a time.
ROWS = 128


def certify_language(model: Any, options: dict[str, Any]) -> Any:
    share, holdout = options.pop("smoothing", SMOOTHING), options.pop("holdout")
    if not 0 < share < 1:
        raise ValueError(f"smoothing must lie between 0 and 1, not {share}")
    groups, name = options.pop("groups", None), f"{type(model).__name__} (module in memory)"
    if is_path(holdout):
        if Path(holdout).suffix.lower() == ".txt":
            raise ValueError(
                f"{holdout}: one text is one document; give a table with a row for each"
            )
        reading = {it: options.pop(it, None) for it in (*READING, "group")}
        table = call("texts", reading | {"data": holdout, "quiet": True})[0]
        holdout, groups = [" ".join(row) for row in table["texts"]], table["groups"] or groups
    if is_path(model):
        transformers, name = needed("transformers", "transformers"), str(model)
        name, model = (
            Path(name).name if Path(name).exists() else name,
            load_module(transformers, name),
        )
    if not is_language_model(model):
        raise ValueError(
            f"{name} is no causal language model; gengap.measure certifies it on its test data"
        )
    if are_texts(holdout):
        load = needed("transformers", "transformers").AutoTokenizer.from_pretrained
        tokenizer = load(model.name_or_path, **hub_options())
        holdout = tokenizer(list(holdout), verbose=False)["input_ids"]
    documents = list(_documents(holdout, padding_of(model)))
    size = min(getattr(model.config, "max_position_embeddings", None) or LONGEST, LONGEST)
    with evaluating(model), torch.no_grad():
        errors, losses, tokens = np.array([_scores(model, it, size, share) for it in documents]).T
    examples = Examples(
        [str(it.tolist()) for it in documents],
        losses,
        None if groups is None else np.asarray(groups),
    )
    if options.get("data") is not None:
        raise ValueError("a language model's training texts cannot be compared; leave out data")
    options |= {
        "name": name,
        "language": (tokens[0], share),
        "task": "regression",
        "inputs": examples.compared(examples, False),
    }
    return judged("predictions", {"error": errors, "cross-entropy": losses}, examples, options)


def _documents(given: Any, padding: int | None) -> Iterator[torch.Tensor]:
    """Each document's tokens, from a list of them or from padded batches."""
    for part in [given] if isinstance(given, Mapping) else given:
        tokens = torch.as_tensor(part["input_ids"] if isinstance(part, Mapping) else part)
        tokens = tokens.reshape(-1, tokens.shape[-1])
        mask = part.get("attention_mask") if isinstance(part, Mapping) else None
        if mask is None:
            check_padding(tokens, tokens, padding)
        masks = torch.ones_like(tokens) if mask is None else torch.as_tensor(mask).view_as(tokens)
        yield from (row[kept.bool()] for row, kept in zip(tokens, masks, strict=True))


def _scores(model: Any, tokens: torch.Tensor, size: int, share: float) -> tuple[float, float, int]:
    """A document's mean error and smoothed loss after its first token, and the logits' count."""
    if len(tokens) < 2:
        raise ValueError("a document has fewer than two tokens, so nothing in it is predicted")
    tokens, errors, loss = tokens.to(next(model.parameters()).device), 0.0, 0.0
    for start in range(0, len(tokens) - 1, size):
        targets = tokens[start + 1 : start + size + 1]
        logits = model(input_ids=tokens[None, start : start + len(targets)]).logits[0]
        for rows, wanted in zip(logits.split(ROWS), torch.split(targets, ROWS), strict=True):
            own = rows.gather(1, wanted[:, None])
            # A tie is an error, and an output that is no number has the worst loss.
            errors += ((rows < own).sum(1) < rows.shape[1] - 1).sum().item()
            chance = (own[:, 0].double() - rows.double().logsumexp(1)).exp().nan_to_num(0)
            loss -= ((1 - share) * chance + share / rows.shape[1]).log().sum().item()
    return errors / (len(tokens) - 1), max(loss, 0) / (len(tokens) - 1), logits.shape[1]
