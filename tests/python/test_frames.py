"""Data frames mean the same wherever they are given, and slips with them are named."""

import gengap
import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

QUICK = {"only": ["parameters"], "quiet": True}


@pytest.fixture
def table():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    return x, (x.a > 0).astype(int)


def test_a_feature_called_label_is_refused_beside_labels(table):
    x, y = table
    with pytest.raises(ValueError, match='column called "label"'):
        gengap.train((x.assign(label=1.5), y), "linear", **QUICK)


def test_long_codes_are_not_merged():
    x = pd.DataFrame({"code": pd.Categorical([100_000_000, 100_000_001, 5, 6] * 10)})
    with pytest.raises(ValueError, match="code is too long"):
        gengap.train((x, [0, 1] * 20), "linear", **QUICK)


def test_a_sweep_reads_a_frame_as_train_does():
    kind = np.arange(90) % 3
    frame = pd.DataFrame({"kind": pd.Categorical(kind), "flag": kind > 1, "y": kind % 2})
    [row] = gengap.sweep({"run": {"data": frame, "arch": "linear"}}).to_pandas().itertuples()
    run = gengap.train(frame, "linear", **QUICK)
    assert row.parameters == run.measures["parameters"].value == 10
    assert row.train_loss == pytest.approx(run.train.loss)


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_a_module_gets_test_columns_by_name(table, engine):
    (x, y), model = table, nn.Linear(2, 2, bias=False)
    model.weight.data = torch.tensor([[-1.0, 0], [1, 0]])
    test = (x[["b", "a"]][100:], y[100:])
    record = gengap.measure(model, (x[:100], y[:100]), test=test, engine=engine, **QUICK)
    assert (record.train.error, record.test.error) == (0, 0)


def test_held_out_ratings_have_the_training_frames_columns():
    cells = [(1 + user % 5, f"i{item}", f"u{user}") for user in range(20) for item in range(15)]
    frame = pd.DataFrame(cells, columns=["s", "p", "q"]).sample(frac=1, random_state=0)
    frame, columns = frame[["p", "q", "s"]], ["q", "p", "s"]
    fit = gengap.complete(frame[:200], columns=columns, rank=2, range=(1, 5), quiet=True)
    told = gengap.certify(fit, frame[200:], columns=columns)
    assert gengap.certify(fit, frame[200:]).test == told.test


def test_long_nullable_ids_stay_apart():
    users = pd.array([None, *(2**60 + at % 20 for at in range(100))], "Int64")
    frame = pd.DataFrame({"user": users, "item": np.arange(101) // 20, "rating": 3.0})
    frame.loc[::2, "rating"] = 4
    assert len(gengap.complete(frame, rank=2, missing="drop-rows", quiet=True).users) == 20


def test_a_run_knows_its_folder_and_its_labels(table):
    x, y = table
    first = gengap.train((x, y.map({0: "01", 1: "02"})), "linear", out="run", **QUICK)
    assert set(gengap.load("run").predict(x)) == {"01", "02"}
    gengap.train((x, 1 - y), "linear", out="run", overwrite=True, **QUICK)
    with pytest.raises(ValueError, match="another run has replaced"):
        first.predict(x)


def test_a_held_out_file_is_read_by_the_training_frames_columns():
    random = np.random.default_rng(0)
    highs = {"stars": 6, "who": 400, "day": 6, "what": 400}
    whole = pd.DataFrame({name: random.integers(1, high, 3500) for name, high in highs.items()})
    columns = ("who", "what", "stars")
    fit = gengap.complete(whole[:3000], columns=columns, rank=2, range=(1, 5))
    whole[3000:].to_csv("held.csv", index=False)
    from_file, from_frame = (gengap.certify(fit, holdout=it) for it in ("held.csv", whole[3000:]))
    certificate = from_frame.measures["holdout_certificate"].value
    assert certificate and from_file.measures["holdout_certificate"].value == certificate


@pytest.mark.parametrize("axes", [("user", "item"), ("item", "user")])
def test_a_pivoted_frame_is_its_ratings(axes):
    users, items = np.divmod(np.sort(np.random.permutation(600)[:400]), 30)
    rows = pd.DataFrame({"user": users + 100, "item": items, "rating": (users + items) % 5 + 1.0})
    rows = rows.sort_values(list(axes))
    pivoted = rows.pivot(index=axes[0], columns=axes[1], values="rating")
    one, other = (gengap.complete(it, quiet=True) for it in (rows, pivoted))
    assert np.array_equal(*(it.predict(rows.user, rows.item) for it in (one, other)))


@pytest.mark.parametrize("column", ["a", "target"])
def test_thousands_in_a_frames_texts_are_no_decimals(column):
    frame = pd.DataFrame(np.random.default_rng(0).random((90, 2)) * 5000, columns=["a", "target"])
    frame = frame.round()

    def train(form):
        written = frame.assign(**{column: frame[column].map(form.format)})
        return gengap.train(written, "linear", epochs=1, quiet=True).test.rmse

    assert train("{:,.1f}") == train("{}")
    with pytest.raises(ValueError, match="thousands separator"):
        train("{:,.0f}")


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "jsonl", "xlsx"])
def test_points_that_separate_thousands_are_no_decimal_marks(form, tmp_path):
    rents = np.sort(np.random.default_rng(0).integers(500, 2500, 700))
    frame = pd.DataFrame(
        {"area": rents % 7 + 0.5, "rent": [f"{it:,}".replace(",", ".") for it in rents]}
    )
    source, writers = tmp_path / f"table.{form}", {"xlsx": frame.to_excel, "csv": frame.to_csv}
    if form == "jsonl":
        frame.to_json(source, orient="records", lines=True)
    else:
        writers.get(form, frame.to_parquet)(source, index=False)
    source = frame if form == "frame" else source
    with pytest.raises(ValueError, match="thousands separator"):
        gengap.train(source, "linear", label="rent")
    with pytest.raises(ValueError, match=r"thousands separator|no number"):
        gengap.certify(source, label="rent", range=(0, 3000))


