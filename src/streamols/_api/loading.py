"""Reading what `save` wrote."""

from __future__ import annotations

import os

from streamols._api.estimator import LinearRegression
from streamols._api.parameters import decode
from streamols._api.result import Result
from streamols._api.ridge import Ridge
from streamols._inference.saving import restore_solution
from streamols._model.saving import SIGNATURE, unpack, well_formed

_ESTIMATORS: dict[str, type[LinearRegression | Ridge]] = {
    "LinearRegression": LinearRegression,
    "Ridge": Ridge,
}


def load(path: str | os.PathLike[str]) -> LinearRegression | Ridge | Result:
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
    what = repr(os.fspath(path))
    with open(os.path.expanduser(path), "rb") as file:
        data = file.read(len(SIGNATURE))
        if data == SIGNATURE:
            data += file.read()
    saved = unpack(data, what)
    with well_formed(what):
        if saved.header["model"] == "Result":
            return Result(restore_solution(saved))
        model = _ESTIMATORS[saved.header["model"]](
            **{name: decode(v) for name, v in saved.header["params"].items()}
        )
    if saved.summary is not None:
        model._fitted, model._latest = saved.summary, []
    return model
