"""Each function gives the command's numbers, from data in any form, and fails as Python should."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gengap
import numpy as np
import pandas as pd
import pytest
import torch
from gengap import _options
from scipy import sparse
from torch.utils.data import DataLoader, Subset, TensorDataset

QUICK = {"arch": "mlp:16", "epochs": 2, "only": ["margin", "distance"]}
QUICK_LINE = "--arch mlp:16 --epochs 2 --only margin,distance"


def tensors(x, y):
    return TensorDataset(torch.tensor(x), torch.tensor(y))


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


FORMS = {
    "float64": lambda x, y: (x.astype(float), y.astype(float)),
    "float16": lambda x, y: (x.astype(np.float16), y.astype(np.uint8)),
    "big-endian": lambda x, y: (x.astype(">f4"), y.astype(">i2")),
    "fortran": lambda x, y: (np.asfortranarray(x), y[:, None]),
    "strided": lambda x, y: (np.repeat(x[::-1], 2, 1)[::-1, ::2], np.eye(10)[y]),
    "read-only": lambda x, y: (read_only(x), read_only(y)),
    "lists": lambda x, y: [x.tolist(), y.tolist()],
    "texts": lambda x, y: (x, y.astype(str)),
    "bfloat16": lambda x, y: (torch.tensor(x).bfloat16().requires_grad_(), torch.tensor(y)),
    "sparse": lambda x, y: (sparse.coo_matrix(x), pd.Series(y)),
    "data set": tensors,
    "shuffled loader": lambda x, y: DataLoader(
        Subset(tensors(x, y), range(len(x))), 32, shuffle=True, drop_last=True
    ),
    "generator": lambda x, y: ((x[at : at + 7], y[at : at + 7]) for at in range(0, len(x), 7)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_examples_gives_the_commands_run(form, digits, command, numbers):
    expected = command(f"train --data digits.npz {QUICK_LINE} --out run")
    run = gengap.train(data=form(*digits[0]), test=form(*digits[1]), **QUICK)
    assert numbers(run) == numbers(expected)
    assert run.to_dict()["id"] == expected["id"]


def test_a_frame_is_read_as_its_file_is(command, numbers):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"age": random.integers(20, 80, 200), 7: random.normal(size=200)})
    frame["town"] = random.choice(["Oslo", "Rome, IT", "Pune"], 200)
    frame["outcome"] = np.where(frame.age + 9 * frame[7] > 50, "ill", "well")
    frame["dose"] = pd.array(random.integers(0, 9, 200), "Int64")
    frame.loc[3, "dose"] = pd.NA
    frame.to_csv("frame.csv", index=False)
    expected = command(
        f"train --data frame.csv --label outcome --missing mean {QUICK_LINE} --out r"
    )
    run = gengap.train(frame, label="outcome", missing="mean", **QUICK)
    apart = gengap.train((frame.drop(columns="outcome"), frame.outcome), missing="mean", **QUICK)
    assert numbers(run) == numbers(apart) == numbers(expected)

    printed = command("predict r frame.csv --missing drop-rows")["predictions"]
    found = run.predict(frame[frame.columns[::-1]], missing="drop-rows")
    assert found.tolist() == [row and row["class"] for row in printed]
    with pytest.raises(ValueError, match=r'row 3 \(counting from 0\), column "dose"'):
        gengap.train(frame, label="outcome", **QUICK)


def test_a_run_predicts_and_outlives_its_temporary_folder(digits, command, numbers):
    (x, y), test = digits
    run = gengap.train((x, y), "mlp:32", test=test, epochs=20, lr=0.1)
    assert (run.predict(test[0]) != test[1]).mean() == run.test.error == run.test["error"]
    assert (run.outputs(x).argmax(1) == run.predict(x)).all()
    assert gengap.train((x, y.astype(str)), **QUICK).predict(x).dtype.kind == "U"
    assert gengap.train((x, y / 7), **QUICK).predict(x).shape == y.shape
    assert numbers(gengap.measure(run, (x, y), test=test)) == numbers(run)

    run.save("kept")
    run.export("model.onnx")
    assert command("measure model.onnx --data digits.npz")["test"] == run.test
    folder, pickled, expected = run.folder, pickle.dumps(run), run.outputs(x)
    del run
    gc.collect()
    assert not folder.exists()
    assert (pickle.loads(pickled).outputs(x) == expected).all()
    assert (gengap.load("kept").outputs(x) == expected).all()


def test_a_record_shows_as_tables_and_charts():
    run = gengap.train("digits", "mlp:16", epochs=3, limit=300, out="run", quiet=True)
    margin, skipped = run.measures["margin"], run.measures["dropout_bound"]
    assert (margin.status, margin.skipped, skipped.value) == ("measure", None, None)
    assert run.to_pandas().loc["margin", "value"] == margin.value
    assert run.to_pandas("layers").loc["0", "unit_capacity_max"] == run.layers[0].unit_capacity.max
    assert run.to_pandas("history").loss.tolist() == [epoch.loss for epoch in run.history]
    assert run.to_html() == Path("run/report.html").read_text()
    assert "<svg" in run._repr_html_() and "margin" in repr(run)
    assert gengap.explain("margin")[0].status == "measure"


def test_ratings_in_any_form_give_the_commands_model(command, numbers):
    random = np.random.default_rng(0)
    whole = random.normal(size=(30, 2)) @ random.normal(size=(2, 20))
    matrix = np.where(random.random(whole.shape) < 0.6, whole.round(), np.nan)
    users, items = np.nonzero(~np.isnan(matrix))
    values = matrix[users, items]
    frame = pd.DataFrame({"stars": values, "movieId": items, "when": 0, "userId": users})
    frame.to_csv("ratings.csv", index=False)
    expected = command("complete ratings.csv --rank 2 --dropout 0.1 --ridge 1 --out run")
    printed = [row["prediction"] for row in command("predict run ratings.csv")["predictions"]]
    forms = [frame.astype({"userId": str}), sparse.coo_array((values, (users, items))), matrix]
    forms += [(users, items, values), np.c_[users, items, values], "ratings.csv", frame]
    for ratings in forms:
        fit = gengap.complete(ratings, rank=2, dropout=0.1, ridge=1)
        assert numbers(fit) == numbers(expected)
        assert fit.predict(users, items).tolist() == printed
    best = command("predict run --user 3 --top 2")["predictions"]
    assert fit.recommend(3, 2) == [(int(row["item"]), row["prediction"]) for row in best]
    assert pickle.loads(pickle.dumps(fit)).factors[1].shape == (len(fit.items), 2)
    with pytest.warns(gengap.GengapWarning, match="1 of 2 pairs"):
        fit.predict([3, "nobody"], 0)

    half = gengap.complete(frame[::2], rank=2, range=(-20, 20))
    held = gengap.certify(half, holdout=frame[1::2])
    errors = half.predict(users[1::2], items[1::2]) - values[1::2]
    assert held.test.mae == pytest.approx(np.abs(errors).mean())

    frame.loc[5, "userId"] = None
    with pytest.raises(ValueError, match="row 5"):
        gengap.complete(frame)
    assert gengap.complete(frame, missing="drop-rows", rank=2).train.examples == len(frame) - 1
    with pytest.raises(ValueError, match="could be a matrix or a list"):
        gengap.complete(whole)


def test_sensing_recovers_the_matrix(command, numbers):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(6, 2)) @ random.normal(size=(2, 5))
    a = random.normal(size=(150, 6, 5))
    np.savez("m.npz", a=a, y=(y := np.tensordot(a, matrix)))
    fit = gengap.sense(a, y, rank=2, dropout=0, ridge=0)
    assert numbers(fit) == numbers(command("sense m.npz --rank 2 --dropout 0 --ridge 0 --out run"))
    assert np.allclose(fit.matrix, matrix, atol=1e-2) and np.allclose(fit.predict(a), y, atol=0.1)


def test_certificates_are_the_commands_and_verify(digits, command, numbers):
    data, test = digits
    run = gengap.certify(data=data, test=test, arch="linear", posterior_epochs=2)
    line = "certify --data digits.npz --arch linear --posterior-epochs 2 --out run"
    assert numbers(run) == numbers(command(line))
    assert gengap.verify(run, data=data, test=test).verified
    assert not gengap.verify(run, data=(data[0], data[1][::-1]), test=test).verified
    found = gengap.certify("run", holdout=test, delta=0.01).measures["holdout_certificate"]
    expected = command("certify run --holdout digits.npz --delta 0.01")["measures"]
    assert found.value == expected["holdout_certificate"]["value"]


def test_a_study_in_memory_gives_the_commands_ranking(digits, command):
    grid = {"arch": ["mlp:8", "mlp:32"], "lr": np.array([0.01, 0.1]), "seed": range(2)}
    study = {"run": {"data": digits[0], "test": digits[1], "epochs": 3}, "grid": grid}
    Path("study.toml").write_text(
        'run = {data = "digits.npz", epochs = 3}\n'
        'grid = {arch = ["mlp:8", "mlp:32"], lr = [0.01, 0.1], seed = [0, 1]}'
    )
    assert gengap.sweep(study, "out", dry_run=True).to_dict()["due"] == 8
    found, expected = gengap.sweep(study, "out"), command("sweep study.toml --out files")
    assert (found.runs, found.ranking) == (8, expected["ranking"])
    assert gengap.sweep(study, "out").to_dict()["reused"] == 8
    loaded = gengap.load("out")
    assert (loaded.runs, loaded.ranking, len(loaded.to_pandas())) == (8, found.ranking, 8)
    assert gengap.rank(found).to_dict() == command("rank out")
    table = found.to_pandas()[["arch", "lr", "gap", "distance", "margin"]]
    taus = gengap.rank(table, settings=["arch", "lr"]).to_pandas().kendall_tau
    assert taus["distance"] == pytest.approx(table.gap.corr(table.distance, "kendall"))
    with pytest.raises(ValueError, match="^study: .*did you mean epochs"):
        gengap.sweep({"run": {"data": "digits", "arch": "linear", "epoch": 1}})


X, Y = np.eye(12), np.arange(12) % 2


@pytest.mark.parametrize(
    ("given", "kind", "words"),
    [
        ({"epoch": 3}, TypeError, "did you mean epochs"),
        ({"learning_rate": 0.1}, TypeError, "did you mean lr"),
        ({"random_state": 1}, TypeError, "did you mean seed"),
        ({"epochs": -1}, ValueError, "whole number"),
        ({"dropout": 1.5}, ValueError, "`dropout` must be at least 0 and below 1, not 1.5"),
        ({"cosine": "no"}, ValueError, "true or false"),
        ({"arch": "resnet"}, ValueError, "not an architecture"),
        ({"threads": 0}, ValueError, "threads"),
        ({"data": "absent.csv"}, FileNotFoundError, "absent.csv: no such file"),
        ({"data": X}, TypeError, r"\(x, y\) pair"),
        ({"data": (X, Y[:5])}, ValueError, "12 examples and 5 labels"),
        ({"data": (X, None)}, ValueError, "no labels"),
        ({"data": (X[:0], Y[:0])}, ValueError, "no examples"),
        ({"data": (X * 1j, Y)}, TypeError, "real numbers"),
        ({"data": (X * 1e300, Y)}, ValueError, "example 0 .* not finite"),
        ({"data": (np.ma.masked_equal(X, 1), Y)}, ValueError, "missing"),
        ({"data": [(X, Y), (X[:, :3], Y)]}, ValueError, "differ in shape"),
        ({"data": pd.DataFrame({"a": [], "y": []})}, ValueError, "no rows"),
        ({"init": {"0.weight": np.eye(3)}}, ValueError, "^init: "),
        ({"lr": 1e9, "loss": "squared"}, gengap.DivergedError, "diverged"),
        ({"device": "cuda"}, ValueError, "needs `engine=.torch"),
    ],
)
def test_bad_input_raises_a_fitting_exception(given, kind, words):
    with pytest.raises(kind, match=words):
        gengap.train(**{"data": (X, Y), "arch": "mlp:4", **given})


def test_a_loaders_own_exception_comes_through():
    class Broken:
        def __iter__(self):
            yield X, Y
            raise LookupError(threading.current_thread().name)

    with pytest.raises(LookupError, match="MainThread"):
        gengap.train(Broken(), "mlp:4")


def test_every_typed_keyword_is_an_option():
    calls = {
        _options.TrainOptions: lambda **given: gengap.train("absent", "linear", **given),
        _options.CertifyOptions: lambda **given: gengap.certify(
            data="absent", arch="linear", **given
        ),
        _options.MeasureOptions: lambda **given: gengap.measure("absent", **given),
        _options.CompleteOptions: lambda **given: gengap.complete("absent", **given),
        _options.SenseOptions: lambda **given: gengap.sense("absent", **given),
        _options.VerifyOptions: lambda **given: gengap.verify("absent", **given),
        _options.SweepOptions: lambda **given: gengap.sweep("absent", **given),
        _options.RankOptions: lambda **given: gengap.rank("absent", **given),
    }
    for keywords, call in calls.items():
        for_modules = {"engine", "example", "batch_size", "columns", "output"}
        given = dict.fromkeys(keywords.__annotations__.keys() - for_modules)
        with pytest.raises(ValueError, match="absent"):
            call(**given)


def test_ctrl_c_stops_a_call_that_other_threads_run_beside():
    def interrupt():
        # This thread gets here only if the call has released the GIL.
        while not Path("run/.gengap").exists():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        gengap.train("digits", "mlp:64", epochs=10**7, out="run")
    assert Path("run/checkpoint.safetensors").exists()


def test_the_package_imports_no_optional_library():
    script = """
import sys, gengap
assert "numpy" not in sys.modules
import numpy
gengap.train((numpy.eye(9), numpy.arange(9) % 2), "mlp:4").predict(numpy.eye(9))
gengap.sweep, gengap.complete
print({"torch", "pandas", "scipy", "sklearn", "dask", "distributed"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
