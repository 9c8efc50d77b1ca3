"""The passes that survey the residuals."""

from __future__ import annotations

from abc import abstractmethod
from functools import partial
from typing import Any

from streamols._core import Rows
from streamols._core.residuals import survey
from streamols._core.residuals.survey import Findings
from streamols._data.opening import Data
from streamols._inference import residual_summary
from streamols._inference.residual_tests import Outcome, undefined
from streamols._inference.residuals import FEW_ROWS, N_WORST, ResidualSummary, Scatter
from streamols._inference.solution import Solution
from streamols._inference.wide import WideSolution
from streamols._model.encoding import Encoded
from streamols._passes.running import Total, run
from streamols._passes.second import SecondPass, Together, in_segments

_MIN_ROWS = 1 << 16


class _Surveying(SecondPass[Findings, Total]):
    @abstractmethod
    def _gather(self, rows: Rows, start: int, stop: int) -> Findings: ...

    def on_batch(self, encoded: Encoded) -> Findings:
        min_rows = max(_MIN_ROWS, self.solution.basis.n_terms**2 // 4)
        return in_segments(
            self.solution, encoded.rows, partial(self._gather, encoded.rows), self.merge, min_rows
        )

    def merge(self, earlier: Findings, later: Findings) -> Findings:
        return survey.merge(earlier, later)


class _Examining(_Surveying[Findings]):
    def _gather(self, rows: Rows, start: int, stop: int) -> Findings:
        n_rows = self.solution.moments.n_rows
        return survey.survey(
            rows, self.solution.basis, N_WORST, n_rows if n_rows <= FEW_ROWS else 0, start, stop
        )

    def finish(self, whole: Findings) -> Findings:
        self.solution.basis.require_fitted_rows(whole.totals)
        return whole


def diagnose(solution: Solution, data: Data) -> ResidualSummary:
    settled: dict[str, Outcome] = {}
    if isinstance(wide := solution, WideSolution):
        from streamols._passes.wide import examine

        return residual_summary.summarise(wide.inner.basis, *examine(wide, _Examining(wide.inner), data))
    if solution.stages:
        reason = "with instruments the fitted value is itself correlated with the errors"
        settled = dict.fromkeys(("reset", "white"), undefined(reason))
    if solution.absorption and not settled:
        from streamols._passes.augmenting import Augmenting

        passes: list[SecondPass[Any, Any]] = [_Examining(solution), Augmenting(solution)]
        findings, settled["reset"] = run(Together(passes), data)
    else:
        findings = run(_Examining(solution), data)
    return residual_summary.summarise(solution.basis, findings, settled)


class Scattering(_Surveying[Scatter]):
    """Of any rows, unless it must check that a column is what was fitted as the response."""

    def __init__(self, solution: Solution, checks_response: bool) -> None:
        super().__init__(solution)
        is_simple = len(solution.predictors) == solution.basis.n_numbers == 1 and not solution.absorption
        self._predictor, self._checks = solution.predictor_names[0] if is_simple else None, checks_response

    def _gather(self, rows: Rows, start: int, stop: int) -> Findings:
        return survey.scatter(
            rows, self.solution.basis, self._predictor is not None, N_WORST, FEW_ROWS, start, stop
        )

    def finish(self, whole: Findings) -> Scatter:
        if self._checks:
            self.solution.basis.require_fitted_rows(whole.totals)
        return residual_summary.as_scatter(whole, self._predictor)
