"""The dropout network as scikit-learn estimators."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np

from ._errors import needed

needed("sklearn", "sklearn")

from scipy.special import expit, softmax  # noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.metaestimators import available_if  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

from ._arrays import Array, array, is_sparse  # noqa: E402
from ._call import call  # noqa: E402
from ._examples import Frame  # noqa: E402
from ._networks import Network, train  # noqa: E402

__all__ = ["DropoutClassifier", "DropoutRegressor"]

# Bytes become floats, so that they are not taken for pixels.
_INPUTS = {"accept_sparse": "csr", "dtype": [np.float32, np.float64]}


class _DropoutNetwork(BaseEstimator):
    run_: Network
    # The names of the run's columns, where it reads a table.
    _columns: Sequence[str] = ()

    def __init__(
        self,
        arch: str = "mlp:100",
        *,
        dropout: float | str | None = None,
        dropout_form: str = "sampled",
        loss: str | None = None,
        epochs: int = 100,
        stop_loss: float | None = None,
        optimizer: str = "adam",
        lr: float = 0.001,
        momentum: float = 0.9,
        weight_decay: float = 0.0,
        batch_size: int = 64,
        cosine: bool = False,
        no_bias: bool = False,
        normalize: str = "standard",
        only: Sequence[str] | None = None,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.arch = arch
        self.dropout = dropout
        self.dropout_form = dropout_form
        self.loss = loss
        self.epochs = epochs
        self.stop_loss = stop_loss
        self.optimizer = optimizer
        self.lr = lr
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.cosine = cosine
        self.no_bias = no_bias
        self.normalize = normalize
        self.only = only
        self.threads = threads
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _train(self, x: Any, y: Array, task: str) -> None:
        options = self.get_params()
        seed = options.pop("random_state")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        options |= {"seed": seed, "task": task, "test_fraction": 0, "keep": "*", "quiet": True}
        if self.dropout is None:
            options["dropout"] = 0 if self.arch.strip().lower() == "linear" else 0.1
        is_table = not is_sparse(x) and y.size == len(y)
        # A table keeps its columns' names, and the last digits of times.
        is_fine = is_table and (np.abs(x - x.astype(np.float32)).max(0) > 1e-3 * x.std(0)).any()
        has_words = y.dtype.kind in "OU" and task == "classification"
        numbers = range(1, x.shape[1] + 1) if is_fine or has_words else ()
        names = getattr(self, "feature_names_in_", numbers)
        self._columns = [*map(str, names)] if is_table and "label" not in names else ()
        options |= {"spelling": "exact", "na": ""} if has_words else {}
        options["label"] = "label" if self._columns else None
        self.run_ = train(self._table(x, y) or (x, y), **options)
        self.run_._folder.hold()

    def _table(self, x: Any, y: Array | None = None) -> Frame | None:
        return (
            Frame(dict(zip(self._columns, array(x).T, strict=True)), y) if self._columns else None
        )

    def _outputs(self, x: Any) -> Array:
        check_is_fitted(self)
        x = validate_data(self, x, reset=False, **_INPUTS)
        # A fold may lie far from the others, so its scale is not checked.
        options: Any = {"normalize": self.run_.spec.get("normalize"), "threads": self.threads}
        return self.run_.outputs(self._table(x) or x, quiet=True, **options).astype(float)


class DropoutClassifier(ClassifierMixin, _DropoutNetwork):
    """A ReLU network with dropout on its top hidden layer.

    The parameters are those of `gengap.train`, with `random_state` for its seed, and with defaults
    that suit tables: `dropout` is 0.1 where there is a hidden layer.
    All of the data is trained on. After `fit`, `run_` is the `gengap.Network`,
    with its measures.
    """

    # Each class's place among the run's, where those are words, which it sorts in its own way.
    _order: list[int] | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Trains the network and measures it."""
        x, y = validate_data(self, X, y, **_INPUTS)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError("a classifier needs two classes, and y has one class")
        self._order = None
        self._train(x, y, "classification")
        if isinstance(self.classes_[0], str):
            names, _ = call("classes", {"model": self.run_.folder})
            if len(names) < len(self.classes_):
                raise ValueError(
                    "two classes are one number, or differ only in the spaces around them"
                )
            self._order = [names.index(it.strip()) for it in self.classes_]
        return self

    def decision_function(self, X: Any) -> Array:
        """The logits; with two classes, the second's lead over the first."""
        outputs = self._outputs(X)
        if self._order:
            outputs = (outputs if outputs.shape[1] > 1 else outputs * [-0.5, 0.5])[:, self._order]
        if outputs.shape[1] == 2:
            outputs = np.diff(outputs)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def predict(self, X: Any) -> Array:
        """The class of each example."""
        scores = self.decision_function(X)
        return np.asarray(self.classes_[scores.argmax(1) if scores.ndim > 1 else 1 * (scores > 0)])

    @available_if(lambda self: self.loss != "squared")
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class. The squared loss gives none."""
        scores = self.decision_function(X)
        found = softmax(scores, 1) if scores.ndim > 1 else expit(np.stack([-scores, scores], 1))
        return np.asarray(found)


class DropoutRegressor(RegressorMixin, _DropoutNetwork):
    """As `DropoutClassifier`, for one or more real targets and the squared loss."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Trains the network and measures it."""
        x, y = validate_data(self, X, y, multi_output=True, y_numeric=True, **_INPUTS)
        self._train(x, y, "regression")
        return self

    def predict(self, X: Any) -> Array:
        """The targets of each example."""
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs
