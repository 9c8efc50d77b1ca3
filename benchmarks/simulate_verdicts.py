"""How often each verdict is "violated", on clean data and with one planted fault.

Run `python benchmarks/simulate_verdicts.py`. It prints the table in docs/assumptions.md.
"""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from tabulate import tabulate

import streamols as so

RUNS = {30: 2000, 1000: 1000, 1_000_000: 40}


class Case(NamedTuple):
    assumption: str | None
    """The one to watch, or None for any of the seven."""
    response: object
    """From the signal s, which is standard normal, and the errors e, likewise."""
    is_panel: bool = False
    """Whether the rows come sorted in absorbed levels of 2 and of 8 rows."""


def with_outlier(size):
    def response(s, e):
        e[len(e) // 2] = size(len(e))
        return s + e

    return response


def autoregressive(correlation):
    return lambda s, e: s + lfilter([1], [1, -correlation], e)


CLEAN = Case(None, lambda s, e: s + e)
PLANTED = {
    "y is 0 or 1": Case("metric variables", lambda s, e: (s + e > 0) * 1.0),
    "y = s + s² + e/2": Case("linearity", lambda s, e: s + s**2 + e / 2),
    "one error is 2√n": Case("no significant outliers", with_outlier(lambda n: 2 * n**0.5)),
    "errors correlate at 0.8": Case("independence", autoregressive(0.8)),
    "errors are exp(s)·e": Case("constant variance", lambda s, e: s + np.exp(s) * e),
    "errors are exp(e)": Case("normal residuals", lambda s, e: s + np.exp(e)),
}
MODERATE = {
    "y = s + s²/5 + e": Case("linearity", lambda s, e: s + s**2 / 5 + e),
    "errors correlate at 0.2": Case("independence", autoregressive(0.2)),
    "errors are exp(s/5)·e": Case("constant variance", lambda s, e: s + np.exp(s / 5) * e),
    "errors are exp(e/4)": Case("normal residuals", lambda s, e: s + np.exp(e / 4)),
}
# Significant at a million rows, and of no consequence.
TRIFLING = {
    "y = s + s²/100 + e": Case("linearity", lambda s, e: s + s**2 / 100 + e),
    "errors correlate at 0.02": Case("independence", autoregressive(0.02)),
    "errors are exp(s/50)·e": Case("constant variance", lambda s, e: s + np.exp(s / 50) * e),
    "errors are exp(e/50)": Case("normal residuals", lambda s, e: s + np.exp(e / 50)),
}
OTHERS = {
    "one error is 8": Case("no significant outliers", with_outlier(lambda n: 8)),
    "panel, clean": Case(None, lambda s, e: s + e, True),
    "panel, errors are exp(e/2)": Case("constant variance", lambda s, e: s + np.exp(e / 2), True),
    "panel, errors correlate at 0.4": Case("independence", autoregressive(0.4), True),
    "panel, errors are exp(s/2)·e": Case("constant variance", lambda s, e: s + np.exp(s / 2) * e, True),
}


def verdicts(case, n_rows, rng):
    """Of one data set with two predictors."""
    X = rng.standard_normal((n_rows, 2))
    y = case.response(X @ [0.8, 0.6], rng.standard_normal(n_rows))
    if case.is_panel:
        level = np.arange(n_rows) // 10 * 2 + (np.arange(n_rows) % 10 >= 2)
        data = {"a": X[:, 0], "b": X[:, 1], "level": level, "y": y + rng.standard_normal(n_rows)[level]}
        table = so.regress(data, "y", absorb="level").diagnose(data).assumptions
    else:
        table = so.regress(X, y).diagnose(X, y).assumptions
    watched = table["assumption"] == case.assumption if case.assumption else slice(None)
    return set(table["verdict"][watched])


def rates(case, n_rows, n_runs):
    """The share of runs with a violation, and with that or a doubt."""
    rng = np.random.default_rng(n_rows)
    found = [verdicts(case, n_rows, rng) for _ in range(n_runs)]
    return [
        np.mean([bool(run & words) for run in found]) for words in ({"violated"}, {"violated", "doubtful"})
    ]


def cell(violated, flagged):
    return f"{violated:.0%}" + (f" ({flagged:.0%})" if round(flagged, 2) > round(violated, 2) else "")


if __name__ == "__main__":
    cases = {"clean: y = s + e": CLEAN, **PLANTED, **MODERATE, **TRIFLING, **OTHERS}
    rows = [
        [name, case.assumption or "any of the seven", *(cell(*rates(case, *size)) for size in RUNS.items())]
        for name, case in cases.items()
    ]
    print(tabulate(rows, ["Data", "Assumption", *(f"{n_rows:,} rows" for n_rows in RUNS)], "github"))
