"""What a table shows of its rows beside their values: their times, and what stands for nothing."""

from contextlib import nullcontext

import gengap
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

QUICK = {"epochs": 1, "only": ["parameters"], "quiet": True}


@pytest.fixture
def recording():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(lfilter([1], [1, -0.9], random.normal(size=(1500, 8)), axis=0))
    return frame.add_prefix("x").assign(label=random.integers(2, size=50).repeat(30))


@pytest.mark.parametrize("clock", ["index", "dates", "seconds"])
def test_a_shuffled_recording_is_known_by_its_clock(clock, recording):
    times = {"dates": pd.date_range("2020", periods=1500, freq="min"), "seconds": range(1500)}
    options = QUICK | ({} if clock == "index" else {"ignore": "time"})
    frame = recording if clock == "index" else recording.assign(time=times[clock])
    train, test = train_test_split(frame, random_state=0)
    for name, part in {"train": train, "test": test}.items():
        part.to_csv(f"{name}.csv", index=clock == "index")
    for data, other in [
        (train, None),
        (train, test),
        ("train.csv", None),
        ("train.csv", "test.csv"),
    ]:
        with pytest.raises(ValueError, match="successive readings"):
            gengap.train(data, "linear", test=other, **options)
    assert gengap.train(frame[:1000], "linear", test=frame[1000:], **options).test.examples == 500


def test_whole_prices_are_no_classes_in_a_table_of_predictions():
    prices = np.random.default_rng(0).integers(100, 160, 2000)
    table = pd.DataFrame({"y": prices, "forest": np.clip(prices + 1, 100, 159)})
    with pytest.raises(ValueError, match="classes or quantities"):
        gengap.certify(table, label="y")
    assert gengap.certify(table, label="y", range=(100, 160)).test.loss < 1
    assert gengap.certify(table - 100, label="y", task="classification").test.error > 0.9
    with pytest.raises(ValueError, match="under other names"):
        gengap.certify(pd.DataFrame({"y": prices - 99, "net": prices - 100}), label="y")


def test_a_run_that_was_logged_with_no_accuracy_is_not_ranked():
    runs = pd.DataFrame({"norm": range(8), "train_acc": 0.99, "val_acc": np.linspace(0.9, 0.8, 8)})
    runs.loc[7, ["train_acc", "val_acc"]] = 0
    with pytest.raises(ValueError, match="stand for a failed run"):
        gengap.rank(runs)


def test_zeros_that_fill_a_matrix_are_no_ratings():
    random = np.random.default_rng(0)
    stars = random.integers(1, 6, (30, 20)) * (random.random((30, 20)) < 0.3)
    ratings = (*np.indices(stars.shape).reshape(2, -1), stars.ravel())
    fuller = random.integers(1, 6, 600) * (random.random(600) < 0.55)
    for given in (ratings, (*ratings[:2], fuller)):
        with pytest.raises(ValueError, match="many ratings are 0"):
            gengap.complete(given, quiet=True)
    with pytest.raises(ValueError, match="the users' ids"):
        gengap.complete(np.c_[np.arange(30), np.where(stars, stars, np.nan)], quiet=True)
    assert gengap.complete(ratings, range=(0, 5), rank=2, quiet=True).train.examples == 600


def test_popular_inputs_with_several_labels_are_not_counted_once():
    random = np.random.default_rng(0)
    products = random.normal(size=(1500, 4))
    x = products[random.choice(1500, 2000, p=np.repeat([5, 1], [300, 1200]) / 2700)]
    y = random.integers(2, size=2000)
    with pytest.raises(ValueError, match="repeat with several labels"):
        gengap.train((x, y), "linear", **QUICK)
    twice = np.repeat(products[:1000], 2, axis=0)
    bound = gengap.train((twice, y), "linear", epochs=1, quiet=True).measures["holdout_certificate"]
    assert any("the distinct ones" in it for it in bound.assumptions)


def test_many_small_crowds_are_not_counted_once():
    x = np.random.default_rng(0).normal(size=(2000, 4))
    x = np.concatenate([x, x[:30].repeat(14, axis=0)])
    with pytest.raises(ValueError, match="have one of 30 inputs"):
        gengap.train((x, x[:, 0] > 0), "linear", **QUICK)


