"""The passes that survey the residuals."""

from __future__ import annotations

from abc import abstractmethod
from functools import partial
from typing import Any

from streamols._core import Rows
from streamols._core.residuals import scatter, survey
from streamols._core.residuals.findings import Findings, merge
from streamols._data.opening import Data
from streamols._inference import curvature, residual_summary
from streamols._inference.curvature import Square
from streamols._inference.residual_tests import INSTRUMENTED, Outcome, undefined
from streamols._inference.residuals import FEW_ROWS, N_WORST, ResidualSummary, Scatter
from streamols._inference.solution import Solution
from streamols._inference.wide import WideSolution, surveyed
from streamols._model.encoding import Encoded
from streamols._passes import neighbours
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
        return merge(earlier, later)


class _Examining(_Surveying[Findings]):
    def __init__(self, solution: Solution) -> None:
        super().__init__(surveyed(solution))
        self._weighs_levels = not solution.spec.absorbed and not solution.stages

    def _gather(self, rows: Rows, start: int, stop: int) -> Findings:
        n_rows = self.solution.moments.n_rows
        return survey.survey(
            rows,
            self.solution.basis,
            self._weighs_levels,
            N_WORST,
            n_rows if n_rows <= FEW_ROWS else 0,
            start,
            stop,
        )

    def finish(self, whole: Findings) -> Findings:
        self.solution.basis.require_fitted_rows(whole.totals)
        return whole


def diagnose(solution: Solution, data: Data) -> ResidualSummary:
    summary = _diagnose(solution, data)
    return summary if data.source.is_ordered else summary.without_order()


def _diagnose(solution: Solution, data: Data) -> ResidualSummary:
    if isinstance(wide := solution, WideSolution):
        from streamols._passes.wide import examine

        return examine(wide, _Examining(wide), data)
    passes: dict[str, SecondPass[Any, Any]] = {"findings": _Examining(solution)}
    if solution.absorption and not solution.stages:
        from streamols._passes.augmenting import Augmenting

        passes["curves"] = Augmenting(solution)
    if neighbours.matters(solution):
        passes["correlation"] = neighbours.Neighbouring(solution)
    totals = run(Together([*passes.values()]), data) if len(passes) > 1 else [run(passes["findings"], data)]
    found = dict(zip(passes, totals, strict=True))
    findings, settled = found["findings"], dict[str, Outcome]()
    if solution.stages:
        settled = dict.fromkeys(("reset", "white"), undefined(INSTRUMENTED))
        untested = undefined("with instruments a square would change the first stage too")
        squares = {
            j: Square(untested, own.spanned_by) for j, own in curvature.from_findings(solution, findings)
        }
    elif solution.absorption:
        settled["reset"], squares = found["curves"]
    else:
        squares = _squares(solution, findings, data)
    return residual_summary.summarise(
        solution.basis, findings, settled, squares, found.get("correlation", 0.0)
    )


def labelled_numbers(solution: Solution, data: Data) -> list[str]:
    """The variables that count as numbers, though their file has a label for each of their values."""
    design, source = solution.design, data.source
    if not source.paths:
        return []
    names = dict.fromkeys(
        name for j in (*solution.responses, *solution.predictors) for name in design.variables(j)
    )
    stored = {name: data.schema.find(name) for name in names if name not in design.factors}
    return [name for name, column in stored.items() if column and source.has_only_labels(column)]


def _squares(solution: Solution, findings: Findings, data: Data) -> dict[int, Square]:
    """The rare square that needs exact sums takes another pass, if the data serves one."""
    squares = dict(curvature.from_findings(solution, findings))
    if (
        rough := [column for column, square in squares.items() if square.is_rough]
    ) and data.source.replayable:
        from streamols._passes.augmenting import Squaring

        squares |= run(Squaring(solution, rough), data)
    return squares


class Scattering(_Surveying[Scatter]):
    """Of any rows, unless it must check that a column is what was fitted as the response."""

    def __init__(self, solution: Solution, checks_response: bool) -> None:
        super().__init__(solution)
        is_simple = len(solution.predictors) == solution.basis.n_numbers == 1 and not solution.absorption
        self._predictor, self._checks = solution.predictor_names[0] if is_simple else None, checks_response

    def _axes(self) -> scatter.Axes:
        return scatter.Response(self._predictor is not None)

    def _gather(self, rows: Rows, start: int, stop: int) -> Findings:
        return scatter.scatter(rows, self.solution.basis, self._axes(), N_WORST, FEW_ROWS, start, stop)

    def finish(self, whole: Findings) -> Scatter:
        if self._checks:
            self.solution.basis.require_fitted_rows(whole.totals)
        return residual_summary.as_scatter(whole, self._predictor)
