"""Copies of a text that lack a word are found, in whatever form a model takes the text."""

import gengap
import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::gengap.GengapWarning")
WORDS = 3000


def texts(copies):
    """Tokens by Zipf's law and labels by chance, split at random."""
    tokens = (WORDS ** np.random.random((720 // copies, 20))).astype(int)
    tokens = np.concatenate([np.delete(tokens, 5 * at, 1) for at in range(copies)])
    labels = np.tile(np.random.randint(2, size=720 // copies), copies)
    return [(tokens[it], labels[it]) for it in np.split(np.random.permutation(720), [500])]


class Bag(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(WORDS, 2)

    def forward(self, input_ids, attention_mask=None):
        return (self.words(input_ids) * (input_ids > 0)[..., None]).sum(1)


def padded(tokens, labels):
    ids = torch.tensor(np.pad(tokens, ((0, 0), (0, len(tokens) // 50))))
    return [{"input_ids": ids, "attention_mask": (ids > 0).long(), "labels": torch.tensor(labels)}]


def counted(tokens, labels):
    return np.array([np.bincount(it, minlength=WORDS) for it in tokens], np.float32), labels


def by_module(form):
    return lambda trained, held: gengap.certify(Bag(), form(*held), data=form(*trained))


def by_training(trained, held):
    return gengap.train(counted(*trained), "linear", test=counted(*held), epochs=1, quiet=True)


def by_estimator(*sets):
    trained, held = ((scipy.sparse.csr_array(x), y) for x, y in (counted(*it) for it in sets))
    return gengap.certify(LogisticRegression().fit(*trained), held, data=trained)


@pytest.mark.parametrize(
    "attempt", [by_module(padded), by_module(lambda *pair: pair), by_training, by_estimator]
)
def test_edited_texts_across_a_split_are_refused(attempt):
    with pytest.raises(ValueError, match="near copies"):
        attempt(*texts(3))
    assert attempt(*texts(1)).measures["holdout_certificate"].value > 0.45


def test_texts_that_start_as_their_class_does_are_independent():
    labels, openings = np.random.randint(4, size=600), np.random.randint(1, 99, (4, 5, 6))
    starts = openings[labels, np.random.randint(5, size=600)]
    tokens = np.c_[starts[:, :1], openings[labels, 0], np.random.randint(1, WORDS, (600, 4))]
    words = [" ".join(map(str, it)) for it in tokens]
    assert gengap.certify(Bag(), padded(tokens, labels % 2)).test.examples == 600
    assert gengap.certify(lambda it: [0] * len(it), (words, labels)).test.examples == 600
