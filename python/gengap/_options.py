"""The keywords of each function. They are the long options, which `gengap COMMAND --help` explains.

None leaves an option at its default, and a list stands for values with commas between them.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

PathLike: TypeAlias = str | os.PathLike[str]
# A name, a path, an (x, y) pair, a data frame, a Dataset, or a DataLoader or other batches.
Data: TypeAlias = Any
# A live module also takes a function of outputs and labels, with one value for each example.
Loss: TypeAlias = Literal["cross-entropy", "squared"] | Callable[[Any, Any], Any]
Missing: TypeAlias = Literal["drop-rows", "mean"]
Normalize: TypeAlias = Literal["auto", "none", "pixels", "standard"]
# All but the first two are for live modules.
Task: TypeAlias = Literal[
    "classification", "regression", "tokens", "causal-lm", "soft-labels", "multi-label"
]


class Common(TypedDict, total=False):
    threads: int | None
    quiet: bool


class Writing(Common, total=False):
    out: PathLike | None
    overwrite: bool


class Tables(TypedDict, total=False):
    delimiter: str | None
    sheet: str | None
    header: bool | Literal["yes", "no"] | None


class Reading(Common, Tables, total=False):
    na: str | Iterable[str] | None
    spelling: Literal["exact", "loose"] | None
    allow_new_categories: bool
    label: str | int | None
    ignore: Iterable[str | int]
    task: Task | None
    normalize: Normalize
    missing: Missing | None


class PredictOptions(Reading, total=False):
    features: Any
    image_size: int | None
    range: Sequence[float] | None


class Choosing(Reading, Writing, total=False):
    keep: Iterable[str | int]
    allow_repeats: bool
    group: str | int | None
    groups: Any
    test_groups: Any
    image_size: int | None
    shuffled: bool
    test: Data
    test_fraction: float | None
    classes: Iterable[str | int]
    limit: int | None
    random_labels: float
    symmetrize: bool
    delta: float
    range: Sequence[float] | None


class Measuring(Choosing, total=False):
    init: Any
    trust_init: bool
    loss: Loss | None
    seed: int | None
    margin: float | None
    only: Iterable[str] | None
    all: bool
    tolerance: float | None
    eigenvalues: int | None
    engine: Literal["native", "torch"] | None
    batch_size: int


class MeasureOptions(Measuring, total=False):
    budget: float | None
    arch: str | None
    dropout: float | None
    example: Any
    select: str | Iterable[str] | None
    unlabeled: Data
    settings: Mapping[str, Any] | None
    parameters: str | Iterable[str] | None
    text: str | Iterable[str] | None
    output: int | str | None


class TrainOptions(Measuring, total=False):
    dropout: float | Literal["auto"]
    dropout_layers: Literal["top", "all"]
    dropout_form: Literal["sampled", "explicit"]
    epochs: int | None
    stop_loss: float | None
    optimizer: Literal["sgd", "adam"]
    lr: float
    momentum: float
    weight_decay: float
    lr_decay: float | None
    lr_decay_every: int | None
    cosine: bool
    augment: str | None
    no_shuffle: bool
    control: bool
    no_bias: bool
    device: Any


class CertifyOptions(TrainOptions, total=False):
    prior_fraction: float
    features: Any
    certificate: Literal["holdout", "pac-bayes", "disintegrated"] | None
    text: str | Iterable[str] | None
    via: PathLike | None
    unlabeled: Data
    data_groups: Any
    smoothing: float
    posterior_layers: int | None
    posterior_epochs: int | None
    best_of: int
    output: int | str | None
    columns: Sequence[str | int] | None


class VerifyOptions(Common, total=False):
    data: Data
    test: Data
    holdout: Data
    model: PathLike | None
    features: Any
    groups: Any
    test_groups: Any


class CompareOptions(Reading, Writing, total=False):
    group: str | int | None
    groups: Any
    baseline: str | None
    range: Sequence[float] | None
    delta: float
    loss: Callable[[Any, Any], Any] | None
    allow_repeats: bool
    arch: str | None


class SenseOptions(Writing, total=False):
    allow_repeats: bool
    test: Any
    rank: int | None
    dropout: float | Literal["auto"]
    ridge: float | None
    solver: Literal["als", "sgd"]
    epochs: int | None
    lr: float | None
    batch_size: int | None
    seed: int


class CompleteOptions(SenseOptions, Tables, total=False):
    exact_ids: bool
    test_fraction: float | None
    columns: Sequence[str | int] | None
    missing: Missing | None
    range: Sequence[float] | None
    no_bias: bool
    bias_ridge: float | None
    no_implicit: bool
    implicit_ridge: float | None
    delta: float


class SweepOptions(Common, total=False):
    executor: Literal["local", "slurm", "dask"]
    scheduler: PathLike | None
    jobs: int | None
    detach: bool
    overwrite: bool
    dry_run: bool


class RankOptions(Common, Tables, total=False):
    target: str | None
    settings: Iterable[str]
    max_train_error: float | None
    max_train_loss: float | None
    test_examples: int | None
    min_pairs: int | None
    resamples: int | None
    seed: int
    measures: Mapping[str, Callable[[Any], float]] | None
    data: Data
    test: Data


class ReportOptions(RankOptions, total=False):
    figures: PathLike | None
