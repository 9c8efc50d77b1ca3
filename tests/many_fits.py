"""Hard data, and checks of one fit among many, for groups and windows alike."""

from types import SimpleNamespace

import numpy as np
from exact import exact_fit


def hard_cases(n):
    """Each is columns, a response and weights."""
    rng = np.random.default_rng(1)
    z, u, e = rng.normal(size=(3, n))
    i = np.arange(n)
    year = 1990.0 + i * 11 % 35
    spiked = np.where(i == 0, 1e9, z)
    grown = z * np.where(i < n // 2, 1, 1e9)
    return {
        "tame": ([z, u], 1 + 2 * z + 3 * u + e, None),
        "unlike units": ([5e5 + 1e5 * z, 0.05 + 0.01 * u], 1 + 2 * z + 3 * u + e, None),
        "epoch seconds": ([1.7e9 + i], 5 + 0.5 * i + e, None),
        "nanoseconds": ([1_700_000_000_000_000_001 + 100 * i], 5 + 0.5 * i + e, None),
        "huge": ([1e160 * z, u], z + e, None),
        "tiny": ([1e-170 * z, u], z + e, None),
        "huge response": ([z], 1e160 * (z + e), None),
        "float32 years": ([year.astype(np.float32)], year + e, None),
        "cubic in the year": ([year, year**2, year**3], year + e, None),
        "near-perfect fit": ([z], 1 + 2 * z + 1e-7 * e, None),
        "nearly collinear": ([z, z + 1e-8 * u], z + e, None),
        "no relation": ([z], e, None),
        "an outlier first": ([spiked, u], z + e, None),
        "growing": ([grown, u], z + e, None),
        "weighted": ([1.7e9 + i, u], i + e, rng.uniform(0.1, 3, n) * (i % 7 != 3)),
        "wild weights": ([z, u], z + e, 10.0 ** rng.uniform(-4, 4, n)),
        "tiny weights": ([z, u], z + e, 1e-100 * rng.uniform(1, 2, n)),
        "a light outlier": ([1e9 * spiked], z + e, np.where(i == 0, 1e-40, 1.0)),
    }


def as_table(columns, y):
    return {f"x{j}": column for j, column in enumerate(columns)} | {"y": y}


def assert_exact(fits, place, columns, y, weights, rows, intercept=True):
    exact = exact_fit(
        [c[rows] for c in columns], y[rows], None if weights is None else weights[rows], intercept
    )
    params, errors = np.array([float(b) for b in exact.params]), exact.std_errors(floor=1e-16)
    np.testing.assert_array_less(abs(fits.params[place] - params), 1e-10 * np.maximum(abs(params), errors))
    if exact.ss_residual * 10**16 >= exact.ss_total:
        np.testing.assert_allclose(fits.std_errors[place], errors, rtol=1e-10)
    rsquared = float(1 - exact.ss_residual / exact.ss_total)
    assert abs(fits.rsquared[place] - rsquared) <= 1e-10 * max(rsquared, 1e-8)
    assert fits.nobs[place] == exact.n


def pick(fits, place):
    return SimpleNamespace(**{name: getattr(fits, name)[place] for name in FIELDS})


def assert_alike(fit, other, rtol=1e-10, atol=1e-13):
    for name in FIELDS:
        np.testing.assert_allclose(getattr(fit, name), getattr(other, name), rtol, atol, err_msg=name)


def assert_same_bits(fit, other):
    assert_alike(fit, other, 0, 0)


def in_chunks(table, size):
    n = len(next(iter(table.values())))
    return (
        {name: values[start : start + size] for name, values in table.items()} for start in range(0, n, size)
    )


FIELDS = ("params", "std_errors", "rsquared", "nobs")
