"""The saved form of a solution: its summary, its choice of terms, and its robust errors."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamols._inference.instrument_tests import first_stages
from streamols._inference.robust_errors import RobustErrors
from streamols._inference.solution import Solution, solve
from streamols._inference.wide import solve_quickly
from streamols._model.design import columns_of
from streamols._model.saving import Arrays, Json, Saved, pack
from streamols._model.terms import Terms


def pack_solution(solution: Solution) -> list[Any]:
    robust, arrays = solution.robust, {}
    for number, own in enumerate((robust, *robust.first_stages) if robust else ()):
        arrays[f"{_prefix(number)}covariance"] = own.covariance
        arrays[f"{_prefix(number)}covariance_scales"] = np.array([own.ordinary, own.scale])
        if own.samples is not None:
            arrays[f"{_prefix(number)}bootstrap_samples"] = own.samples
    about = {
        "model": "Result",
        "terms": list(solution.coding),
        "response": solution.responses[0],
        "errors": robust and _describe(robust) | {"first_stages": [*map(_describe, robust.first_stages)]},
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
    solution = (solve if errors else solve_quickly)(summary, coding, [response])
    if errors is None:
        return solution
    fits = zip(
        [solution, *first_stages(solution).values()], [errors, *errors.get("first_stages", ())], strict=True
    )
    own, *others = (_restore(*fit, arrays, _prefix(number)) for number, fit in enumerate(fits))
    return solution.with_errors(own._replace(first_stages=tuple(others)))


def _prefix(number: int) -> str:
    return f"first_stage_{number - 1}_" if number else ""


def _describe(errors: RobustErrors) -> dict[str, Any]:
    return {"df": errors.df, "label": errors.label, "note": errors.note}


def _restore(solution: Solution, described: Json, arrays: Arrays, prefix: str) -> RobustErrors:
    ordinary, scale = arrays[f"{prefix}covariance_scales"].tolist()
    covariance = np.array(arrays[f"{prefix}covariance"], float).reshape(2 * [len(solution.terms)])
    errors = RobustErrors(
        covariance, ordinary, scale, +described["df"], str(described["label"]), str(described["note"])
    )
    if (samples := arrays.get(f"{prefix}bootstrap_samples")) is None:
        return errors
    if len(samples) < 2:
        raise ValueError("it has too few bootstrap samples")
    return errors._replace(samples=np.array(samples, float).reshape(len(samples), len(covariance)))
