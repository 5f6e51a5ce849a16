"""The manual's two tables of test RMSE: beside myFM and Surprise, and by ingredient.

python benches/completion_accuracy.py [SET ...]
"""

import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from completion import ours, scored
from completion_data import Split, split
from completion_peers import myfm, surprise
from harness import print_table

INGREDIENTS = {
    "dropout alone, the paper's model": "--no-bias --no-implicit --ridge 0",
    "dropout, biases": "--no-implicit --ridge 0 --bias-ridge 8",
    "ridge, biases": "--no-implicit --dropout 0",
    "dropout, ridge, biases": "--no-implicit",
    "ridge, biases, implicit priors": "--dropout 0",
    "all four: the default": "",
}


def accuracy(sets: Sequence[Split]) -> None:
    contestants: dict[str, Callable[[Split], float]] = {
        "gengap, defaults": lambda data: ours(data).rmse,
        "myFM": myfm,
        "Surprise SVD, tuned": lambda data: surprise(data).rmse,
    }
    rows = [[name, *(f"{rmse(data):.4f}" for data in sets)] for name, rmse in contestants.items()]
    print_table(["test RMSE", *(data.name for data in sets)], rows)


def ingredients(sets: Sequence[Split]) -> None:
    records = {
        name: [scored(data, *its.split()) for data in sets] for name, its in INGREDIENTS.items()
    }
    baselines = [record["completion"]["baseline_test"] for record in next(iter(records.values()))]
    rows = [["biases alone", "", *(f"{scores['rmse']:.4f}" for scores in baselines)]]
    for name, options in INGREDIENTS.items():
        errors = (f"{record['test']['rmse']:.4f}" for record in records[name])
        rows.append([name, options and f"`{options}`", *errors])
    print_table(["test RMSE", "options", *(data.name for data in sets)], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        named = [split(name, Path(work)) for name in sys.argv[1:] or ["ml-100k", "ml-latest-small"]]
        accuracy(named)
        print()
        ingredients(named)
