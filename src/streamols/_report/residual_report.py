"""The tables and the summary of a pass over the residuals."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from streamols._inference.residuals import Columns, ResidualSummary
from streamols._inference.solution import Solution
from streamols._report.document import Document, Heading, Part
from streamols._report.formatting import count, number
from streamols._report.table import Table
from streamols._report.words import in_words

TESTS = {"reset": "RESET", "breusch_pagan": "Breusch-Pagan", "white": "White", "jarque_bera": "Jarque-Bera"}
MEASURES = {
    "durbin_watson": "Durbin-Watson",
    "skewness": "Skewness",
    "kurtosis": "Excess kurtosis",
    "press": "PRESS",
}
ROW_HEADERS = {
    "row": "Row",
    "fitted": "Fitted",
    "residual": "Residual",
    "standardized": "Standardized",
    "deleted_studentized": "Deleted studentized",
    "leverage": "Leverage",
    "cooks_distance": "Cook's distance",
    "slope_leverage": "Leverage of the slopes",
}
N_SHOWN = 5
FEW_ROWS = 30
_PASSING_NUMBERS = "the data has no order, so its row numbers hold for this pass only"


def row_table(rows: Columns, title: str, is_ordered: bool) -> Table:
    columns = {name: values for name, values in rows.items() if name != "count"}
    return Table(columns, title if is_ordered else f"{title} ({_PASSING_NUMBERS})")


def curvature_table(solution: Solution, summary: ResidualSummary) -> Table:
    outcomes = [square.outcome for square in summary.squares.values()]
    columns = {
        "term": np.array(solution.design.term_names(summary.squares, False), object),
        "f": np.array([outcome.test.statistic for outcome in outcomes], float),
        "p": np.array([outcome.test.pvalue for outcome in outcomes], float),
        "share": np.array([outcome.effect for outcome in outcomes], float),
    }
    return Table(columns, "Adding each term's square", headers={"share": "Share of residual sum"})


def residual_report(
    summary: ResidualSummary, assumptions: Table, curvature: Table, statistics: Table
) -> Document:
    parts: list[Part] = [Heading("Diagnostics"), assumptions]
    if summary.nobs < FEW_ROWS:
        parts.append(f"With only {count(summary.nobs)} rows, the checks catch only gross violations.")
    parts += [_tests(summary), *[curvature] * bool(summary.squares), _measures(summary), statistics]
    for rows, title in [
        (summary.outliers, "Farthest from the fit"),
        (summary.influential, "Most influential"),
    ]:
        if len(rows["row"]):
            first = {name: rows[name][:N_SHOWN] for name in _shown(rows)}
            numbering = "rows count from 0" if summary.is_ordered else _PASSING_NUMBERS
            parts.append(Table(first, f"{title} ({numbering})", headers=ROW_HEADERS))
    undefined = defaultdict(list)
    for name, reason in summary.reasons.items():
        undefined[reason].append((TESTS | MEASURES).get(name, in_words(name)))
    parts += [f"NaN stands in {', '.join(names)}, because {reason}." for reason, names in undefined.items()]
    return Document(parts)


def _shown(rows: Columns) -> list[str]:
    unknown = ("deleted_studentized", "leverage", "cooks_distance")
    return [
        name
        for name in ROW_HEADERS
        if name not in (unknown if "slope_leverage" in rows else ["slope_leverage"])
    ]


def _tests(summary: ResidualSummary) -> Table:
    statistics, dfs, pvalues = zip(*(getattr(summary, name) for name in TESTS), strict=True)
    columns = {
        "test": list(TESTS.values()),
        "against": ["curvature", "variance by predictors", "variance by fitted value", "skew or heavy tails"],
        "statistic": statistics,
        "df": ["; ".join(count(n) for n in (df if isinstance(df, tuple) else [df]) if n == n) for df in dfs],
        "p": pvalues,
    }
    return Table(columns, "Tests", headers={name: name.capitalize() for name in list(columns)[:3]})


def _measures(summary: ResidualSummary) -> Table:
    columns: dict[str, list[object]] = {title: [getattr(summary, name)] for name, title in MEASURES.items()}
    for limit, share in [(2, summary.share_beyond_2), (3, summary.share_beyond_3)]:
        columns[f"Beyond ±{limit}"] = [f"{number(100 * share, 3)}%" if share == share else share]
    return Table(columns, "Residuals")
