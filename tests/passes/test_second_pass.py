"""What holds for `diagnose`, `influence`, `robust` and `intervals` alike."""

import pickle
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from exact import exact_fit, gram, sweep
from formulaic import model_matrix
from numpy.testing import assert_allclose, assert_array_equal
from residual_references import Reference, chunks_of, mixed_frame, statistics_of
from scipy import stats

import streamols as so

FORMULAS = ["y ~ a", "y ~ a + b", "y ~ a + b - 1", "y ~ a + g + b + h", "y ~ g + a - 1", "y ~ a*h + b + g*h"]
TESTS = ["durbin_watson", "skewness", "kurtosis", "breusch_pagan", "white", "reset", "jarque_bera"]
ROBUST = [{"kind": f"HC{j}"} for j in range(4)] + [{"kind": "HAC", "lags": lags} for lags in (0, 3, 40)]


def reference_for(formula, frame, weights=None):
    y, X = model_matrix(formula, frame)
    return Reference(X, y["y"], weights and frame[weights], "- 1" not in formula)


def assert_like(reference, result, data, cluster):
    """`data` makes the rows anew for each pass."""
    expected = reference.statistics()
    assert statistics_of(result.diagnose(data())._summary, expected) == pytest.approx(expected, rel=1e-9)
    for options in [*ROBUST, {"kind": "cluster", "cluster": np.asarray(cluster)}]:
        given = options | {"cluster": "firm"} if "cluster" in options else options
        errors = np.sqrt(reference.covariance(**options).diagonal())
        assert_allclose(result.robust(data(), **given).std_errors, errors, rtol=1e-9, err_msg=options["kind"])


