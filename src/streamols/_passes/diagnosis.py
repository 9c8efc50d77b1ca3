"""The pass that surveys the residuals."""

from collections.abc import Callable
from functools import partial
from typing import Any

from streamols._core import Rows
from streamols._core.residuals import survey
from streamols._inference import findings, residual_summary
from streamols._inference.findings import ROW, Findings
from streamols._inference.residuals import FEW_ROWS, N_WORST, ResidualSummary, Scatter
from streamols._passes.segments import Data, Fitted

_MIN_ROWS = 1 << 16


def diagnose(data: Data, fitted: Fitted) -> ResidualSummary:
    n_rows = fitted.basis.regression.moments.n_rows
    found = _run(data, fitted, survey.survey, N_WORST, n_rows if n_rows <= FEW_ROWS else 0)
    fitted.basis.require_fitted_rows(found.totals)
    return residual_summary.summarise(fitted.basis, found)


def scatter(data: Data, fitted: Fitted) -> Scatter:
    """Of any rows, not just the fitted ones."""
    basis, predictor = fitted.basis, None
    if len(basis.regression.predictors) == basis.n_numbers == 1:
        predictor = fitted.design.names[basis.predictors[0]]
    found = _run(data, fitted, survey.scatter, predictor is not None, N_WORST, FEW_ROWS)
    return residual_summary.as_scatter(found, predictor)


def _run(data: Data, fitted: Fitted, gather: Callable[..., dict[str, Any]], *arguments: Any) -> Findings:
    return fitted.run(data, partial(_survey_rows, fitted, gather, arguments), findings.merge)


def _survey_rows(
    fitted: Fitted, gather: Callable[..., dict[str, Any]], arguments: tuple[Any, ...], rows: Rows
) -> Findings:
    def segment(start: int, stop: int) -> Findings:
        found = Findings(stop - start, **gather(rows, fitted.basis, *arguments, start, stop))
        for records in (found.outliers, found.influential, found.points) if start else ():
            if len(records):
                records[:, ROW] -= start
        return found

    return fitted.fold(rows, segment, findings.merge, max(_MIN_ROWS, fitted.basis.n_terms**2 // 4))