@pytest.mark.parametrize("name", ["MRN", "subject", "pid"])
def test_an_id_with_wide_gaps_is_refused(name):
    random = np.random.default_rng(0)
    ids = random.choice(10**8, 200, replace=False)
    frame = pd.DataFrame({name: ids, "x": random.normal(size=200), "label": ids > 5e7})
    with pytest.raises(ValueError, match="an id"):
        gengap.train(frame, "linear", **QUICK)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"correct": [0, 1, 1]}, "how good each prediction was"),
        ({"abs_error": [0, 1, 1]}, "how good each prediction was"),
        ({"y": ["01", "02", "03"], "net": ["1", "2", "3"]}, "leading zeros"),
        ({"y": [0, 1, -1], "net": [0, 1, 1]}, "may stand for none"),
        ({"net": [0, 1, 1], "seed": [0, 0, 1]}, "epochs, seeds or folds"),
        ({"net": [0, 1, 1], "in_sample": [0, 0, 1]}, "training example"),
    ],
)
def test_a_table_of_predictions_that_has_two_readings_is_refused(columns, cause):
    table = pd.concat([pd.DataFrame({"y": [0, 1, 0]} | columns)] * 30, ignore_index=True)
    chosen = {"columns": ["net"]} if "net" in columns else {}
    with pytest.raises(ValueError, match=cause):
        gengap.certify(table, label="y", **chosen)


def test_padded_codes_are_classes_of_their_own_with_exact_spelling():
    table = pd.DataFrame({"y": ["038", "38"] * 50, "focal_loss": "38"})
    assert gengap.certify(table, label="y", spelling="exact").test.error == 0.5
    assert gengap.certify(table, label="y", spelling="loose").test.error == 0


def test_a_table_of_losses_needs_their_range_and_each_row_once():
    table = pd.DataFrame({"cross_entropy": np.random.default_rng(0).random(50)})
    with pytest.raises(ValueError, match="can exceed 1"):
        gengap.certify(table)
    assert gengap.certify(table, range=(0, 1)).test.examples == 50
    with pytest.raises(ValueError, match="several times"):
        gengap.certify(pd.concat([table] * 3, ignore_index=True), range=(0, 1))


def test_a_grid_searchs_results_give_their_gap():
    train, test = np.linspace(0.9, 1, 8), np.linspace(0.85, 0.8, 8)
    scores = {"mean_train_score": train, "mean_test_score": test, "std_test_score": test / 9}
    ranking = gengap.rank(pd.DataFrame(scores | {"depth": range(8)})).to_pandas()
    assert ranking.kendall_tau["depth"] == pytest.approx(1)


