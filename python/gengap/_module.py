"""Measuring and certifying a live module.

gengap's engine runs it where it can, from an ONNX file, and the record is then the command's.
Otherwise PyTorch is the back end, and the measures that need the graph are skipped.
"""

import copy
import json
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import nn

from . import _weights
from ._applied import as_run, unscaled
from ._arrays import Array, array, is_a
from ._backend import Backend
from ._batches import Batches, kept_random_state
from ._bytes import check_scale, check_scaling, settle_bytes
from ._call import call, is_path
from ._conventions import follow
from ._dependence import check_is_a_function, check_is_causal
from ._derivatives import chosen
from ._errors import GengapWarning, calling
from ._examples import Pieces, is_table, lend
from ._export import NoGraphError, Twin
from ._forward import Runner
from ._head import drop_rate, head_of
from ._inputs import LAYOUTS
from ._listing import check_agree, check_no_class_lacks, check_numbered_as_outputs
from ._model_loss import check_is_the_models
from ._objective import MultiLabel, Objective, OwnLoss, Tokens
from ._outputs import agree
from ._progress import Watcher
from ._scales import Scales
from ._seen import NoHeadError, Seen
from ._spool import Spool
from ._start import Start
from ._stored_sets import in_batches
from ._tasks import TASKS, check_is_no_autoencoder, choose, named_task, shortened
from ._unread import check_takes_every_item
from ._untouched import evaluating, unwrapped

BATCH = 64
GROUPS = ("groups", "test_groups", "data_groups")


@dataclass
class Facts:
    """What the extension is told of a module, beside the file that holds it."""

    name: str
    init_name: str | None = None
    warnings: list[str] = field(default_factory=list)
    # Why the file has weights alone.
    no_graph: str | None = None
    # Set where PyTorch runs it.
    backend: Backend | None = None
    # The JSON of the measures that need other weights than the file has.
    own: str = "{}"
    # Set where the module has a loss of its own.
    task: str | None = None


def examine(
    command: str, module: nn.Module, options: dict[str, Any], facts: Facts | None = None
) -> Any:
    """The JSON of `command`, which is "measure" or "holdout"."""
    module = unwrapped(module)
    facts = facts or Facts(f"{type(module).__name__} (module in memory)")
    if any(nn.parameter.is_lazy(it) or it.is_meta for it in module.parameters()):
        raise ValueError("the module's weights have no values yet")
    with (
        kept_random_state(),
        evaluating(module),
        TemporaryDirectory(prefix="gengap-") as scratch,
        Spool() as spool,
    ):
        return Examination(command, module, options, facts, Path(scratch), spool).run()


