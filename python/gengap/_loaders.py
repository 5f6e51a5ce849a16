"""Which examples a DataLoader gives, and in what order."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

TORCH_DATA = "torch.utils.data"
KEPT = ("num_workers", "collate_fn", "worker_init_fn", "multiprocessing_context")


@dataclass
class Settled:
    """A loader, or what gives the same examples."""

    batches: Any
    # 0 if it is not known.
    count: int = 0
    # Whether the order of the examples is left to chance.
    is_shuffled: bool = False
    # Whether every pass gives the same examples.
    is_repeatable: bool = False
    # Whether a sampler may have put them in another order than whoever listed them expects.
    is_reordered: bool = False
    # Their places in the loader's data set.
    keys: list[Any] | None = None


def settled(loader: Any) -> Settled:
    """The examples that a loader's sampler picks, each once. Call it with the random state kept.

    Shuffling and a dropped last batch belong to training, and would make the measures vary. A
    subclass with its own way to iterate is only read through it.
    """
    data, dataset = sys.modules[TORCH_DATA], loader.dataset
    if isinstance(dataset, data.IterableDataset):
        return Settled(loader)
    is_own = any(
        getattr(type(loader), name) is not getattr(data.DataLoader, name)
        for name in ("__iter__", "_get_iterator")
    )
    batcher = loader.batch_sampler
    is_batched = type(batcher) is data.BatchSampler
    sampler = batcher.sampler if is_batched else loader.sampler if batcher is None else batcher
    if is_own and isinstance(sampler, Iterator):
        return Settled(loader)
    # A shard is one process's share of the work, and the examples are those of all.
    is_shard = type(sampler) is data.DistributedSampler and not is_own
    drawn = list(range(len(dataset)) if is_shard else sampler)
    keys = _flat(drawn)
    again = keys if is_shard or isinstance(sampler, Iterator) else _flat(sampler)
    distinct, is_shuffled = set(keys), keys != again
    is_uniform = type(sampler) is data.RandomSampler
    is_weighted = isinstance(sampler, data.WeightedRandomSampler) and len(keys) < len(dataset)
    if len(distinct) < len(keys) or is_weighted or not (is_uniform or distinct == set(again)):
        raise ValueError(
            f"this loader's {type(sampler).__name__} repeats examples or favours some, so they are "
            "no sample of its data; give loader.dataset, or a loader without that sampler"
        )
    is_reordered = is_shuffled or keys != sorted(keys)
    if is_own:
        return Settled(loader, is_shuffled=is_shuffled, is_reordered=is_reordered, keys=keys)
    kept = {name: getattr(loader, name) for name in KEPT}
    if batcher is not None and not is_batched:
        steady = data.DataLoader(dataset, batch_sampler=drawn, **kept)
        return Settled(steady, len(keys), is_shuffled, True, is_reordered, keys)
    if not is_batched and drawn != keys:
        steady = data.DataLoader(dataset, None, sampler=drawn, **kept)
        return Settled(steady, len(keys), is_shuffled, True, is_reordered, keys)
    keys = sorted(keys) if is_shuffled else keys
    is_reordered = sampler.shuffle if is_shard else is_reordered and keys != [*range(len(dataset))]
    is_tensors = type(dataset) is data.TensorDataset and len(dataset.tensors) == 2
    if is_tensors and loader.collate_fn is data.default_collate and keys == [*range(len(dataset))]:
        return Settled(tuple(dataset.tensors), is_reordered=is_reordered)
    size = batcher.batch_size if is_batched else None
    steady = data.DataLoader(dataset, size, sampler=keys, **kept)
    return Settled(steady, len(keys) if is_batched else 0, False, True, is_reordered, keys)


def _flat(drawn: Any) -> list[Any]:
    """The keys in a sampler's draws, each of which is one key or a batch of them."""
    draws = (np.asarray(it).tolist() if hasattr(it, "tolist") else it for it in drawn)
    return [key for it in draws for key in (it if isinstance(it, list | range) else [it])]