def test_a_time_that_runs_through_a_sorted_table_is_refused():
    random = np.random.default_rng(0)
    columns = {"time": random.random(200).cumsum(), "x": random.normal(size=200)}
    with pytest.raises(ValueError, match="give the label away"):
        gengap.train(pd.DataFrame(columns | {"label": np.arange(200) // 100}), "linear", **QUICK)


@pytest.mark.parametrize(
    ("patients", "visits", "noise"), [(40, 20, 0.15), (100, 8, 0.2), (12, 60, 0)]
)
def test_a_column_that_is_called_an_id_shows_few_or_noisy_groups(patients, visits, noise):
    random = np.random.default_rng(0)
    ids = random.permutation(np.arange(patients).repeat(visits))
    x, flips = random.normal(size=(len(ids), 3)), random.random(len(ids))
    y = (ids % 2) ^ (flips < noise)
    frame = pd.DataFrame(x).add_prefix("x").assign(patient_id=ids, label=y)
    np.savez("visits.npz", x=x, y=y, groups=ids)
    for data, options in [(frame, {"ignore": "patient_id"}), ("visits.npz", {})]:
        with pytest.raises(ValueError, match="name the groups"):
            gengap.train(data, "linear", **options, **QUICK)
    unrelated = frame.assign(label=flips < 0.5)
    assert gengap.train(unrelated, "linear", ignore="patient_id", **QUICK).test.examples


def test_prices_with_their_unit_and_codes_with_decimals_are_refused():
    x = np.random.default_rng(0).normal(size=200)
    with pytest.raises(ValueError, match="numbers with a unit"):
        gengap.train(
            pd.DataFrame({"x": x, "price": [f"${50 + it:.2f}" for it in x]}), "linear", **QUICK
        )
    with pytest.raises(ValueError, match="both"):
        gengap.certify(pd.DataFrame({"y": ["250.0", "250.00", "7"] * 20, "net": "7"}), label="y")


@pytest.mark.parametrize("as_frame", [False, True])
def test_copies_of_the_opposite_sign_are_near_copies(as_frame):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(600, 20)), random.integers(2, size=600)
    form = (lambda it: pd.DataFrame(it).add_prefix("x")) if as_frame else np.array
    assert gengap.train((form(x), y), "linear", **QUICK).test.examples == 120
    with pytest.raises(ValueError, match="near copies"):
        gengap.train((form(np.r_[x, -x]), np.r_[y, y]), "linear", **QUICK)


def test_dummies_that_are_true_and_false_give_their_last_away():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=99), "species": random.choice([*"abc"], 99)})
    pd.get_dummies(frame).to_csv("dummies.csv", index=False)
    with pytest.raises(ValueError, match="one-hot code"):
        gengap.train("dummies.csv", "linear", **QUICK)


def test_a_training_error_as_a_fraction_is_not_taken_from_a_test_error_in_percent():
    runs = pd.DataFrame({"norm": range(8), "test_error": np.linspace(20, 30, 8)})
    with pytest.raises(ValueError, match="in percent"):
        gengap.rank(runs.assign(train_error=np.linspace(0, 0.2, 8)))
    with pytest.raises(ValueError, match="in percent"):
        gengap.rank(runs.assign(train_error=np.linspace(0, 4, 8), test_error=runs.test_error / 100))
    small = pd.DataFrame({"norm": range(8), "train_error": np.linspace(0.001, 0.002, 8)})
    with pytest.raises(ValueError, match="in percent"):
        gengap.rank(small.assign(test_error_pct=np.linspace(0.3, 0.9, 8)))
    for percents in (np.linspace(0, 0.9, 8), np.zeros(8)):
        ranking = gengap.rank(runs.assign(train_error=percents)).to_pandas()
        assert ranking.kendall_tau["norm"] == pytest.approx(1)


def test_whole_numbers_that_start_far_above_0_are_no_class_indices():
    ages = np.random.default_rng(0).integers(20, 81, 900)
    with pytest.raises(ValueError, match="classes or quantities"):
        gengap.compare({"y": ages, "one": ages, "other": np.roll(ages, 1)}, label="y")


def test_each_unnamed_level_of_an_index_may_name_groups():
    random = np.random.default_rng(0)
    visits = {
        f"P{at}": pd.DataFrame(random.normal(size=(10, 3))).assign(label=random.integers(2))
        for at in range(60)
    }
    with pytest.raises(ValueError, match='"index 1".*a label of its own'):
        gengap.train(pd.concat(visits), "linear", quiet=True)