def test_no_added_column_or_filling_of_a_pivoted_frame_passes_for_ratings():
    random = np.random.default_rng(0)
    stars = np.where(random.random((40, 30)) < 0.5, random.integers(1, 6, (40, 30)), np.nan)
    matrix = pd.DataFrame(stars).rename_axis(index="user", columns="item")
    with pytest.raises(ValueError, match="'rated' among ids"):
        gengap.complete(matrix.assign(rated=matrix.count(axis=1)))
    with pytest.raises(ValueError, match="the mean of the others"):
        gengap.complete(matrix.fillna(round(np.nanmean(stars), 2)))


NUMBERED = {
    "dotted": lambda patient, visit: patient + visit / 10,
    "patient first": lambda patient, visit: 1000 * patient + visit,
    "year first": lambda patient, visit: 10_000 * (2018 + visit) + patient,
}


@pytest.mark.parametrize(
    ("form", "ignore"),
    [*((it, "specimen") for it in NUMBERED), ("dotted", None), ("patient first", None)],
)
def test_a_patient_is_found_in_a_part_of_a_number(form, ignore):
    random = np.random.default_rng(0)
    patient, visit = np.divmod(random.permutation(500), 5)
    frame = pd.DataFrame(
        {"x": random.normal(size=500), "label": random.integers(0, 2, 100)[patient]}
    )
    with pytest.raises(ValueError, match="a label of its own"):
        gengap.train(
            frame.assign(specimen=NUMBERED[form](patient, visit + 1)), "linear", ignore=ignore
        )


SUMMARIES = {
    "total": lambda it: it.sum().to_frame("Total").T,
    "described": lambda it: it.describe(),
    "spread": lambda it: it.agg(["std"]),
}