def everything(result, *data, **options):
    """Figures that do not depend on the predictors' origin or on any unit."""
    table = result.influence(*data, dfbetas=True, **options)
    return np.concatenate(
        [
            list(statistics_of(result.diagnose(*data, **options)._summary, TESTS).values()),
            *(table[name] for name in ("leverage", "deleted_studentized", "cooks_distance")),
            table["dfbetas"][:, -1],
            *(
                (result.robust(*data, **kind, **options).std_errors / result.std_errors)[-1:]
                for kind in ROBUST
            ),
        ]
    )


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_every_statistic_follows_its_definition(rng, formula, weights):
    frame = mixed_frame(rng, 1203)
    result, reference = (
        so.regress(frame, formula=formula, weights=weights),
        reference_for(formula, frame, weights),
    )
    assert_like(reference, result, lambda: frame, frame["firm"])
    table = result.influence(frame, dfbetas=True)
    assert table.columns == list(reference.influence())
    for name, expected in reference.influence().items():
        assert_allclose(table[name], expected, rtol=1e-9, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_intervals_use_the_ordinary_or_the_robust_covariance(rng, formula, weights):
    frame = mixed_frame(rng, 301)
    result, reference = (
        so.regress(frame, formula=formula, weights=weights),
        reference_for(formula, frame, weights),
    )
    clustered = reference.covariance("cluster", frame["firm"])
    for model, covariance, df in [
        (result, reference.s**2 * reference.bread @ reference.bread.T, reference.df),
        (result.robust(frame, cluster="firm"), clustered, frame["firm"].nunique() - 1),
    ]:
        table = model.intervals(frame[["h", "g", "b", "a"]], alpha=0.1)
        variance = (reference.X @ covariance * reference.X).sum(axis=1)
        for prefix, noise in [("mean_", 0), ("", reference.s**2)]:
            margin = stats.t.ppf(0.95, df) * np.sqrt(variance + noise)
            assert_allclose(table[prefix + "low"], reference.fitted - margin, rtol=1e-9, atol=1e-11)
            assert_allclose(table[prefix + "high"], reference.fitted + margin, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("size", [1, 7, 50])
def test_any_chunking_with_dropped_and_weightless_rows_equals_the_rest_in_one_piece(rng, size):
    frame, formula = mixed_frame(rng, 70), "y ~ a + h + b"
    frame.loc[[0, 8, 69], "a"] = np.nan
    frame.loc[21:29, "y"] = np.nan
    frame.loc[[1, 40], "w"] = 0
    frame.loc[40, "h"] = "only where the weight is 0"
    frame.loc[50, "h"] = None
    used = frame.dropna().query("w > 0")
    result, reference = so.regress(frame, formula=formula, weights="w"), reference_for(formula, used, "w")
    assert_like(reference, result, lambda: chunks_of(frame, size), used["firm"])
    table = result.influence(chunks_of(frame, size), dfbetas=True)
    for name, expected in reference.influence().items():
        assert_allclose(table[name][used.index], expected, rtol=1e-9)
        assert np.isnan(np.delete(table[name], used.index, axis=0)).all()
    summary = result.diagnose(chunks_of(frame, size))._summary
    assert_array_equal(summary.points["row"], used.index)
    assert_array_equal(summary.outliers["row"], np.argsort(-abs(table["deleted_studentized"]))[:50])


@pytest.mark.parametrize("formula", ["y ~ a + g + b", "y ~ a + b - 1"])
def test_frequency_weights_equal_repeated_rows(rng, formula):
    frame = mixed_frame(rng, 203)
    repeated = frame.loc[frame.index.repeat(frame["f"])]
    result = so.regress(frame, formula=formula, weights="f", weight_kind="frequency")
    reference = reference_for(formula, repeated)
    assert_like(reference, result, lambda: chunks_of(frame, 90), repeated["firm"])
    table, firsts = result.influence(frame, dfbetas=True), ~repeated.index.duplicated()
    for name, expected in reference.influence().items():
        assert_allclose(table[name], expected[firsts], rtol=1e-9, atol=1e-12, err_msg=name)
    ours, plain = (
        result.diagnose(frame)._summary,
        so.regress(repeated, formula=formula).diagnose(repeated)._summary,
    )
    for name in ("min", "max", "mean", "std", "n"):
        assert_allclose(ours.residual_statistics[name], plain.residual_statistics[name], atol=1e-9)
    assert_array_equal(ours.histogram.counts, plain.histogram.counts)


def test_many_rows_give_the_definitions_and_the_same_bits_on_any_number_of_threads(rng):
    frame, formula = mixed_frame(rng, 150_001), "y ~ a + b + h"
    frame["firm"] %= 500
    one, three = (so.regress(frame, formula=formula, weights="w", n_threads=count) for count in (1, 3))
    reference = reference_for(formula, frame, "w")
    assert_like(reference, three, lambda: frame, frame["firm"])
    assert_allclose(three.influence(frame)["dffits"], reference.influence()["dffits"], 1e-11, 1e-14)
    assert_array_equal(everything(one, frame), everything(three, frame))
    assert pickle.dumps(one.diagnose(frame)._summary) == pickle.dumps(three.diagnose(frame)._summary)


@pytest.mark.parametrize("width", [3, 4, 5, 6, 13, 41, 110])
def test_every_width_agrees(rng, width):
    X = rng.normal(size=(1100, width)) + rng.normal(size=(1100, 1))
    y = X.sum(axis=1) + rng.standard_t(4, 1100)
    result, reference = so.regress(X, y), Reference(np.column_stack([np.ones(1100), X]), y)
    expected = reference.statistics()
    assert statistics_of(result.diagnose(X, y)._summary, expected) == pytest.approx(expected, rel=1e-9)
    for options in ROBUST[3::2]:
        errors = np.sqrt(reference.covariance(**options).diagonal())
        assert_allclose(result.robust(X, y, **options).std_errors, errors, rtol=1e-9)


def test_a_factor_of_hundreds_of_levels_agrees(rng):
    frame, formula = mixed_frame(rng, 2400), "y ~ a + many + b"
    frame["many"] = [f"level {row % 200:03}" for row in range(2400)]
    assert_like(
        reference_for(formula, frame), so.regress(frame, formula=formula), lambda: frame, frame["firm"]
    )


@pytest.mark.parametrize("n", [300, 3000])
@pytest.mark.parametrize(
    "change",
    [
        lambda i, y: (1_700_000_000_000_000_000 + 100 * i, y),
        lambda i, y: (np.datetime64("2024-01-01", "ns") + (100 * i).astype("m8[ns]"), y),
        lambda i, y: (1.7e9 + i, y),
        lambda i, y: (1e160 * i, y),
        lambda i, y: (1e-170 * i, y),
        lambda i, y: (i, 1e160 * y),
        lambda i, y: (1e-170 * i, 1e-170 * y),
        lambda i, y: (i.astype(">f4"), y + 2.0**30),
    ],
)
def test_units_and_origins_change_nothing(rng, change, n):
    i = np.arange(n)
    y = np.round((5 + 0.5 * i + rng.normal(size=n)) * 1024) / 1024
    changed = change(i, y)
    assert_allclose(
        everything(so.regress(*changed), *changed), everything(so.regress(i, y), i, y), 1e-8, 1e-11
    )


def test_a_near_perfect_fit_keeps_the_digits_of_its_residuals(rng):
    x = rng.normal(size=2000)
    y = 1 + 2 * x + 1e-11 * rng.normal(size=2000)
    a, b = exact_fit(x, y).params
    expected = [float(Fraction(v) - a - b * Fraction(u)) for u, v in zip(x, y, strict=True)]
    assert_allclose(so.regress(x, y).influence(x, y)["residual"], expected, rtol=1e-10)


@pytest.mark.parametrize("with_factor", [False, True])
def test_a_cubic_in_the_year_has_exact_leverages_and_sandwiches(rng, with_factor):
    year, group, y = rng.integers(1990, 2025, 60).astype(float), np.arange(60) % 2, rng.normal(size=60)
    data = {"year": year, "square": year**2, "cube": year**3, "group": group}
    columns = [np.ones(60), *data.values()]
    inverse = -np.array(sweep(gram(columns), range(5)))
    X = np.array([[Fraction(value) for value in column.tolist()] for column in columns]).T
    leverage = (X @ inverse * X).sum(axis=1)
    e = np.array(list(map(Fraction, y))) - X @ exact_fit(columns[1:], y).params
    variances = ((X @ inverse * (e / (1 - leverage))[:, None]) ** 2).sum(axis=0)
    result = so.regress(data, y, categorical=["group"] * with_factor)
    assert_allclose(result.influence(data, y)["leverage"], leverage.astype(float), rtol=1e-11)
    assert_allclose(result.robust(data, y).std_errors ** 2, variances.astype(float), rtol=1e-10)


def test_an_aliased_column_is_left_out(rng):
    frame = mixed_frame(rng, 200).assign(twice=lambda d: 2 * d["a"], flag=lambda d: 1.0 * (d["h"] == "v"))
    with pytest.warns(so.AliasedWarning):
        result = so.regress(frame, "y", ["a", "twice", "flag", "h", "b"])
    plain = so.regress(frame, "y", ["a", "h", "b"])
    assert_allclose(everything(result, frame), everything(plain, frame), rtol=1e-9, atol=1e-13)
    assert np.isnan(result.influence(frame, dfbetas=True)["dfbetas"][:, [2, 3]]).all()
    assert_array_equal(np.isnan(result.robust(frame).std_errors), np.isnan(result.params))
    assert_allclose(result.intervals(frame)["low"], plain.intervals(frame)["low"])


@pytest.mark.parametrize("method", ["diagnose", "influence", "robust"])
def test_data_other_than_the_fitted_is_refused(rng, method):
    frame = mixed_frame(rng, 20_000)
    run = getattr(so.regress(frame, "y", ["a", "b"], weights="w"), method)
    edited = frame.copy()
    edited.loc[77, "y"] += 0.5
    for data, problem in [
        (frame[:-1], "19,999 usable rows"),
        (frame[:0], "0 usable rows"),
        (frame.assign(w=1.0), "weights add up"),
        (edited, "root mean square"),
        (frame.assign(a=frame["b"], b=frame["a"]), "root mean square"),
        (frame.assign(y=1e300), "root mean square"),
    ]:
        with pytest.raises(ValueError, match=f"not what the model was fitted on.*{problem}"):
            run(data)
    edited.loc[12_345, "b"] = np.inf
    with pytest.raises(ValueError, match="row 12345: column 'b' is infinite"):
        run(edited)
    chunks = chunks_of(frame, 5000)
    run(chunks)
    with pytest.raises(ValueError, match="used up"):
        run(chunks)


def test_bad_arrays_are_named(rng):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    result = so.regress(X, y, weights=np.ones(30))
    for data, weights, message in [
        ((X, y[1:]), None, "30 rows, but y has 29"),
        ((X[:, 0], y), None, "the model takes 2"),
        ((X, y), -np.ones(30), "row 0: the weight is negative"),
        ((X,), None, "the response is missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.influence(*data, weights=weights)
    with pytest.raises(ValueError, match="row 0: column 'x1' is infinite"):
        result.intervals(np.array([[1, np.inf]]))


def test_other_predictors_are_noticed_where_the_slope_is_zero():
    y = [1.0, 2, 2, 1]
    with pytest.raises(ValueError, match="predictors have other values"):
        so.regress([1, 2, 3, 4], y).influence([1, 2, 3, 5], y)


def test_a_submodel_drops_the_rows_that_its_fit_dropped(rng):
    frame = mixed_frame(rng, 300)
    frame.loc[::7, "b"] = np.nan
    used = frame.dropna()
    swapped = so.regress(frame, "y", ["a", "b", "g"]).submodel(["y", "g"], y="a")
    reference = reference_for("y ~ a + g", used.rename(columns={"y": "a", "a": "y"}))
    assert_like(reference, swapped, lambda: frame, used["firm"])
    assert_allclose(swapped.intervals(used[["y", "g"]])["fitted"], reference.fitted)


def test_tasks_and_parts_can_travel_and_merge_in_any_tree(rng, monkeypatch):
    def sent(value):
        return pickle.loads(pickle.dumps(value))

    def fold(source, request, work, merge, bar):
        parts = [sent(sent(work)(batch)) for batch in source.batches(request)]
        while len(parts) > 1:
            at = rng.integers(len(parts) - 1)
            parts[at : at + 2] = [sent(merge)(*parts[at : at + 2])]
        return parts[0]

    frame, formula = mixed_frame(rng, 6000), "y ~ a + g"
    result = so.regress(frame, formula=formula)
    pieces = [frame[start:stop] for start, stop in pairwise([0, 0, 1, 20, 20, 35, 3000, 5990, 6000])]
    worst = result.diagnose(frame)._summary.outliers["row"]
    monkeypatch.setattr("streamols._data.source.Source.fold", fold)
    assert_like(reference_for(formula, frame), result, lambda: pieces, frame["firm"])
    assert_array_equal(result.diagnose(pieces)._summary.outliers["row"], worst)


def test_a_file_needs_no_other_argument(rng, tmp_path):
    frame = mixed_frame(rng, 300)
    frame.to_csv(path := tmp_path / "data.csv", index=False)
    result = so.regress(path, formula="y ~ a + g", weights="w")
    assert_like(reference_for("y ~ a + g", frame, "w"), result, lambda: path, frame["firm"])
