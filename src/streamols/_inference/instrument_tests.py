"""The first stages of a fit with instruments, and its tests. All come from the sums."""

from __future__ import annotations

from math import nan

import numpy as np

from streamols import _core
from streamols._core.solve.replacement import Replacement
from streamols._core.solve.replacing import replaced
from streamols._inference.arithmetic import length, quotient
from streamols._inference.distributions import Test, chi_square_test, f_test
from streamols._inference.hypotheses import of_last, wald_test
from streamols._inference.solution import Solution, solve
from streamols._model.design import columns_of


def first_stages(solution: Solution) -> dict[str, Solution]:
    """With the same kind of errors as the fit."""
    if (stages := solution.stages) is None:
        return {}
    errors = solution.robust.first_stages if solution.robust else [None] * len(stages.endogenous)
    return {
        solution.design.names[column]: solve(solution.summary, stages.first, [column], own)
        for column, own in zip(stages.endogenous, errors, strict=True)
    }


def weak_instruments(solution: Solution) -> dict[str, Test]:
    instruments = [":".join(term) for term in solution.spec.instruments]

    def test(stage: Solution) -> Test:
        count = sum(len(stage.coding[name]) for name in instruments)
        return wald_test(stage, of_last(stage.on(stage.predictors), count, stage))

    return {name: test(stage) for name, stage in first_stages(solution).items()}


def conditional_f(solution: Solution) -> dict[str, Test]:
    """Sanderson and Windmeijer's (2016): the first-stage F of what two stages on the other regressors leave
    of each endogenous one. With only one, that is `weak_instruments`."""
    if (stages := solution.stages) is None or len(stages.endogenous) < 2:
        return {}

    def test(column: int) -> Test:
        others = [other for other in solution.kept_columns if other != column]
        fit = _core.solve(solution.moments, others, [column], solution.intercept)
        moments = replaced(solution.within, [Replacement.by_fitted(column, fit, 0).taken_from_target()])
        fit = _core.solve(moments, columns_of(stages.first), [column], solution.intercept)
        n_spare = fit.rank - solution.df_model
        df1, df2 = n_spare + 1, max(solution.df_resid - n_spare, 0)
        ratio = float(quotient(*fit.response_norms(0)[:2]))
        return f_test(ratio * ratio * df2 / df1 if df1 and df2 else nan, df1, df2)

    return {solution.design.names[column]: test(column) for column in stages.endogenous}


def wu_hausman(solution: Solution) -> Test | None:
    """The F test of adding the first stages' residuals to the real regressors."""
    if (stages := solution.stages) is None or not stages.endogenous:
        return None
    moments, first, count = solution.within, columns_of(stages.first), len(stages.endogenous)
    added = range(moments.width, moments.width + count)
    fit = _core.solve(moments, first, stages.endogenous, solution.intercept)
    residuals = [Replacement.by_fitted(column, fit, k).taken_from_target() for k, column in enumerate(added)]
    wider = replaced(moments.take([*range(moments.width), *stages.endogenous]), residuals)
    fit = _core.solve(wider, [*solution.kept_columns, *added], solution.responses, solution.intercept)
    df1 = fit.rank - solution.df_model
    df2 = max(solution.df_resid - df1, 0)
    ratio = float(quotient(length(fit.effects(0)[solution.df_model :]), fit.response_norms(0)[1]))
    return f_test(ratio * ratio * df2 / df1 if df1 and df2 else nan, df1, df2)


def sargan(solution: Solution) -> Test | None:
    """n·R² of the residuals on all instruments. It needs more of them than there are endogenous columns."""
    if (stages := solution.stages) is None or not stages.endogenous:
        return None
    residual = Replacement.by_fitted(solution.responses[0], solution.fit, 0).taken_from_target()
    moments = replaced(solution.within, [residual])
    fit = _core.solve(moments, columns_of(stages.first), solution.responses, solution.intercept)
    explained, _, total = fit.response_norms(0)
    df = fit.rank - solution.df_model
    return chi_square_test(solution.nobs * np.square(quotient(explained, total)).item() if df else nan, df)
