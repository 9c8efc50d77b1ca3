"""Reading what `save` wrote."""

from __future__ import annotations

import os
from typing import Any

from streamols._api.estimator import LinearRegression
from streamols._api.parameters import decode
from streamols._api.penalized import ElasticNet, Lasso, Ridge
from streamols._api.result import Result
from streamols._api.streaming import StreamingRegressor
from streamols._data.urls import require_local
from streamols._inference.saving import restore_solution
from streamols._model.folds import Folded, summary_of
from streamols._model.saving import SIGNATURE, unpack, well_formed


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator or `Result` that `save` wrote, ready to predict or to take more rows. It runs no code.

    >>> import pathlib, tempfile
    >>> import streamols as so
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "line.streamols")
    ...     so.LinearRegression().fit([[1], [2]], [3, 5]).save(path)
    ...     so.load(path).partial_fit([[4]], [9]).coef_
    array([2.])

    A file that is truncated, altered or of a newer format raises `ValueError`.
    """
    require_local(path, "download the model first")
    what = repr(os.fspath(path))
    with open(os.path.expanduser(path), "rb") as file:
        data = file.read(len(SIGNATURE))
        if data == SIGNATURE:
            data += file.read()
    saved = unpack(data, what)
    with well_formed(what):
        if saved.header["model"] == "Result":
            return Result(restore_solution(saved))
        model = _estimators()[saved.header["model"]](
            **{name: decode(v) for name, v in saved.header["params"].items()}
        )
        if (summary := summary_of(saved)) is not None:
            if isinstance(summary, Folded) != hasattr(model, "cv"):
                raise ValueError("its folds do not match its estimator")
            model._fitted, model._latest = summary, []
    return model


def _estimators() -> dict[str, type[StreamingRegressor]]:
    from streamols._api.validated import ElasticNetCV, LassoCV, RidgeCV

    return {
        kind.__name__: kind
        for kind in (LinearRegression, Ridge, Lasso, ElasticNet, RidgeCV, LassoCV, ElasticNetCV)
    }
