"""`rolling` by group, over time and with half-lives, against moving moments and a solve."""

import numpy as np
import polars as pl
import pytest

import streamols as so

X = ["x0", "x1", "x2"]
WINDOW, HALF_LIFE, DAYS = 250, 60, 365


def make_panel(n_groups, length, layout):
    """As a frame, and as groups × columns × rows. A group's rows are one or two days apart."""
    rng = np.random.default_rng(0)
    cube = rng.normal(size=(n_groups, 4, length))
    cube[:, 3] += cube[:, :3].sum(axis=1)
    columns = {name: cube[:, j] for j, name in enumerate([*X, "y"])}
    columns["g"] = np.arange(n_groups).repeat(length).reshape(n_groups, length)
    columns["t"] = (rng.integers(1, 3, (n_groups, length)).cumsum(axis=1) * 86_400_000).astype("M8[ms]")
    frame = pl.DataFrame({k: (v if layout == "sorted" else v.T).ravel() for k, v in columns.items()})
    return frame.with_columns(pl.format("firm {}", "g").alias("g")) if layout == "text" else frame, cube


def slopes_of(covariances):
    """The first rows of a group have no fit."""
    gram = covariances[..., :3, :3]
    gram[~(gram[..., 0, 0] > 0)] = np.eye(3)
    gram += 1e-12 * np.eye(3) * (np.arange(gram.shape[-3]) < 4)[:, None, None]
    return np.linalg.solve(gram, covariances[..., :3, 3:]).reshape(-1, 3)


def digits_against(cube, weights):
    """Of the last row's slopes."""
    rows = np.vstack([np.ones(cube.shape[2]), cube[-1]]).T * np.sqrt(weights)[:, None]
    slopes = np.linalg.lstsq(rows[:, :4], rows[:, 4])[0][1:]
    return lambda found: -np.log10(max(abs(found[-1] / slopes - 1).max(), 1e-16))


SHAPES = [
    (1000, 2000, "sorted", 3),
    (1000, 2000, "interleaved", 3),
    (1000, 2000, "text", 2),
    (100_000, 10, "sorted", 2),
    (1, 1_000_000, "sorted", 3),
]


@pytest.mark.parametrize(("n_groups", "length", "layout", "target"), SHAPES)
@pytest.mark.parametrize("kind", ["window", "half_life"])
def test_in_rows(race, kind, n_groups, length, layout, target):
    frame, cube = make_panel(n_groups, length, layout)
    ages, window = np.arange(length)[::-1], min(WINDOW, length - 2)

    def numbagg():
        import numbagg

        if kind == "window":
            return slopes_of(numbagg.move_covmatrix(cube.transpose(0, 2, 1), window=window))
        alpha = 1 - 0.5 ** (1 / HALF_LIFE)
        return slopes_of(numbagg.move_exp_nancovmatrix(cube.transpose(0, 2, 1), alpha=alpha))

    options = {kind: window if kind == "window" else HALF_LIFE}
    digits = digits_against(cube, 1.0 * (ages < window) if kind == "window" else 0.5 ** (ages / HALF_LIFE))
    ours = lambda: so.rolling(frame, "y", X, by="g", **options).params[:, 1:]  # noqa: E731
    race(ours, {"numbagg": numbagg}, target, digits=digits)


@pytest.mark.parametrize(("n_groups", "length", "layout", "target"), SHAPES)
def test_in_time(race, n_groups, length, layout, target):
    frame, cube = make_panel(n_groups, length, layout)
    names, pairs = [*X, "y"], [(i, j) for i in range(3) for j in range(i, 4)]

    def polars():
        terms = [pl.col(name) for name in names] + [pl.col(names[i]) * pl.col(names[j]) for i, j in pairs]
        means = frame.select(
            term.rolling_mean_by("t", f"{DAYS}d").over("g").alias(str(k)) for k, term in enumerate(terms)
        ).to_numpy()
        covariances = np.empty((len(means), 3, 4))
        for k, (i, j) in enumerate(pairs):
            covariances[:, i, j] = means[:, 4 + k] - means[:, i] * means[:, j] + 1e-13 * (i == j)
            if j < 3:
                covariances[:, j, i] = covariances[:, i, j]
        return np.linalg.solve(covariances[..., :3], covariances[..., 3:])[..., 0]

    times = frame.filter(pl.col("g") == frame["g"][-1])["t"].to_numpy()
    digits = digits_against(cube, 1.0 * (times[-1] - times < np.timedelta64(DAYS, "D")))
    ours = lambda: so.rolling(frame, "y", X, by="g", on="t", window=f"{DAYS}d").params[:, 1:]  # noqa: E731
    race(ours, {"polars": polars}, target, digits=digits)