@pytest.mark.parametrize("summary", SUMMARIES)
def test_no_total_or_statistic_in_a_frame_or_its_files_is_an_example(summary, tmp_path):
    clean = pd.DataFrame(np.random.default_rng(0).random((90, 3)), columns=["a", "b", "target"])
    frame = pd.concat([clean, SUMMARIES[summary](clean)]).rename(index=str)
    with pytest.raises(ValueError, match=r"row 90 .* a total or a statistic"):
        gengap.train(frame, "linear")
    with pytest.raises(ValueError, match="a total or a statistic"):
        gengap.certify(frame[["a"]].add_prefix("loss_"), range=(0, 99))
    with pytest.raises(ValueError, match="a total or a statistic"):
        gengap.certify(lambda it: it.a, holdout=frame, label="target", range=(0, 99))
    with pytest.raises(ValueError, match="a total or a statistic"):
        gengap.complete(frame)
    frame.to_parquet(tmp_path / "table.parquet")
    run = gengap.train(tmp_path / "table.parquet", "linear", epochs=1, quiet=True)
    assert run.train.examples + run.test.examples == 90
    assert gengap.rank(frame, target="target", resamples=0).ranking[0].runs == 90
    if summary != "spread":
        with pytest.raises(ValueError, match="a total or a statistic"):
            gengap.train(frame.reset_index(drop=True), "linear")


@pytest.mark.parametrize("columns", ["stars", ["stars"]])
def test_a_stacked_series_or_frame_is_its_ratings(columns):
    users, items = np.divmod(np.sort(np.random.default_rng(0).permutation(600)[:400]), 30)
    rows = pd.DataFrame({"item": items, "user": users + 100, "stars": (users + items) % 5 + 1.0})
    stacked = rows.set_index(["item", "user"])[columns]
    one, other = (gengap.complete(it, quiet=True) for it in (rows, stacked))
    assert np.array_equal(*(it.predict(rows.user, rows.item) for it in (one, other)))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_duration_is_its_seconds(table, library, tmp_path):
    x, y = table
    seconds = np.random.default_rng(0).integers(1, 9999, len(x)) / 4
    columns = {"a": x.a.to_numpy(), "wait": (1000 * seconds).astype("timedelta64[ms]")}
    frames = x[["a"]].assign(wait=seconds), __import__(library).DataFrame(columns)
    one, other = (gengap.train((it, y), "linear", **QUICK) for it in frames)
    assert one.train == other.train
    getattr(frames[1], "to_parquet" if library == "pandas" else "write_parquet")(tmp_path / "file")
    assert np.array_equal(one.outputs(tmp_path / "file"), one.outputs(frames[0]))


def test_a_libsvm_file_without_the_common_feature_0_counts_from_1(tmp_path):
    from sklearn.datasets import dump_svmlight_file

    x, y = np.random.default_rng(0).normal(size=(400, 6)), np.arange(400) % 2
    x[5:, -1], data, test = 0, str(tmp_path / "train"), str(tmp_path / "test")
    dump_svmlight_file(x[:300], y[:300], data)
    dump_svmlight_file(x[300:], y[300:], test, zero_based=False)
    with pytest.raises(ValueError, match="count from"):
        gengap.train(data, "linear", test=test, **QUICK)


@pytest.mark.parametrize("from_zero", [(True, False), (False, True)])
@pytest.mark.parametrize("columns", [slice(64), slice(3, 57)])
def test_libsvm_files_must_count_alike_though_a_feature_at_an_end_is_blank(
    from_zero, columns, tmp_path
):
    from sklearn.datasets import dump_svmlight_file, load_digits

    x, y = load_digits(return_X_y=True)
    x[900:, columns.stop - 1] *= columns.start is None
    x, data, test = x[:, columns], str(tmp_path / "train"), str(tmp_path / "test")
    dump_svmlight_file(x[:900], y[:900], data, zero_based=from_zero[0])
    dump_svmlight_file(x[900:], y[900:], test, zero_based=from_zero[1])
    with pytest.raises(ValueError, match="count from"):
        gengap.train(data, "linear", test=test, **QUICK)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_column_of_lists_must_be_ignored(table, library):
    x, y = table
    frame = __import__(library).DataFrame(x.to_dict("list") | {"tags": [[1, 2]] * len(x)})
    with pytest.raises(TypeError, match="'tags' is nested"):
        gengap.train((frame, y), "linear", **QUICK)
    found = gengap.train((frame, y), "linear", ignore="tags", **QUICK)
    assert found.train == gengap.train(table, "linear", **QUICK).train


def test_a_list_of_series_does_not_lose_its_names(table):
    run, rows = gengap.train(table, "linear", **QUICK), table[0][["b", "a"]].iterrows()
    with pytest.raises(TypeError, match="list of named rows"):
        run.predict([row for _, row in rows])
