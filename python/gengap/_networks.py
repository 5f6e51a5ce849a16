"""Training, measuring and certifying networks."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack, overload

import numpy as np

from . import _native
from ._arrays import Array, is_a, is_frame
from ._backbone import named
from ._batches import Batches, is_loader
from ._call import call, is_path
from ._datasets import plain
from ._errors import calling
from ._examples import Frame, Pieces, lend, results_table
from ._folder import Folder, Run, fit
from ._held_out import HELD_OUT
from ._matrices import Completion, Sensing
from ._options import (
    CertifyOptions,
    Data,
    MeasureOptions,
    PathLike,
    PredictOptions,
    TrainOptions,
    VerifyOptions,
)
from ._predictors import certify_predictor, certify_via, is_predictor, whole
from ._pretrained import TABLES, examine_pretrained, is_pretrained
from ._ratings import Ratings
from ._record import Fields, Record, fields
from ._studies import load_sweep
from ._weights import as_file, check_is_a_copy, is_module

RESULTS = (*TABLES, ".txt", ".gz", ".zip")


class Network(Run):
    """A trained network: its record, and its predictions."""

    _has_words = False

    def predict(self, inputs: Any, **options: Unpack[PredictOptions]) -> Array:
        """The class of each example, spelt as in training, or its value in regression.

        `inputs` is an array, a data frame, a DataLoader, a path or a set's name, and is prepared
        as the training data was. With `missing`, a row that is dropped gets None or NaN.
        """
        classes, kept, outputs = self._predict(inputs, dict(options))
        if not classes:
            return outputs[:, 0] if outputs.shape[1] == 1 else outputs
        found = np.array(classes)
        is_padded = any(it[:1] == "0" and it[1:2].isdigit() for it in classes)
        # Whole numbers that are too long for an integer would merge as floats.
        is_whole = all(it.lstrip("-").isdigit() for it in classes)
        if not (self._has_words or is_padded):
            with suppress(ValueError, OverflowError):
                found = found.astype(np.int64 if is_whole else np.float64)
        if kept.all():
            return found
        placed = np.full(len(kept), None)
        placed[kept] = found
        return placed

    def outputs(self, inputs: Any, **options: Unpack[PredictOptions]) -> Array:
        """The logits or predicted values, as examples × outputs. Classes are in sorted order."""
        return self._predict(inputs, {**options, "outputs": True})[2]

    def export(self, to: PathLike, overwrite: bool = False) -> None:
        """Writes the network, with its normalization, to an ONNX file."""
        call("export", {"model": self.folder, "to": to, "overwrite": overwrite})

    def _predict(self, inputs: Any, options: dict[str, Any]) -> tuple[list[str], Array, Array]:
        if (own := plain(inputs, options.get("label"))) is not inputs:
            inputs = own if is_frame(own) else own[0]
        first = inputs[0] if isinstance(inputs, list) and inputs else None
        if isinstance(first, Mapping) or is_a(first, "pandas", "Series"):
            raise TypeError("these inputs are a list of named rows; give pandas.DataFrame(inputs)")
        is_torch = is_loader(inputs)
        is_bare = not (is_path(inputs) or is_frame(inputs) or is_torch or isinstance(inputs, Frame))
        if is_torch:
            if (batches := Batches(inputs)).is_shuffled:
                raise ValueError(
                    "this loader shuffles its examples in a way of its own, so the predictions "
                    "would be in no known order; give one that does not shuffle"
                )
            inputs = Pieces(batches)
        named(options.pop("features", None))
        options |= {"model": self.folder, "input": (inputs, None) if is_bare else inputs}
        options["held_out"] = HELD_OUT.get()
        lent = lend(options, "input")
        document, (marks, values) = call("predict", options, lent)
        kept = np.frombuffer(marks, bool)
        found = np.frombuffer(values, np.float32).reshape(kept.sum(), -1)
        outputs = np.full((len(kept), found.shape[1]), np.nan, np.float32)
        outputs[kept] = found
        return document["classes"], kept, outputs


def train(data: Data, arch: str, **options: Unpack[TrainOptions]) -> Network:
    """Trains a network and measures it, as `gengap train` does.

    Args:
        data: An (x, y) pair of arrays, tensors or sparse matrices; a data frame; a DataLoader,
            which is read once; a path; or a set's name, such as "digits".
        arch: Such as "linear", "mlp:1024,1024", "cnn:256" or "conv:32,pool,dense:256".
        **options: The command's long options. `test` takes the same forms as `data`, and `init`
            may be a state dict. Without `out`, the run's files are temporary.

    >>> run = train("digits", "mlp:32", epochs=5)
    >>> run.test.error < 0.2
    True
    """
    return _trained("train", {"data": data, "arch": arch, **options})


def _trained(command: str, options: dict[str, Any]) -> Network:
    lent = lend(options, "data", "test")
    if options.get("features") is not None:
        options["features"] = named(options["features"])
        options.setdefault(
            "text",
            "text" if lent.get("data") and lent["data"].columns == ["text", "label"] else None,
        )
    with as_file(options.get("init"), "init") as init:
        network = Network(*fit(command, options | {"init": init}, lent))
    network._has_words = "data" in lent and lent["data"].has_words
    return network


def measure(model: Any, data: Data = None, **options: Unpack[MeasureOptions]) -> Record:
    """Measures a model, as `gengap measure` does.

    A module's weights, mode and device are left as they are, and so is every random state.

    Args:
        model: A `torch.nn.Module` on any device, a state dict, a run, a path, or a Hugging Face
            folder or name.
        data: The examples that it was trained on, in any form that `train` takes. A module's
            batches may also be mappings of its keyword arguments, with "labels".
        **options: The command's long options. `test` is like `data`, and `init` is a state dict,
            a module or a path. For a module, `engine="torch"` has PyTorch run it on its own
            device, on arrays in batches of `batch_size`; `output` is the index or key of the
            prediction in its result; and without data, `example` is a batch of inputs from which
            to find its graph. `parameters` is "all", "trainable" or globs, and `loss` may be a
            function of outputs and labels that gives one value for each example.

    >>> record = measure(train("digits", "mlp:32", epochs=5), only=["margin"])
    >>> record.measures["margin"].status
    'measure'
    """
    return _examined("measure", model, {"data": data, **options})


def _examined(command: str, model: Any, options: dict[str, Any]) -> Record:
    if settings := options.pop("settings", None):
        options["setting"] = [f"{name}={value}" for name, value in settings.items()]
    source = options.get("unlabeled")
    if not (source is None or is_path(source) or is_frame(source) or is_loader(source)):
        options["unlabeled"] = source if isinstance(source, tuple) else (source, None)
    if not any(it is None or is_path(it) for it in (model, options.get("init"))):
        check_is_a_copy(options["init"], model)
    if is_module(model):
        from ._module import examine

        return Record(examine(command, model, options))
    if command == "measure" and is_pretrained(model, options):
        return Record(examine_pretrained(model, options))
    if model is None:
        raise TypeError("give a model: a module, a state dict, a run or a path")
    lent = lend(options, "data", "test", "holdout", "unlabeled")
    with as_file(model, "model") as file, as_file(options.pop("init", None), "init") as init:
        files = {"model": file} | ({} if init is None else {"init": init})
        return Record(call(command, options | files, lent)[0])


@overload
def certify(*, data: Data, arch: str, **options: Unpack[CertifyOptions]) -> Network: ...
@overload
def certify(
    model: Any,
    holdout: Data = None,
    *,
    data: Data = None,
    arch: str | None = None,
    **options: Unpack[CertifyOptions],
) -> Record: ...
def certify(
    model: Any = None,
    holdout: Data = None,
    *,
    data: Data = None,
    arch: str | None = None,
    **options: Unpack[CertifyOptions],
) -> Record:
    """Bounds a network's error, as `gengap certify` does.

    `certify(data=…, arch=…)` trains a network together with its `pac_bayes_certificate`.

    `certify(model, holdout)` gives a finished model its `holdout_certificate`, from examples that
    it never saw. `model` is a completion, whatever `measure` takes, a causal language model,
    anything with `predict`, or a function. `data` then names its training examples, so that any
    that are repeated in `holdout` are found. `groups` names each held-out example's patient, user
    or document. With `loss` and `range`, the bound is on the mean of that loss.

    `certify(model, via=…, unlabeled=…)` bounds its error through a certified network's.

    `certify(table)` takes a predictor's results: its predictions with `label`, and else its losses.

    >>> certify(data="digits", arch="linear").measures["pac_bayes_certificate"].value < 0.2
    True
    """
    model, given = whole(model), {"data": data, "arch": arch, **options}
    if options.get("via") is not None and model is not None:
        if options.get("unlabeled") is None:
            raise TypeError("via needs unlabeled, some inputs that neither network saw")
        return Record(certify_via(model, given))
    are_columns = isinstance(model, dict) and all(
        getattr(it, "ndim", 1) == 1 for it in model.values()
    )
    is_table = isinstance(model, str | Path) and Path(model).suffix.lower() in RESULTS
    if holdout is None and (is_frame(model) or are_columns or is_table):
        lent = {} if is_path(model) else {"table": results_table(model, given)}
        return Record(
            call("predictions", given | {"table": model if is_path(model) else None}, lent)[0]
        )
    if holdout is not None and _is_language(model):
        from ._language import certify_language

        return Record(certify_language(model, given | {"holdout": holdout}))
    has_loss = callable(options.get("loss")) and options.get("range") is not None
    if holdout is not None and (is_predictor(model) or has_loss and is_module(model)):
        return Record(certify_predictor(model, given | {"holdout": holdout}))
    if isinstance(model, str | Path) and Path(model, "record.json").exists():
        model = found if isinstance(found := load(model), Completion) else model
    if isinstance(model, Completion) and holdout is not None:
        columns, trained = options.get("columns"), model.spec.get("columns")
        like = trained.split(",") if trained and not columns else ()
        if not is_path(holdout):
            ratings = Ratings(holdout, columns, like, bool(options.get("missing")))
            ratings.check_like(model._form)
            ratings.form.check_beside(model.spec.get("ratings"))
            with TemporaryDirectory(prefix="gengap-") as folder:
                file = ratings.write(Path(folder, "ratings-in-memory"))
                given |= {"holdout": file, "columns": (1, 2, 3)}
                with calling(file, ratings.name):
                    return _examined("holdout", model, given)
        model._form.check_beside(holdout)
        # A model file keeps the columns of a training file, but not those of data in memory.
        if like and model.spec.get("ratings") == "(data in memory)":
            given["columns"] = like
    if model is not None and holdout is not None:
        return _examined("holdout", model, given | {"holdout": holdout})
    if model is not None or holdout is not None or data is None or arch is None:
        raise TypeError("give data= and arch= to train a network, or else a model and holdout=")
    return _trained("certify", given)


def _is_language(model: Any) -> bool:
    """Whether `model` is a causal language model, or a Hugging Face folder or name."""
    name = type(getattr(model, "get_base_model", lambda: model)()).__name__
    return name.endswith(("ForCausalLM", "LMHeadModel")) or is_pretrained(model, {"data": True})


def verify(folder: PathLike, **options: Unpack[VerifyOptions]) -> Fields:
    """Recomputes the certificates in a run or a folder, as `gengap verify` does.

    Examples that were in memory must be given again. The result has `verified`, and a `failure`
    if that is false.
    """
    given: dict[str, Any] = {"folder": folder, **options}
    named(given.pop("features", None))
    lent = lend(given, "data", "test", "holdout")
    return Fields(fields(call("verify", given, lent)[0]))


def explain(id: str | None = None) -> list[Fields]:
    """The catalog, or the formula, source and status of the measures called `id`."""
    return list(fields(call("explain", {"id": id})[0]))


def load(folder: PathLike) -> Any:
    """Opens a folder as a `Network`, a `Completion`, a `Sensing`, a `Sweep` or a bare `Record`."""
    kept = Folder(folder)
    if (kept.path / "sweep.json").exists():
        return load_sweep(kept)
    document = json.loads(_native.read_record(kept.path))
    if not (kept.path / "model.safetensors").exists():
        return Record(document)
    kinds = {"complete": Completion, "sense": Sensing}
    return kinds.get(document["command"], Network)(document, kept)
