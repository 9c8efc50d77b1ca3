"""The saved form of a solution: its summary, its choice of terms, and its robust errors."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamols._inference.robust_errors import RobustErrors
from streamols._inference.solution import Solution, solve
from streamols._model.design import columns_of
from streamols._model.saving import Saved, pack
from streamols._model.terms import Terms


def pack_solution(solution: Solution) -> list[Any]:
    robust, arrays = solution.robust, {}
    if robust:
        arrays = {
            "covariance": robust.covariance,
            "covariance_scales": np.array([robust.ordinary, robust.scale]),
        }
    errors = robust and {"df": robust.df, "label": robust.label, "note": robust.note}
    about = {
        "model": "Result",
        "terms": list(solution.coding),
        "response": solution.responses[0],
        "errors": errors,
    }
    return pack(solution.summary, about, arrays)


def restore_solution(saved: Saved) -> Solution:
    summary, header, arrays = saved
    if summary is None or not summary.n_rows:
        raise ValueError("it has no rows")
    coding = Terms(summary.design, summary.design.spec.intercept).code(header["terms"])
    response, errors = header["response"], header["errors"]
    if response in columns_of(coding) or (errors and errors["df"] < 0):
        raise ValueError("its figures contradict each other")
    solution = solve(summary, coding, [response])
    if errors is None:
        return solution
    ordinary, scale = arrays["covariance_scales"].tolist()
    covariance = np.array(arrays["covariance"], float).reshape(2 * [len(solution.terms)])
    return solution.with_errors(
        RobustErrors(covariance, ordinary, scale, +errors["df"], str(errors["label"]), str(errors["note"]))
    )
