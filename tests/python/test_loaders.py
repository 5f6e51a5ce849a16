"""A loader's examples are the ones that it gives."""

import gengap
import numpy as np
import pytest
import torch
from gengap import _batches
from torch import nn
from torch.utils import data as loading

X = torch.randn(200, 4, generator=torch.Generator().manual_seed(0))
Y = (X[:, 0] > 0).long()
SET = loading.TensorDataset(X, Y)


class Subclass(loading.DataLoader):
    pass


class Negating(loading.DataLoader):
    def __iter__(self):
        return ((-x, y) for x, y in super().__iter__())


class Stream(loading.IterableDataset):
    def __init__(self):
        self.pairs = zip(X, Y, strict=True)

    def __iter__(self):
        return self.pairs


def module():
    torch.manual_seed(0)
    return nn.Linear(4, 2)


@pytest.fixture(scope="module")
def run():
    return gengap.train((X, Y), "linear", only=["margin"], quiet=True)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"batch_size": 64, "shuffle": True, "drop_last": True}, range(200)),
        ({"sampler": loading.SequentialSampler(range(50))}, range(50)),
        ({"sampler": loading.RandomSampler(range(50))}, range(50)),
        ({"sampler": loading.SubsetRandomSampler(range(150, 200))}, range(150, 200)),
        ({"sampler": range(199, 99, -1)}, range(199, 99, -1)),
        ({"batch_sampler": [[5, 3], [9, 7, 8]]}, [5, 3, 9, 7, 8]),
    ],
)
@pytest.mark.parametrize("kind", [loading.DataLoader, Subclass])
def test_a_sampler_decides_the_examples(kind, options, rows, run):
    loader, rows = kind(SET, **options), list(rows)
    found = gengap.certify(module(), loader, engine="torch", quiet=True).test
    loss = nn.functional.cross_entropy(module()(X[rows]), Y[rows]).item()
    assert (found.examples, found.loss) == (len(rows), pytest.approx(loss, 1e-5))
    np.testing.assert_allclose(run.outputs(loader), run.outputs(X[rows]), atol=1e-5)


@pytest.mark.parametrize(
    "sampler",
    [
        loading.WeightedRandomSampler(1 + 20 * Y, 200),
        loading.WeightedRandomSampler(1 + 20 * Y, 50, replacement=False),
        loading.RandomSampler(SET, replacement=True),
        [*range(200), *range(50)],
    ],
)
def test_a_weighted_or_repeating_sample_is_refused(sampler):
    batched = loading.BatchSampler(sampler, 10, drop_last=False)
    for loader in [
        loading.DataLoader(SET, 10, sampler=sampler),
        Negating(SET, 10, sampler=sampler),
        loading.DataLoader(SET, batch_sampler=batched),
        loading.DataLoader(SET, None, sampler=batched),
    ]:
        with pytest.raises(ValueError, match="repeats examples or favours some"):
            gengap.certify(module(), loader)
        with pytest.raises(ValueError, match="repeats examples or favours some"):
            gengap.measure(module(), (X, Y), test=loader)


def test_a_loader_with_its_own_iteration_is_read_through_it(run):
    assert np.array_equal(run.predict(Negating(SET, 50)), run.predict(-X))
    with pytest.raises(ValueError, match="shuffles"):
        run.predict(Negating(SET, 50, shuffle=True))


@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize("kept", [1 << 28, 100])
def test_a_stream_that_can_be_read_once_loses_no_batch(engine, kept, monkeypatch):
    monkeypatch.setattr(_batches, "MOST_KEPT", kept)
    found, expected = (
        gengap.measure(module(), it, engine=engine, only=["margin"]) for it in (Stream(), (X, Y))
    )
    assert found.train == pytest.approx(expected.train)


def test_data_sets_must_number_their_classes_alike():
    def folder(*classes):
        found = loading.TensorDataset(torch.randn(40, 3), torch.arange(40) % len(classes))
        found.class_to_idx = {name: index for index, name in enumerate(classes)}
        return loading.DataLoader(loading.Subset(found, range(30)), 10)

    for call in (
        lambda train, test: gengap.measure(nn.Linear(3, 3), train, test=test, only=["margin"]),
        lambda train, test: gengap.train(train, "linear", test=test, epochs=1, only=["margin"]),
    ):
        with pytest.raises(ValueError, match="'c' has the index 2"):
            call(folder("a", "b", "c"), folder("a", "c"))
        assert call(folder("a", "b", "c"), folder("a", "b")).test.examples == 30


def test_a_shard_stands_for_the_examples_of_all_processes():
    sampler = loading.DistributedSampler(SET, num_replicas=3, rank=1)
    record = gengap.measure(model := module(), loading.DataLoader(SET, 16, sampler=sampler))
    assert record.train.error == pytest.approx((model(X).argmax(1) != Y).double().mean().item())


def test_a_list_of_single_examples_is_a_data_set():
    record = gengap.measure(model := module(), list(zip(X, Y.tolist(), strict=True)))
    assert record.train.loss == pytest.approx(nn.CrossEntropyLoss()(model(X), Y).item(), 1e-5)


def test_a_data_set_may_fill_one_tensor_for_every_example():
    x, y, model = torch.randn(100, 5), torch.randint(3, (100,)), nn.Linear(5, 3)

    class Refilling(loading.Dataset):
        buffer = torch.empty(5)

        def __len__(self):
            return 100

        def __getitem__(self, at):
            return self.buffer.copy_(x[at]), y[at]

    found = gengap.measure(model, Refilling(), only=["parameters"]).train.loss
    assert found == pytest.approx(nn.functional.cross_entropy(model(x), y).item(), 1e-5)


def test_a_middle_item_that_the_module_takes_as_labels_is_refused():
    class Scoring(nn.Linear):
        def forward(self, x, labels=None):
            logits = super().forward(x)
            return logits if labels is None else logits - 9 * nn.functional.one_hot(labels, 3)

    batch = torch.randn(100, 5), torch.randint(3, (100,)), torch.randint(2, (100,))
    with pytest.raises(ValueError, match="takes item 2 as 'labels'"):
        gengap.measure(Scoring(5, 3), [batch])


def test_an_examples_own_index_may_follow_its_label():
    model, indexed = nn.Linear(4, 2), loading.TensorDataset(X, Y, torch.arange(200))
    for engine in "native", "torch":
        loader = loading.DataLoader(indexed, 32, shuffle=True)
        found = gengap.measure(model, loader, only=["parameters"], engine=engine).train.loss
        assert found == pytest.approx(nn.functional.cross_entropy(model(X), Y).item(), 1e-5)
    with pytest.raises(ValueError, match="cannot run"):
        gengap.measure(model, loading.TensorDataset(X, Y, Y.flip(0)))
