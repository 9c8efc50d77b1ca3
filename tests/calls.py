"""Each way to fit a formula to a pandas frame. All take `regress`'s options, and answer like a `Result`."""

import gc
import io
import json
import os
import pickle
import runpy
import shlex
import sys
import warnings
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial, reduce
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from containers import CONTAINERS, as_csv, as_parquet

import streamols as so


def split(line):
    """As a shell would, but without taking the backslashes of Windows's paths for escapes."""
    return shlex.split(line.replace("\\", "/") if os.name == "nt" else line)


def command(*words):
    """`python -m streamols`, in this process. One word is a whole line."""
    argv = split(words[0]) if len(words) == 1 else list(map(str, words))
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    thresholds = gc.get_threshold()
    with (
        patch.object(sys, "argv", ["streamols", *argv]),
        patch.object(gc, "freeze"),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as end,
    ):
        runpy.run_module("streamols", run_name="__main__")
    gc.set_threshold(*thresholds)
    assert "unexpected" not in err.getvalue()
    return SimpleNamespace(status=end.value.code, out=out.buffer.getvalue().decode(), err=err.getvalue())


def command_json(*words):
    """The command's figures as attributes. A failure on bad data or options is a `ValueError`."""
    done = command(f"{words[0]} --json") if len(words) == 1 else command(*words, "--json")
    if done.status:
        raise ValueError(done.err)
    values = json.loads(done.out)
    return SimpleNamespace(**values | {key: np.array(values[key], float) for key in ("params", "std_errors")})


@contextmanager
def allowing_aliases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", so.AliasedWarning)
        yield


class Rows:
    """A frame in a container, whole or in parts."""

    def __init__(self, frame, contain, cuts, folder):
        self.frame, self.contain, self.cuts, self.folder = frame, contain, cuts, folder

    def whole(self):
        return self.contain(self.frame, self.folder)

    def parts(self, cuts=None):
        edges = [0, *(cuts or self.cuts or [len(self.frame) // 2]), len(self.frame)]
        return [self.contain(self.frame[start:stop], self.folder) for start, stop in pairwise(edges)]

    def halves(self):
        return self.parts([(len(self.frame) + 1) // 2])


def _regress(rows, **model):
    return so.regress(rows.whole(), **model)


def _fit(rows, weights=None, missing="drop", **model):
    return so.LinearRegression(missing=missing, **model).fit(rows.whole(), sample_weight=weights).result()


def _partial_fit(rows, weights=None, missing="drop", **model):
    estimator = so.LinearRegression(missing=missing, **model)
    for part in rows.parts():
        estimator.partial_fit(part, sample_weight=weights)
    return estimator.result()


def _merge(rows, weights=None, missing="drop", **model):
    new = partial(so.LinearRegression, missing=missing, **model)
    estimators = [new().partial_fit(part, sample_weight=weights) for part in rows.parts()]
    return reduce(so.LinearRegression.merge, map(pickle.loads, map(pickle.dumps, estimators))).result()


def _update(rows, carry=lambda result, _: result, **model):
    first, second = rows.halves()
    with allowing_aliases():
        result = carry(so.regress(first, **model), rows.folder)
    return result.update(second)


def _merge_results(rows, **model):
    with allowing_aliases():
        first, second = (so.regress(half, **model) for half in rows.halves())
    return first.merge(second)


def saved_and_loaded(model, folder):
    model.save(folder / "model.streamols")
    return so.load(folder / "model.streamols")


def pickled(model, _=None):
    return pickle.loads(pickle.dumps(model))


def _regress_by(rows, **model):
    fits = so.regress_by(rows.whole(), by=np.zeros(len(rows.frame), int), **model)
    assert fits.terms == fits[0].terms
    np.testing.assert_allclose(fits.params[0], fits[0].params, rtol=1e-9, atol=1e-11)
    return SimpleNamespace(**_row_of(fits, 0), predict=fits[0].predict)


def _rolling(rows, **model):
    fits = so.rolling(rows.whole(), window=None, **model)
    assert len(fits) == len(rows.frame)
    return SimpleNamespace(**_row_of(fits, np.flatnonzero(np.isfinite(fits.params).any(axis=1))[-1]))


def _row_of(fits, row):
    whole = {name: getattr(fits, name) for name in ("terms", "n_excluded") if hasattr(fits, name)}
    return whole | {name: getattr(fits, name)[row] for name in ("params", "std_errors", "nobs")}


def _command(rows, fit_intercept=True, baseline=None, n_threads=None, **model):
    words = [(as_csv if rows.contain is as_csv else as_parquet)(rows.frame, rows.folder)]
    words += ["--no-intercept"] * (not fit_intercept) + ["--threads", n_threads] * bool(n_threads)
    model |= {"baseline": [f"{name}={level}" for name, level in baseline.items()]} if baseline else {}
    for option, value in model.items():
        words += [f"--{option.replace('_', '-')}", *(value if isinstance(value, list) else [value])]
    return command_json(*words)


def _call(route, frame, contain=CONTAINERS["pandas"], cuts=None, **model):
    with TemporaryDirectory() as folder:
        return route(Rows(frame, contain, cuts, Path(folder)), **model)


CALLS = {
    name: partial(_call, route)
    for name, route in {
        "regress": _regress,
        "fit": _fit,
        "partial_fit": _partial_fit,
        "merge": _merge,
        "update": _update,
        "load-update": partial(_update, carry=saved_and_loaded),
        "pickle-update": partial(_update, carry=pickled),
        "merge-results": _merge_results,
        "regress_by": _regress_by,
        "rolling": _rolling,
        "command": _command,
    }.items()
}


def calls(*names, but=()):
    """Runs a test with each of these, by default all, as `fit`."""
    names = [name for name in names or CALLS if name not in but]
    return pytest.mark.parametrize("fit", [CALLS[name] for name in names], ids=names)


every_call = calls()
every_entry = calls("regress", "fit", "regress_by", "rolling", "command")


def assert_same_fit(found, expected):
    assert (found.terms, found.nobs) == (expected.terms, expected.nobs)
    np.testing.assert_allclose(found.params, expected.params, rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(found.std_errors, expected.std_errors, rtol=1e-10)


def assert_like_statsmodels(found, reference):
    """Terms are paired by name, since statsmodels lists factors first."""
    names = [name.replace("[T.", "[").replace("np.", "") for name in reference.params.index]
    assert (sorted(found.terms), found.nobs) == (sorted(names), reference.nobs)
    order = [names.index(term) for term in found.terms]
    np.testing.assert_allclose(found.params, reference.params.iloc[order], rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(found.std_errors, reference.bse.iloc[order], rtol=1e-8)
