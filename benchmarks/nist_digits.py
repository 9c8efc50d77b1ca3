"""The correct digits of each tool's worst coefficient on NIST's certified regressions.

Run `python benchmarks/nist_digits.py FOLDER`, where the folder holds certified.json. It prints the table in
docs/accuracy.md.
"""

import json
import sys
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import scipy.linalg
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression
from tabulate import tabulate

import streamols as so


def with_ones(X, intercept):
    return np.c_[np.ones(len(X)), X] if intercept else X


def by_qr(X, y, intercept):
    q, r = np.linalg.qr(with_ones(X, intercept))
    return scipy.linalg.solve_triangular(r, q.T @ y)


def by_normal_equations(X, y, intercept):
    X = with_ones(X, intercept)
    return np.linalg.solve(X.T @ X, X.T @ y)


def by_scikit_learn(X, y, intercept):
    model = LinearRegression(fit_intercept=intercept).fit(X, y)
    return np.r_[[model.intercept_] * intercept, model.coef_]


TOOLS = {
    "streamols": lambda X, y, intercept: so.regress(X, y, fit_intercept=intercept).params,
    "QR (LAPACK)": by_qr,
    "statsmodels": lambda X, y, intercept: sm.OLS(y, with_ones(X, intercept)).fit().params,
    "scikit-learn": by_scikit_learn,
    "Normal equations": by_normal_equations,
}


def digits(tool, case):
    """NIST certifies 15."""
    x = np.array(case["x"], dtype=float)
    X = x ** np.arange(1, case["degree"] + 1) if case["degree"] else x
    found = tool(X, np.array(case["y"], dtype=float), case["intercept"])
    pairs = zip(found.tolist(), case["estimates"], strict=True)
    worst = max(abs(Decimal(value) / Decimal(certified) - 1) for value, certified in pairs)
    return max(0.0, -float(max(worst, Decimal("1e-15")).log10()))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sets = json.loads((Path(sys.argv[1]) / "certified.json").read_text())
    rows = [[name, *(digits(tool, case) for tool in TOOLS.values())] for name, case in sets.items()]
    print(tabulate(rows, ["Data set", *TOOLS], "pipe", floatfmt=".1f"))
