"""Named factors, against our own fit of the numbers alone, tabmat and pyfixest."""

import cases
import numpy as np
import peers
import pytest

import streamols as so

pl = pytest.importorskip("polars")
N_ROWS = 3_000_000
SIZES = {"one": [5], "five": [2, 5, 12, 50, 7]}
HOLDERS = {
    "pandas category": lambda frame: frame.to_pandas(),
    "polars Enum": lambda frame: frame,
    "polars Categorical": lambda frame: frame.cast({pl.Enum: pl.String}).cast({pl.String: pl.Categorical}),
    "Arrow dictionary": lambda frame: frame.to_arrow(),
    "integers": lambda frame: frame.with_columns(pl.col(pl.Enum).to_physical().cast(pl.Int64)),
    "polars text": lambda frame: frame.cast({pl.Enum: pl.String}),
    "Arrow text": lambda frame: frame.cast({pl.Enum: pl.String}).to_arrow(),
}


def with_factors(frame, sizes):
    rng, factors = np.random.default_rng(0), {}
    for number, size in enumerate(sizes):
        levels = [f"{'abcde'[number]}{level}" for level in range(size)]
        factors[f"g{number}"] = pl.Series(levels, dtype=pl.Enum(levels))[rng.integers(0, size, len(frame))]
    return frame.with_columns(**factors), list(factors)


def race_the_numbers(race, numbers, holder, factors, **options):
    frame, names = with_factors(numbers, SIZES[factors])
    table, alone = HOLDERS[holder](frame), HOLDERS[holder](numbers)
    if holder == "integers":
        options = {**options, "categorical": names}
    race(
        lambda: so.regress(table, "y", **options).params,
        {"numbers alone": lambda: so.regress(alone, "y", weights=options.get("weights")).params},
        target=1 / (1.5 if numbers.width > 32 else 2 if factors == "one" else 2.5),
    )


@pytest.mark.parametrize("factors", SIZES)
@pytest.mark.parametrize("holder", HOLDERS)
def test_holder(race, holder, factors):
    race_the_numbers(race, peers.as_polars(*cases.ordinary(N_ROWS, 10)), holder, factors)


@pytest.mark.parametrize("factors", SIZES)
@pytest.mark.parametrize("p", [1, 4, 20, 32, 40])
def test_predictors(race, p, factors):
    race_the_numbers(race, peers.as_polars(*cases.ordinary(N_ROWS, p)), "polars Enum", factors)


@pytest.mark.parametrize("factors", SIZES)
def test_weights(race, factors):
    weights = np.random.default_rng(1).uniform(0.5, 2, N_ROWS)
    numbers = peers.as_polars(*cases.ordinary(N_ROWS, 10)).with_columns(w=weights)
    race_the_numbers(race, numbers, "polars Enum", factors, weights="w")


@pytest.mark.parametrize("factors", SIZES)
def test_missing_rows(race, factors):
    X, y = cases.ordinary(N_ROWS, 10)
    y = np.where(np.random.default_rng(1).random(N_ROWS) < 0.01, np.nan, y)
    race_the_numbers(race, peers.as_polars(X, y), "polars Enum", factors)


@pytest.mark.parametrize("factors", SIZES)
@pytest.mark.parametrize("p", [1, 10, 40])
def test_against_tabmat(race, p, factors):
    """Its matrix is built beforehand, so it is timed for the sums and the solve alone."""
    tabmat = pytest.importorskip("tabmat")
    frame = with_factors(peers.as_polars(*cases.ordinary(N_ROWS, p)), SIZES[factors])[0].to_pandas()
    matrix = tabmat.from_pandas(frame.drop(columns="y").assign(one=1.0), drop_first=True)
    y, ones = frame["y"].to_numpy(copy=True), np.ones(N_ROWS)
    race(
        lambda: so.regress(frame, "y").params,
        {"tabmat": lambda: np.linalg.solve(matrix.sandwich(ones), matrix.transpose_matvec(y))},
    )


WIDE = "y ~ x0 + x1 + x2 + g"
SECOND_PASSES = {
    "clustered by it": lambda frame: so.regress(frame, formula=WIDE, cluster="g").coefficients,
    "clustered across it": lambda frame: so.regress(frame, formula=WIDE, cluster="other").coefficients,
    "HC3": lambda frame: so.regress(frame, formula=WIDE, robust="HC3").coefficients,
    "diagnose": lambda frame: so.regress(frame, formula=WIDE).diagnose(frame).assumptions,
}


@pytest.fixture(scope="module")
def wide_frame():
    frame, rng = peers.as_polars(*cases.ordinary(400_000, 3)).to_pandas(), np.random.default_rng(0)
    frame["g"], frame["other"] = rng.integers(0, 4000, len(frame)), rng.integers(0, 500, len(frame))
    return frame.astype({"g": "category"})


def test_4000_named_levels(race, wide_frame):
    """The peer absorbs the factor, and so gives no level's estimate or error."""
    pyfixest = pytest.importorskip("pyfixest")
    race(
        lambda: so.regress(wide_frame, formula=WIDE).coefficients,
        {"pyfixest": lambda: pyfixest.feols("y ~ x0 + x1 + x2 | g", wide_frame, vcov="iid").se()},
        target=1,
    )


@pytest.mark.parametrize("call", SECOND_PASSES)
def test_second_pass_with_4000_named_levels(race, wide_frame, call):
    race(
        lambda: SECOND_PASSES[call](wide_frame),
        {"the fit alone": lambda: so.regress(wide_frame, formula=WIDE).coefficients},
        target=1 / 4,
    )
