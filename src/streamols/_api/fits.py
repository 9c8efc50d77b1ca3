"""What the results for groups and for windows share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._cached import cached
from streamols._core.batched.estimates import Estimates
from streamols._inference.arithmetic import Floats
from streamols._model.design import Design, columns_of
from streamols._report.table import Table


class Fits(ABC):
    """Many fits of one model, as read-only arrays with a row for each fit."""

    def __init__(self, design: Design, estimates: Estimates, n_excluded: int) -> None:
        self._design, self._estimates, self._n_excluded = design, estimates, n_excluded

    @property
    def response(self) -> str:
        """The name of the response."""
        return self._design.spec.responses[0]

    @property
    def terms(self) -> list[str]:
        """The name of each column of `params`, "Intercept" first."""
        return self._design.term_names(columns_of(self._design.coding), self._design.spec.intercept)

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

    @cached
    def nobs(self) -> NDArray[Any]:
        """The usable rows; with frequency weights, the sum of their weights; with a half-life, what they
        count for."""
        return read_only(self._estimates.nobs.astype(np.int64 if self._counts_rows else float, copy=False))

    @property
    def n_excluded(self) -> int:
        """The rows left out by `where`."""
        return self._n_excluded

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

    @property
    def _counts_rows(self) -> bool:
        return not self._design.spec.frequency

    def _tabulate(
        self, leading: dict[str, Any], title: str, more: Sequence[str] = (), index: Any = None
    ) -> Table:
        columns = {name: getattr(self, name) for name in ("nobs", "rsquared", "params", "std_errors", *more)}
        labels = dict.fromkeys(("params", "std_errors"), self.terms)
        return Table(leading | columns, title, labels=labels, index=index)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view
