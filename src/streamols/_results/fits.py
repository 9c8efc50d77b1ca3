"""What the results for groups and for windows share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._core.batched.estimates import Estimates
from streamols._inference.regression import Floats
from streamols._passes.layout import Layout
from streamols._report.table import Table


class Fits(ABC):
    """Many fits of one model, as read-only arrays with a row for each fit."""

    def __init__(self, layout: Layout, estimates: Estimates) -> None:
        self._layout = layout
        self._estimates = estimates

    @property
    def response(self) -> str:
        """The name of the response."""
        return self._layout.design.recipe.responses[0]

    @property
    def terms(self) -> list[str]:
        """The name of each column of `params`, "Intercept" first."""
        return self._layout.terms

    @property
    def params(self) -> Floats:
        """The coefficients, with NaN for a term that is aliased in that fit."""
        return read_only(self._estimates.params)

    @property
    def std_errors(self) -> Floats:
        """The coefficients' standard errors."""
        return read_only(self._estimates.std_errors)

    @property
    def rsquared(self) -> Floats:
        """R², which is uncentred without an intercept."""
        return read_only(self._estimates.rsquared)

    @property
    def nobs(self) -> NDArray[Any]:
        """The usable rows; with frequency weights, the sum of their weights."""
        nobs = self._estimates.nobs
        if self._layout.options.weight_kind != "frequency" and nobs.dtype.kind == "f":
            self._estimates = self._estimates._replace(nobs=nobs.astype(np.int64))
        return read_only(self._estimates.nobs)

    @property
    @abstractmethod
    def table(self) -> Table:
        """The arrays side by side."""

    def __len__(self) -> int:
        return len(self._estimates.nobs)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()

    def _tabulate(self, leading: dict[str, Any], title: str) -> Table:
        columns = {name: getattr(self, name) for name in ("nobs", "rsquared", "params", "std_errors")}
        return Table(leading | columns, title, labels=dict.fromkeys(("params", "std_errors"), self.terms))


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view