def test_an_index_or_an_ignored_column_shows_what_a_table_of_results_holds():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(2, size=(600, 2)), columns=["y", "tree"])
    both = pd.concat({"train": table[:400], "test": table[400:]})
    patients = table.assign(patient_id=np.arange(600) // 20)
    for given, ignored, cause in [
        (both, None, "as training examples"),
        (both.reset_index(0, names="split"), "split", "a training example"),
        (patients.set_index("patient_id"), None, "name it with `group"),
        (patients, "patient_id", "name it with `group"),
    ]:
        with pytest.raises(ValueError, match=cause):
            gengap.certify(given, label="y", ignore=ignored)
        with pytest.raises(ValueError, match=cause):
            gengap.compare(given.assign(other=1), label="y", ignore=ignored)
    found = gengap.certify(patients.set_index("patient_id"), label="y", group="patient_id")
    assert found.measures["holdout_certificate"].details["examples"] == 30
    with pytest.raises(ValueError, match="seems to hold probabilities"):
        gengap.compare({"rf_proba": random.random(50), "svm_proba": random.random(50)})


def test_a_table_of_results_whose_groups_are_gathered_by_an_id():
    random, rows = np.random.default_rng(0), np.arange(1200)
    loss = random.integers(2, size=40)[rows // 30]
    table = pd.DataFrame({"loss": loss, "visit": rows // 3, "patient_id": rows // 30})
    with pytest.raises(ValueError, match="patient_id.*name it with `group`"):
        gengap.certify(table, group="visit", ignore=["patient_id"])
    found = gengap.certify(table, group="patient_id", ignore=["visit"])
    assert found.measures["holdout_certificate"].value > loss.mean() + 0.1
    crossed = table.assign(patient_id=rows % 40)
    assert gengap.certify(crossed, group="visit", ignore=["patient_id"]).measures


@pytest.mark.parametrize("form", ["P{:03}_V{}", "phon_R01_S{}_{}", "sub-{}/ses-{}/t1.nii"])
def test_the_start_of_a_compound_id_shows_its_group(form):
    random, (patient, visit) = np.random.default_rng(0), np.divmod(np.arange(600), 6)
    frame = pd.DataFrame(random.normal(size=(600, 4))).add_prefix("x")
    frame["sample_id"] = [form.format(*it) for it in zip(patient, visit, strict=True)]
    frame["label"] = random.integers(2, size=100)[patient]
    frame.to_csv("visits.csv", index=False)
    for data in frame, "visits.csv":
        for option in "ignore", "group":
            with pytest.raises(ValueError, match="sample_id, up to its part"):
                gengap.train(data, "linear", **{option: "sample_id"}, **QUICK)
    with pytest.raises(ValueError, match="sample_id, up to its part"):
        gengap.train(frame.set_index("sample_id"), "linear", **QUICK)
    results = frame[["sample_id", "label"]].assign(model=random.integers(2, size=600))
    for option in "ignore", "group":
        with pytest.raises(ValueError, match="repeat up to their part"):
            gengap.certify(results, label="label", **{option: "sample_id"})
    frame["label"] = random.integers(2, size=600)
    assert gengap.train(frame, "linear", ignore="sample_id", **QUICK).test.examples == 120


@pytest.mark.parametrize("form", ["visit{1}_P{0}", "v{1}-{0}-left.wav"])
def test_a_later_part_of_a_compound_id_shows_its_group(form):
    random, (patient, visit) = np.random.default_rng(0), np.divmod(np.arange(600), 6)
    frame = pd.DataFrame(random.normal(size=(600, 4))).add_prefix("x")
    frame["scan"] = [form.format(*it) for it in zip(patient, visit, strict=True)]
    frame["label"] = random.integers(2, size=100)[patient]
    with pytest.raises(ValueError, match="scan, in its part 2"):
        gengap.train(frame, "linear", ignore="scan", **QUICK)
    results = frame[["scan", "label"]].assign(model=random.integers(2, size=600))
    with pytest.raises(ValueError, match="scan, in its part 2"):
        gengap.certify(results, label="label", ignore="scan")
    frame["label"] = random.integers(2, size=600)
    assert gengap.train(frame, "linear", ignore="scan", **QUICK).test.examples == 120


@pytest.mark.parametrize(
    "form",
    [
        *("S{:03}T{:02}", "sub{}run{}", "site1p{}v{}", "1{:02}00{}", "P{} V{}", "P{}#{}"),
        *("V{1}P{0}", "S{:03}{:02}", "1{:02}{}"),
        *("03-01-0{1}-01-02-01-{0}.wav", "/a/b/2024/proj_x/raw/v2/site_a/sub-{}/ses-{}/x.nii"),
    ],
)
def test_an_id_shows_its_group_however_it_is_written(form):
    random, (patient, visit) = np.random.default_rng(0), np.divmod(np.arange(600), 6)
    frame = pd.DataFrame(random.normal(size=(600, 4))).add_prefix("x")
    scans = pd.Series([form.format(*it) for it in zip(patient, visit, strict=True)])
    frame["scan"] = scans.astype(int) if scans[0].isdigit() else scans
    frame["label"] = random.integers(2, size=100)[patient]
    for data, options in (frame, {"ignore": "scan"}), (frame.set_index("scan"), {}):
        with pytest.raises(ValueError, match="label of its own"):
            gengap.train(data, "linear", **options, **QUICK)
    frame["label"] = random.integers(2, size=600)
    assert gengap.train(frame, "linear", ignore="scan", **QUICK).test.examples == 120


def test_a_networks_errors_may_gather_by_an_ignored_column():
    def visits(first, odd):
        random, ward = np.random.default_rng(first), np.arange(1200) // 40
        frame = pd.DataFrame(random.normal(size=(1200, 4))).add_prefix("x")
        return frame.assign(ward=first + ward, label=(frame.x0 > 0) ^ np.isin(ward, odd))

    old, even, uneven = visits(0, []), visits(100, []), visits(200, [3, 11, 12, 25])
    options = {"ignore": "ward", "only": ["holdout_certificate"], "quiet": True}
    run = gengap.train(old, "linear", test=uneven, **options)
    assert "mean loss of its own" in run.measures["holdout_certificate"].skipped
    with pytest.raises(ValueError, match='"ward" has a label or a mean loss'):
        gengap.certify(run, holdout=uneven, data=old)
    other = gengap.train(old, "mlp:8", test=even, **options)
    with pytest.raises(ValueError, match='"ward" has a label or a mean loss'):
        gengap.compare({"a": run, "b": other}, uneven, label="label", ignore="ward")
    assert other.measures["holdout_certificate"].value < 0.1
    assert gengap.certify(run, holdout=uneven, data=old, group="ward").test.examples == 1200


@pytest.mark.parametrize("name", ["patient_id", "speaker"])
def test_an_id_among_the_inputs_names_groups_where_their_labels_are_noisy(name):
    owners = np.repeat(np.arange(60), 20)
    labels = np.random.randint(2, size=60)[owners] ^ (np.random.random(1200) < 0.2)
    frame = pd.DataFrame({name: [f"P{it}" for it in owners], "x": np.random.random(1200)})
    with pytest.raises(ValueError, match="name the groups"):
        gengap.train((frame, labels), "linear")
    assert gengap.train((frame, labels), "linear", keep=name, quiet=True).test.error < 0.3
    assert gengap.train((frame, labels), "linear", group=name, quiet=True).test.examples == 240


def test_a_later_visit_of_the_same_patients_is_no_hold_out():
    labels, ids = np.random.randint(2, size=(2, 300)), np.random.permutation(600) + 1000
    first, later, others = (
        pd.DataFrame({"patient_id": own, "x": np.random.random(300), "label": it})
        for own, it in [(ids[:300], labels[0]), (ids[:300], labels[0]), (ids[300:], labels[1])]
    )
    first.to_csv("first.csv", index=False)
    run = gengap.train("first.csv", "linear", ignore="patient_id", out="run", quiet=True)
    for attempt in (
        lambda it: gengap.certify(run, it),
        lambda it: gengap.measure(run, test=it),
        lambda it: gengap.certify(lambda x: (x.x > 0.5) + 0, it, data=first, label="label"),
    ):
        with pytest.raises(ValueError, match="these groups were trained on"):
            attempt(later)
        assert attempt(others).test.examples == 300
    first, later = (it.assign(patient_id="P" + it.patient_id.astype(str)) for it in (first, later))
    with pytest.raises(ValueError, match="these groups were trained on"):
        visits = pd.concat([first.assign(x=np.random.random(300)) for _ in range(9)])
        gengap.train(visits.reset_index(drop=True), "linear", test=later[:60][::-1])


def test_digits_with_two_classes_have_no_groups():
    x, y = load_digits(return_X_y=True)
    for labels in (y > 4, y % 2):
        assert gengap.train((x / 16, labels + 0), "linear", quiet=True).test.error < 0.2


@pytest.mark.parametrize(
    ("sides", "is_marked"),
    [
        (["Train set", "Test set"], True),
        (["1_Training", "PublicTest"], True),
        (["in-sample", "out-of-sample"], True),
        (["data/train/{}.png", "data/test/{}.png"], True),
        (["data/train/{}.png", "data/train/x{}.png"], False),
        (["train", "bus"], False),
    ],
)
def test_a_column_of_any_name_may_mark_training_rows(sides, is_marked):
    random = np.random.default_rng(0)
    results = pd.DataFrame(random.integers(2, size=(200, 2)), columns=["label", "model"])
    results["origin"] = [sides[at // 150].format(at) for at in range(200)]
    indexed = results.set_index("origin").rename_axis(None)
    indexed.to_csv("indexed.csv")
    for given in [
        {"model": results, "ignore": "origin"},
        {"model": indexed},
        {"model": "indexed.csv"},
        {"model": lambda it: it.model, "holdout": indexed},
    ]:
        with pytest.raises(ValueError, match="as training ex") if is_marked else nullcontext():
            assert gengap.certify(given.pop("model"), label="label", **given).test.examples == 200


def test_numbered_splits_are_refused():
    results = pd.DataFrame({"loss": np.linspace(0, 1, 200), "split": np.arange(200) // 150})
    with pytest.raises(ValueError, match="several splits"):
        gengap.certify(results, ignore="split")


@pytest.mark.parametrize("patients", [30, 600])
@pytest.mark.parametrize("form", ["frame", "first dropped", "standardized"])
def test_groups_are_found_in_one_hot_columns(form, patients):
    random, patient = np.random.default_rng(0), np.arange(5 * patients) % patients
    frame = pd.DataFrame(random.normal(size=(len(patient), 3))).add_prefix("x")
    frame = frame.assign(sex=random.choice(["f", "m"], len(frame)), who=patient.astype(str))
    x = pd.get_dummies(frame, drop_first=form == "first dropped", dtype=float)
    x = ((x - x.mean()) / x.std()).to_numpy() if form == "standardized" else x
    with pytest.raises(ValueError, match="one-hot columns.*label of its own"):
        gengap.train((x, random.integers(2, size=patients)[patient]), "linear", **QUICK)
    run = gengap.train((x, random.integers(2, size=len(x))), "linear", **QUICK)
    assert run.test.examples == patients


@pytest.mark.parametrize("is_index", [False, True])
def test_a_days_recordings_may_be_a_group(is_index):
    random, day = np.random.default_rng(0), np.arange(600) % 100
    seconds = pd.to_timedelta(86400 * day + random.integers(86400, size=600), "s")
    frame = pd.DataFrame(random.normal(size=(600, 3))).add_prefix("x")
    frame = frame.assign(at=pd.Timestamp("2020") + seconds, label=random.integers(2, size=100)[day])
    options = QUICK | ({} if is_index else {"ignore": "at"})
    with pytest.raises(ValueError, match="by its day"):
        gengap.train(frame.set_index("at") if is_index else frame, "linear", **options)


def test_a_random_split_divides_no_groups_that_only_its_test_side_shows():
    random, source = np.random.default_rng(0), np.arange(1200) % 20
    x = random.normal(size=(20, 12))[source] + 0.1 * random.normal(size=(1200, 12))
    with pytest.raises(ValueError, match="near copies"):
        gengap.train((x, random.integers(2, size=20)[source]), "linear", **QUICK)


@pytest.mark.parametrize("are_counts", [False, True])
def test_noisy_replicates_are_groups(are_counts):
    random, sample = np.random.default_rng(0), np.arange(1200) % 300
    counts = np.log1p(random.poisson(random.gamma(0.5, 20, (300, 40))[sample]))
    noisy = random.normal(size=(300, 20))[sample] + 0.3 * random.normal(size=(1200, 20))
    x = counts if are_counts else noisy
    with pytest.raises(ValueError, match="near copies"):
        gengap.train((x, random.integers(2, size=300)[sample]), "linear", **QUICK)
