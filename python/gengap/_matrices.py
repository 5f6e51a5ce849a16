"""Matrix completion and sensing."""

from functools import cached_property
from typing import Any, Unpack

import numpy as np

from . import _native
from ._arrays import Array, array, floats, in_one_order
from ._batches import Batches, is_pair
from ._call import is_path
from ._errors import warn
from ._examples import Pieces
from ._folder import Run, fit
from ._options import CompleteOptions, SenseOptions
from ._ratings import Form, Ratings, ids


class Factored(Run):
    @property
    def factors(self) -> tuple[Array, Array]:
        """U and V, each with a column for each factor, such that the model is U·Vᵀ."""
        rank, left, right = _native.factors(self.folder)
        u, v = (np.frombuffer(it, np.float32).reshape(-1, rank) for it in (left, right))
        return u, v


class Completion(Factored):
    """A completed matrix of ratings: its record, and its predictions, which add biases to U·Vᵀ."""

    _has_numeric_ids = (False, False)
    _form = Form()

    @cached_property
    def _model(self) -> _native.Recommender:
        return _native.Recommender(self.folder)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_model"}

    @property
    def users(self) -> list[Any]:
        """The users' ids, in the order of U's rows."""
        return [self._spelt(user, 0) for user in self._model.users()]

    @property
    def items(self) -> list[Any]:
        """The items' ids, in the order of V's rows."""
        return [self._spelt(item, 1) for item in self._model.items()]

    def predict(self, users: Any, items: Any) -> Array:
        """The rating of each user for each item, broadcast as NumPy does.

        An id that training lacked is predicted from the biases, with a warning.
        """
        pairs = np.broadcast_arrays(*map(array, in_one_order([users, items])))
        flat = ids(pairs[0].ravel()), ids(pairs[1].ravel())
        values, unseen = self._model.predict(*flat)
        if unseen:
            if not self.spec.get("exact_ids"):
                self._model.check_pairs(*flat)
            warn([f"in {unseen} of {pairs[0].size} pairs the user or item was unseen in training"])
        return np.frombuffer(values).reshape(pairs[0].shape)

    def recommend(self, user: Any, top: int = 10) -> list[tuple[Any, float]]:
        """The best `top` items that `user` has not rated, with their predicted ratings."""
        if top < 1:
            raise ValueError("top must be at least 1")
        (user,) = map(str, ids(array(user).ravel()))
        if not self._model.knows_user(user):
            warn([f"user {user!r} was unseen in training"])
        return [(self._spelt(item, 1), value) for item, value in self._model.recommend(user, top)]

    def _spelt(self, id: str, axis: int) -> Any:
        if not self._has_numeric_ids[axis]:
            return id
        return int(id) if id.lstrip("-").isdigit() else float(id)


class Sensing(Factored):
    """A matrix recovered from linear measurements: its record, and the matrix."""

    @property
    def matrix(self) -> Array:
        """M = U·Vᵀ."""
        u, v = self.factors
        return np.asarray(u.astype(float) @ v.T)

    def predict(self, a: Any) -> Array:
        """⟨A, M⟩ for each of the matrices `a`."""
        return np.tensordot(floats(array(a), "the matrices", np.float64), self.matrix, 2)


def complete(ratings: Any, **options: Unpack[CompleteOptions]) -> Completion:
    """Completes a matrix of ratings and measures it, as `gengap complete` does.

    Args:
        ratings: A data frame; a sparse matrix, whose stored entries are the ratings; a tuple
            (users, items, ratings); an array of such rows; a matrix with NaN for what is unknown;
            a path; or a set's name.
        **options: The command's long options. `test` takes the same forms as `ratings`.

    >>> fit = complete([(u, i, 1 + 4 * (u % 2 == i % 2)) for u in range(30) for i in range(20)])
    >>> fit.predict([0, 1], [0, 0]).round()
    array([5., 1.])
    """
    given: dict[str, Any] = {"ratings": ratings, **options}
    lent: dict[str, Ratings] = {}
    for name in ("ratings", "test"):
        if not is_path(given.get(name)) and (name == "ratings" or given.get(name) is not None):
            like = lent["ratings"].names if lent else ()
            lent[name] = Ratings(
                given[name], given.get("columns"), like, bool(given.get("missing"))
            )
            lent[name].check_like(lent["ratings"].form if "ratings" in lent else Form())
            given[name] = Ratings.name
    for own in lent.values():
        own.form.check_beside(given["ratings"], given.get("test"))
    completion = Completion(*fit("complete", given, lent))
    if "ratings" in lent:
        completion._has_numeric_ids = lent["ratings"].has_numeric_ids()
        completion._form = lent["ratings"].form
    return completion


def sense(measurements: Any, y: Any = None, **options: Unpack[SenseOptions]) -> Sensing:
    """Recovers a low-rank matrix M from y ≈ ⟨A, M⟩ and measures it, as `gengap sense` does.

    Args:
        measurements: The matrices A, as n × rows × columns; the pair (a, y); or an npz file.
        y: The n measured values, if `measurements` is the matrices alone.
        **options: The command's long options. `test` is a pair or a file.
    """
    given: dict[str, Any] = {"measurements": measurements if y is None else (measurements, y)}
    given |= options
    lent = {}
    for name in ("measurements", "test"):
        if not is_path(given.get(name)) and (name != "test" or given.get(name) is not None):
            if not is_pair(given[name]):
                raise TypeError(f"{name} must be an npz file, or the matrices and their values")
            lent[name] = Pieces(Batches(given[name]), _matrices)
            given[name] = lent[name].name
    return Sensing(*fit("sense", given, lent))


def _matrices(a: Array) -> Array:
    if a.ndim != 3:
        raise ValueError(f"each measurement must be a matrix, and these have shape {a.shape[1:]}")
    return floats(a, "the matrices")
