"""A causal language model's certificates, with documents for the independent units."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._batches import LABEL_KEYS, Batches
from ._call import call, is_path
from ._conventions import follow
from ._dependence import check_is_causal
from ._errors import needed
from ._examples import are_texts
from ._forward import Runner
from ._held_out import Examples
from ._ids import groups_beside, read_ids
from ._loaders import Settled
from ._padding import LOSS_MASKS, UNSCORED, check_padding, in_loss, padding_of
from ._predictors import judged
from ._pretrained import LONGEST, READING, hub_options, load_module
from ._tasks import is_language_model
from ._unread import check_beside_tokens
from ._untouched import evaluating

SMOOTHING = 0.01
# The logits of this many tokens are turned into 64 bits at a time.
ROWS = 128
READ = ("input_ids", "labels", "attention_mask", *LOSS_MASKS)


def certify_language(model: Any, options: dict[str, Any]) -> Any:
    share, holdout = options.pop("smoothing", SMOOTHING), options.pop("holdout")
    if not 0 < share < 1:
        raise ValueError(f"smoothing must lie between 0 and 1, not {share}")
    groups, name = options.pop("groups", None), f"{type(model).__name__} (module in memory)"
    ids = {}
    if is_path(holdout):
        if Path(holdout).suffix.lower() == ".txt":
            raise ValueError(
                f"{holdout}: one text is one document; give a table with a row for each"
            )
        reading = {it: options.pop(it, None) for it in (*READING, "group")}
        table = call("texts", reading | {"data": holdout, "quiet": True})[0]
        holdout, groups = [" ".join(row) for row in table["texts"]], table["groups"] or groups
        ids = read_ids(table)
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
    documents = _documents(model, holdout)
    size = min(getattr(model.config, "max_position_embeddings", None) or LONGEST, LONGEST)
    with evaluating(model), torch.no_grad():
        runner = Runner(model, {"input_ids": max(documents, key=len)[None, : min(size, 64), 0]}, 1)
        check_is_causal(runner, "input_ids", -1)
        scores = np.array([_scores(model, it, size, share) for it in documents])
    errors, losses, unsmoothed, tokens = scores.T
    if not np.isfinite(unsmoothed).all():
        raise ValueError("the model gives some token no probability, so its loss is not finite")
    examples = Examples(
        [" ".join(map(str, it[:, 0].tolist())) for it in documents],
        losses,
        None if groups is None else groups_beside(groups, holdout),
        ids,
    )
    if options.get("data") is not None:
        raise ValueError("a language model's training texts cannot be compared; leave out data")
    options |= {
        "name": name,
        "language": (tokens[0], share),
        "unsmoothed": unsmoothed,
        "task": "regression",
        "inputs": examples.compared(examples, False),
    }
    return judged("predictions", {"error": errors, "cross-entropy": losses}, examples, options)


def _batch(model: Any, given: Any) -> Mapping[str, Any]:
    """A document or a batch of them, as `input_ids` with any `labels` and `attention_mask`."""
    if isinstance(given, tuple | list) and given and isinstance(given[0], Tensor) and given[0].ndim:
        follow(model, [batches := Batches(Settled([given]))], 1)
        if not isinstance(given := batches.first_whole(1), Mapping):
            return dict(zip(("input_ids", "labels")[: len(given)], given, strict=True))
    return given if isinstance(given, Mapping) else {"input_ids": given}


def _lengths(tokens: Any) -> list[int] | int | None:
    """That of a row of numbers, or that of each of several rows."""
    is_row = isinstance(tokens, list) or getattr(tokens, "ndim", 0) > 0
    if not is_row or not len(tokens) or isinstance(tokens[0], str):
        return None
    return [len(it) for it in tokens] if np.ndim(tokens[0]) else len(tokens)


def _documents(model: Any, given: Any) -> list[Tensor]:
    """Each document's tokens, in a column beside their labels."""
    documents, unmasked = [], defaultdict[int, list[Tensor]](list)
    for batch in (_batch(model, it) for it in ([given] if isinstance(given, Mapping) else given)):
        for name in (it for it in LABEL_KEYS if it in batch and it != "labels"):
            if _lengths(batch[name]) == _lengths(batch["input_ids"]):
                raise ValueError(f"give labels that are unshifted, in place of {name}")
        ids = batch["input_ids"]
        others = (it for it in batch if it not in READ)
        check_beside_tokens(it for it in others if _lengths(batch[it]) == _lengths(ids))
        columns = {"labels": ids} | {name: batch[name] for name in READ if name in batch}
        is_one = not len(ids) or not np.ndim(ids[0])
        for row in [columns.values()] if is_one else zip(*columns.values(), strict=True):
            tensors = (torch.as_tensor(it).long().cpu().flatten() for it in row)
            own = dict(zip(columns, tensors, strict=True))
            tokens, labels = own["input_ids"], in_loss(own, own["labels"])
            if tokens.shape != labels.shape or ((labels != tokens) & (labels != UNSCORED)).any():
                raise ValueError(f"a token's label must be that token or {UNSCORED}, unshifted")
            document = torch.stack([tokens, labels], 1)
            if "attention_mask" in batch:
                document = document[own["attention_mask"] != 0]
            else:
                unmasked[len(document)].append(document)
            if (document[1:, 1] == UNSCORED).all():
                raise ValueError(
                    "a document has fewer than two tokens, or no label, so nothing is predicted"
                )
            documents.append(document)
    for alike in map(torch.stack, unmasked.values()):
        check_padding(alike[..., 0], alike[..., 1], padding_of(model))
    return documents


def _scores(model: Any, document: Tensor, size: int, share: float) -> tuple[float, ...]:
    """A document's mean error, smoothed loss and plain loss, and the number of logits."""
    tokens, labels = document.to(next(model.parameters()).device).unbind(1)
    count, errors, loss, plain = int((labels[1:] != UNSCORED).sum()), 0.0, 0.0, 0.0
    for start in range(0, len(tokens) - 1, size):
        targets = labels[start + 1 : start + size + 1]
        logits = model(input_ids=tokens[None, start : start + len(targets)]).logits[0]
        for rows, wanted in zip(logits.split(ROWS), torch.split(targets, ROWS), strict=True):
            rows, wanted = rows[wanted != UNSCORED], wanted[wanted != UNSCORED]
            own = rows.gather(1, wanted[:, None])
            # A tie is an error.
            errors += ((rows < own).sum(1) < rows.shape[1] - 1).sum().item()
            log_chance = own[:, 0].double() - rows.double().logsumexp(1)
            loss -= ((1 - share) * log_chance.exp() + share / rows.shape[1]).log().sum().item()
            plain -= log_chance.sum().item()
    return errors / count, max(loss, 0) / count, plain / count, logits.shape[1]