class Examination:
    def __init__(
        self,
        command: str,
        module: nn.Module,
        options: dict[str, Any],
        facts: Facts,
        scratch: Path,
        spool: Spool,
    ) -> None:
        self.command, self.module, self.options, self.facts = command, module, options, facts
        self.scratch, self.spool = scratch, spool
        self.objective: Objective | None = None
        self.parameters = chosen(module, options.get("parameters"))
        if options.get("text"):
            raise ValueError("text is for a Hugging Face folder or name, which has a tokenizer")
        self.engine, self.example = options.pop("engine", None), options.pop("example", None)
        self.batch_size, self.key = options.pop("batch_size", BATCH), options.pop("output", None)
        if self.engine not in (None, "native", "torch"):
            raise ValueError(f'engine must be "native" or "torch", not {self.engine!r}')
        if not isinstance(self.batch_size, int) or self.batch_size < 1:
            raise ValueError(f"batch_size must be a whole number above 0, not {self.batch_size!r}")
        self.start = Start.of(options.pop("init", None), module, scratch)
        facts.init_name = self.start.name or facts.init_name
        # A forward pass may change the weights, as an embedding with `max_norm` does.
        self.weights = _weights.write(module, scratch / "weights")
        self.other = "test" if command == "measure" else "holdout"
        given = {role: options.pop(role, None) for role in ("data", self.other, "unlabeled")}
        # Each is either read by the extension, or in batches here.
        self.sets = {
            role: it if is_path(it) or is_table(it) or isinstance(it, Batches) else Batches(it)
            for role, it in given.items()
            if it is not None
        }
        if isinstance(options.get("groups"), str):
            options["group"] = options.pop("groups")
        batches = {role: it for role, it in self.sets.items() if isinstance(it, Batches)}
        check_agree({role: it.listing for role, it in batches.items()})
        if names := getattr(getattr(module, "config", None), "id2label", None):
            for it in batches.values():
                check_numbered_as_outputs(it.name, it.listing, names)
        if "data" in batches and batches["data"].is_augmented():
            options["augmented"] = True
        follow(module, list(batches.values()), self.batch_size)

    def run(self) -> Any:
        runner, labels = self._runner()
        if callable(self.options.get("loss")) or self.options.get("task") in TASKS:
            raise ValueError("a loss or a task of the module's own needs data")
        if runner is None:
            self.facts.no_graph = "the graph is unknown; give data, or an example of its inputs"
            return self._by_weights({}, None)
        if not runner.outputs(runner.sample, runner.divisor).isfinite().all():
            # If a weight is to blame, reading the weights names it.
            with calling(self.weights, self.facts.name):
                call("measure", {"model": self.weights, "only": "parameters", "quiet": True})
            if self.sets:
                raise ValueError("the module's outputs on the first examples are not finite")
        fractions = labels is not None and labels.dtype.kind == "f" and (labels % 1 > 0).any()
        is_regression = (self.options.get("task") or fractions and "regression") == "regression"
        if self.sets:
            check_is_a_function(runner)
        # The user's loss takes the outputs as they are, and margins take logits.
        is_raw = self.facts.task == "own-loss" if self.objective else is_regression
        has_logits = is_raw or runner.leave_off_squash(self.facts.task == "multi-label")
        if isinstance(self.objective, OwnLoss) and self.objective.has_classes:
            has_logits = runner.leave_off_squash(False)
            self.objective.squash = runner.squash
        if isinstance(self.objective, MultiLabel) and has_logits and not runner.squash:
            self.objective.check_are_logits(runner.outputs(runner.sample, runner.divisor))
        if has_logits and not self.objective and not self.options.get("normalize"):
            check_scaling(runner, labels, is_regression)
        if not self.objective and not self.options.get("task"):
            check_is_no_autoencoder(runner, labels)
        if self.command == "measure" and self.options.get("dropout") is None:
            self.options["dropout"] = drop_rate(runner)
        is_told = self.objective or self.options.get("loss") or self.command != "measure"
        if runner.has_sigmoids and self.sets and not is_told:
            raise ValueError(
                'each output ends in a sigmoid, so the loss is unclear; give task="multi-label" '
                "with one-hot labels for binary cross-entropy, or name it with loss="
            )
        if runner.squash and self.options.get("loss") == "squared":
            raise ValueError(
                'the squared loss of a final softmax or sigmoid needs task="regression", with the '
                "targets that it was trained on"
            )
        try:
            document = self._natively(runner, has_logits)
        except NoGraphError as why:
            if self.engine == "native":
                raise ValueError(f"gengap cannot run this module: {why}") from why
            if self.sets and not has_logits:
                raise ValueError(
                    "the module seems to give probabilities, and its logits cannot be found; give "
                    'it without its last softmax or sigmoid, or with task="regression"'
                ) from None
            self.facts.no_graph = f"needs the graph, and gengap does not run this module: {why}"
            if self.engine is None and self.command == "measure" and not self.objective:
                skipped = "the measures that need its graph are skipped"
                self.facts.warnings.append(f"PyTorch runs this module, as {why}; {skipped}")
            document = self._by_weights(self._supplied(runner), runner)
        if "rmse" in (document.get("train") or document.get("test") or {}):
            if runner.squash:
                raise ValueError('the targets seem to be quantities; give task="regression"')
            if not is_regression and labels is not None and labels[0].size > 1 == labels.max():
                raise ValueError(
                    'the first labels are one-hot and later ones are not; give task="soft-labels" '
                    'or task="regression"'
                )
        return document

    def _divisor(self, batches: Batches) -> float:
        return 255 if self.options.get("normalize") == "pixels" else batches.divisor

    def _runner(self) -> tuple[Runner | None, Array | None]:
        """What runs the module, if any inputs for it are known, and their first labels."""
        if self.sets:
            batches, *others = in_batches(
                self.sets, self.options, self.other, self.batch_size
            ).values()
        elif self.example is not None:
            batches, others = Batches((self.example, None)), []
        else:
            weighted = [it for it in self.module.modules() if list(it.parameters(recurse=False))]
            is_dense = all(isinstance(it, nn.Linear | nn.BatchNorm1d) for it in weighted)
            if is_dense and weighted and isinstance(weighted[0], nn.Linear):
                guess = torch.randn(BATCH, weighted[0].in_features)
                with suppress(ValueError, TypeError):
                    return Runner(self.module, guess, 1, self.key), None
            return None, None
        inputs, labels = batches.first(self.batch_size)
        sample = shortened(self.module, inputs, labels)
        runner = Runner(self.module, sample, self._divisor(batches), self.key)
        is_named = all(isinstance(it, str) and not Path(it).exists() for it in self.sets.values())
        settle_bytes(runner, self.options.get("normalize"), is_named)
        check_takes_every_item(runner)
        for it in (batches, *others):
            it.take_ids(runner.feed.dropped, self.batch_size)
        if batches.listing.classes() and not others:
            outputs = runner.outputs(sample, runner.divisor).shape[1]
            check_no_class_lacks(batches.name, batches.listing, outputs)
        for other in others:
            check_scale(runner, other.first(self.batch_size)[0], self._divisor(other))
        if self.sets:
            self._choose_loss(runner, (inputs, labels))
        return runner, None if labels is None else array(labels)

    def _choose_loss(self, runner: Runner, batch: tuple[Any, Any]) -> None:
        outputs = runner.prediction(runner.sample, runner.divisor)
        task, loss = self.options.get("task"), self.options.get("loss")
        if task is None and loss is None:
            task = self.options["task"] = named_task(self.module, outputs, batch[1])
        self.objective = choose(self.module, outputs, batch, task, loss)
        if self.objective is None:
            return
        if isinstance(self.objective, OwnLoss):
            self.objective.check_is_separate(outputs, self.objective.labels(*batch))
        if isinstance(self.objective, Tokens):
            for key in self.objective.lagging_inputs(*batch):
                check_is_causal(runner, key, self.objective.axis)
            if task is None:
                check_is_the_models(runner, self.objective, batch)
        if self.command == "holdout" and not self.objective.has_classes:
            raise ValueError("a hold-out certificate needs one class for each example")
        if self.options.get("random_labels") or self.options.get("classes"):
            raise ValueError("random_labels and classes need plain classes for labels")
        self.facts.task = self.objective.task
        stand_in = "classification" if self.objective.has_classes else "regression"
        self.options |= {"task": stand_in, "loss": None}

    def _natively(self, runner: Runner, has_logits: bool) -> Any:
        if self.engine == "torch":
            raise NoGraphError('engine="torch" was given')
        if self.objective:
            raise NoGraphError(f"its task is {self.objective.task}")
        if any(is_a(it, _weights.PEFT, "BaseTunerLayer") for it in self.module.modules()):
            raise NoGraphError("it has adapters, which merge_and_unload() folds into its layers")
        types = {it.dtype for it in self.module.parameters() if it.is_floating_point()}
        if self.sets and (others := types - {torch.float32}):
            raise NoGraphError(f"it computes in {others.pop()}")
        if self.start.is_base:
            raise NoGraphError("its init is another network's")
        twin, model = Twin(runner), self.scratch / "model/model.onnx"
        found, expected = twin.export(model), runner.outputs(runner.sample, runner.divisor)
        count = min(len(found), len(expected))
        if not has_logits:
            found = found.softmax(1) if found.shape[1] > 1 else found.sigmoid()
        if not agree(found[:count], expected[:count], runner.rounding):
            raise NoGraphError("its exported graph gives other outputs than it does")
        init = self.start.weights
        if isinstance(init, Mapping):
            twin.export(init := self.scratch / "init/init.onnx", self.start.weights)
        del twin
        if self.command == "measure":
            self._in_own_parameters(runner, model)

        def flat(x: Array) -> Array:
            return np.reshape(LAYOUTS[runner.feed.layout](x), (len(x), -1))

        sets = {
            r: Pieces(it, flat, runner.feed.dropped) if isinstance(it, Batches) else it
            for r, it in self.sets.items()
        }
        # The extension must scale bytes as they were scaled for the check.
        if runner.has_bytes and self.options.get("normalize") in (None, "auto"):
            if not runner.feed.pixels:
                self.options["normalize"] = "none"
            elif runner.divisor == 255:
                self.options["normalize"] = "pixels"
        return self._call(model, init, sets)

    def _in_own_parameters(self, runner: Runner, export: Path) -> None:
        """Has PyTorch take the measures that depend on the parametrization, if the export has
        another, as where batch norm or a temperature is folded into the layers."""
        own = [it.detach() for it in self.module.parameters()]
        squares = [0.0, 0.0]
        for it in own:
            squares[it.ndim < 2] += it.cpu().double().square().sum().item()
        options = {name: self.options.get(name) for name in ("only", "all")} | {"model": export}
        # No export has only some of the parameters, or one bias in two places.
        may_agree = len(own) == len(self.parameters) and not runner.trace().reuses_a_vector()
        size = sum(it.numel() for it in own) * may_agree, squares
        (ids, needs_data, usual), _ = call("folded", options, {"size": size})
        if ids:
            started, given = time.monotonic(), self.options.get("budget")
            budget = usual if given is None else given
            with self._aside(only=ids, budget=budget) as other:
                supplied = other._supplied(runner) if needs_data else {}
                # The export has these as layers too.
                fixed = Scales(runner).fixed
                self.facts.own = json.dumps(other._by_weights(supplied, runner, fixed)["measures"])
            if budget is not None:
                left = budget - (time.monotonic() - started) / 60
                self.options["budget"] = max(round(left, 1), min(budget, 0.1))

    @contextmanager
    def _aside(self, **options: Any) -> Iterator["Examination"]:
        """A copy for some of the measures, which stores nothing and warns of nothing."""
        other = copy.copy(self)
        other.facts = replace(self.facts, warnings=[])
        other.options = self.options | options | {"out": None, "overwrite": None}
        with warnings.catch_warnings(action="ignore", category=GengapWarning):
            yield other

    def _supplied(self, runner: Runner) -> dict[str, Pieces]:
        """Each set with keys in place of its inputs, by which the back end knows them."""
        try:
            return self._keyed(runner, head_of(runner) if self.command == "measure" else None)
        except NoHeadError:
            return self._keyed(runner, None)

    def _keyed(self, runner: Runner, head: nn.Linear | None) -> dict[str, Pieces]:
        has_outputs = self.objective is None or self.objective.has_classes
        head = head if self.sets and has_outputs else None
        seen, supplied = Seen(runner, self.objective, head, self.batch_size, self.spool), {}
        backend = Backend(seen, self.parameters)
        for role, batches in in_batches(self.sets, self.options, self.other).items():
            if batches.groups and any(self.options.get(it) is not None for it in GROUPS):
                raise ValueError("give every set's groups as a column, or every set's as an array")
            self.facts.warnings += [it for it in batches.notes if it not in self.facts.warnings]
            found, texts, count = [], [], 0
            with Watcher(self.options.get("quiet", False)) as watcher:
                for keys, labels, own in seen.add(batches, self._divisor(batches)):
                    found.append((keys, None if labels is None else array(labels).copy()))
                    count += len(keys)
                    texts += own
                    watcher.progress(
                        f"running on {role}", count, batches.count, f"{count} examples"
                    )
            keyed = Batches(found, batches.name)
            keyed.origin, keyed.groups, keyed.ids = batches, batches.groups, batches.ids
            supplied[role] = Pieces(keyed, hashes=seen.keys.hashes, texts=texts)
            self.facts.backend = backend
        return supplied

    def _by_weights(
        self, sets: dict[str, Pieces], runner: Runner | None, fixed: dict[str, Any] | None = None
    ) -> Any:
        init, weights = self.start.weights, self.weights
        state, changed = torch.load(weights, weights_only=True, mmap=True), []
        start = _weights.in_effect(self.module, init) if isinstance(init, Mapping) else None
        if runner and (trace := runner.trace()).shows_more():
            # The extension masks what PyTorch has pruned.
            changed = [it for it in trace.changed() if it in state and not it.endswith("_orig")]
            state = as_run(self.module, state, trace)
            weights = _weights.write(state, self.scratch / "applied")
            start = start and as_run(self.module, start, runner.trace(init))
        own = self._scaled_by_constants(state, runner)
        if is_path(init) and (changed := [*changed, *own]):
            raise ValueError(
                f"the module changes {changed[0]!r} before it applies it, and init "
                "must be changed alike; give init as a module or its whole state dict"
            )
        if self.options.get("normalize") == "pixels":
            del self.options["normalize"]
        if (runner or own) and self.command == "measure":
            self._products(runner, (state, start), sets, is_scaled=bool(own))
        if own or fixed:
            state, start = state | (fixed or {}), start and start | (fixed or {})
            weights = _weights.write(state | own, self.scratch / "unscaled")
            start = start and start | {n: it for n, it in unscaled(start, init).items() if n in own}
        init = _weights.write(start, self.scratch / "start") if start else init
        return self._call(weights, init, sets)

    def _scaled_by_constants(self, state: dict[str, Any], runner: Runner | None) -> dict[str, Any]:
        """The module's own matrices that the applied `state` has times a constant. One that is
        divided by its own norm does not double with its parameter."""
        stored = _weights.state_of(self.module)
        if not (own := unscaled(state, stored)):
            return {}
        stored |= {name: 2 * stored[name] for name in own}
        twice = _weights.in_effect(self.module, stored)
        twice = as_run(self.module, twice, runner.trace(stored)) if runner else twice
        return {n: it for n, it in own.items() if agree(twice[n].to(state[n]), 2 * state[n])}

    def _products(
        self,
        runner: Runner | None,
        states: tuple[dict[str, Any], dict[str, Any] | None],
        sets: dict[str, Pieces],
        is_scaled: bool,
    ) -> None:
        """Takes the products of norms, which mean nothing without the scales between the layers.
        `states` are the trained and the initial weights, as they are applied."""
        options = {name: self.options.get(name) for name in ("only", "all")}
        if not (products := dict(call("products", options)[0])):
            return
        (state, start), found = states, {}
        if runner:
            scales = Scales(runner)
            unknown = ((it, scales.why_unknown(kind)) for it, kind in products.items())
            found = {name: {"skipped": why} for name, why in unknown if why}
            is_scaled |= bool(scales.gains or scales.biases)
            if start and is_scaled:
                start = scales.folded_start(start, Scales(runner, self.start.weights))
            state = scales.folded(state)
        if (ids := [it for it in products if it not in found]) and is_scaled:
            init = start and _weights.write(start, self.scratch / "folded-start")
            with self._aside(only=ids, unlabeled=None) as other:
                folded = _weights.write(state, self.scratch / "folded")
                found |= other._call(folded, init, sets)["measures"]
        self.facts.own = json.dumps(found)

    def _call(self, model: Path, init: Any, sets: Mapping[str, Any]) -> Any:
        options = self.options | {"model": model, **sets} | ({"init": init} if init else {})
        lent = lend(options, *sets)
        init_name = self.facts.init_name or str(init) if init else self.facts.name
        with calling(model, self.facts.name), calling(Path(init or model), init_name):
            return call(self.command, options, {**lent, "module": self.facts})[0]
