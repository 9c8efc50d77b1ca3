"""--by: the report for each group, as SPSS's SPLIT FILE gives it."""

from __future__ import annotations

from collections.abc import Callable
from typing import IO, Any, TypeVar

from streamols._api.fitting import checked_for_many, sum_rows
from streamols._api.groups import fit_groups
from streamols._api.result import Result
from streamols._cached import cached
from streamols._cli.analysis import Analysis
from streamols._cli.arguments import ANSWERS, NEED_ROWS, given
from streamols._cli.outputs import naming_faults
from streamols._core.moments.moments import from_arrays
from streamols._data.labels import spell
from streamols._data.source import Source
from streamols._inference.solution import solve
from streamols._model.summary import Summary
from streamols._report.document import Document, Heading, Part
from streamols._report.plain import plain
from streamols._report.table import Table

MAX_REPORTS = 100
_FROM_ROWS = (*(option for option in NEED_ROWS if option != "html"), "durbin_watson", "explain")
_FROM_SUMS = (*ANSWERS, "block", "stepwise", "predict_at")

Key = tuple[Any, ...]
Report = TypeVar("Report")


class Split:
    """One pass fits all the groups. What needs their rows takes passes for each."""

    def __init__(self, whole: Analysis) -> None:
        self._whole, self._args, self._columns = whole, whole.args, list(whole.keys.values())
        design = checked_for_many(whole.design, "--by", "choose a group with --where")
        self._analyses: dict[Key, Analysis] = {}
        """Kept, since the text and the page share their passes."""
        self._fits = fit_groups(design, whole.data, list(whole.keys), tuples=True)
        if len(self._fits) > MAX_REPORTS and self._asks(*_FROM_ROWS, *_FROM_SUMS):
            raise ValueError(
                f"--by gives {len(self._fits):,} groups, and beyond {MAX_REPORTS} only their coefficients "
                "are reported: choose some with --where"
            )

    def document(self, diagnose: bool) -> Document:
        parts: list[Part] = [Heading(self._fits.table.title, unfolded=True)]
        parts += [self._table.select(title="", max_rows=None), *self._notes()]
        for key, report in self._each(lambda analysis: analysis.document(diagnose)):
            name = self._name(key)
            if isinstance(report, ValueError):
                parts += [Heading(name), f"There is no report: {report}."]
            else:
                parts += [Heading(f"{name}: {p.text}") if isinstance(p, Heading) else p for p in report.parts]
        return Document(parts, self._args.digits)

    def values(self) -> dict[str, Any]:
        groups = [
            {
                "key": plain(list(key)),
                **({"error": str(report)} if isinstance(report, ValueError) else report),
            }
            for key, report in self._each(Analysis.values)
        ]
        return {"by": self._columns, "table": self._table.to_dict(), "groups": groups}

    def write(self, option: str, file: IO[bytes], path: str) -> None:
        """The page, which is the only file that groups have."""
        from streamols._report.page import render_sections

        with naming_faults(path):
            file.write(render_sections(self._fits.table.title, self.document(self._args.diagnose)).encode())
            file.flush()

    def _name(self, key: Key) -> str:
        return ", ".join(f"{column} = {spell(v)}" for column, v in zip(self._columns, key, strict=True))

    def _notes(self) -> list[str]:
        notes = []
        if n_excluded := self._fits.n_excluded:
            notes.append(f"Excluded from all the groups together: {n_excluded:,}.")
        if n_keyless := self._fits._groups.n_keyless:
            notes.append(f"Left out for a missing value of {' or '.join(self._columns)}: {n_keyless:,}.")
        if (
            self._whole.design.spec.label_columns(self._fits._groups.design.factors)
            and "aliased" in self._fits.status
        ):
            notes.append(
                "A group that lacks a factor's baseline has no estimate for it here. Its own report takes "
                "another baseline, so its coefficients do not compare with the other groups'."
            )
        return notes

    def _asks(self, *options: str) -> bool:
        return any(value is not False for value in given(self._args, *options).values())

    @cached
    def _table(self) -> Table:
        """Without the figures that the groups' own reports replace."""
        table = self._fits.table
        stale = ["params", "std_errors", "rsquared"] * self._asks("block", "stepwise")
        stale += ["std_errors"] * self._asks("robust", "bootstrap")
        return table.select(*(name for name in table.columns if name not in stale))

    def _analysis(self, key: Key) -> Analysis:
        assert self._whole.files is not None
        fitted, rows = self._fits[key], self._fits._rows_of(key, self._whole.files)
        if self._args.durbin_watson:
            fitted = _in_row_order(fitted, rows)
        return self._whole.of_group(self._name(key), fitted, rows)

    def _each(self, report: Callable[[Analysis], Report]) -> list[tuple[Key, Report | ValueError]]:
        """A group gives the reason for a report or a table that it lacks. If all do, the fault is the
        call's."""
        reports: list[tuple[Key, Report | ValueError]] = []
        for key in self._fits.keys if len(self._fits) <= MAX_REPORTS else ():
            try:
                if key not in self._analyses:
                    self._analyses[key] = self._analysis(key)
                reports.append((key, report(self._analyses[key])))
            except ValueError as error:
                reports.append((key, error))
        errors = [error for _, error in reports if isinstance(error, ValueError)]
        if errors and len(errors) == len(reports):
            raise errors[0]
        refusals = [self._analyses[key].refusals for key, own in reports if not isinstance(own, ValueError)]
        for subject, reason in refusals[0].items() if refusals else ():
            if all(subject in others for others in refusals):
                raise reason
        return reports


def _in_row_order(fitted: Result, rows: Source) -> Result:
    """The same fit with the sums of consecutive rows, which the pass over all the groups does not keep."""
    own = fitted._solution.summary
    again = sum_rows(own.design, fitted._data(rows, None, None, None), is_bound=True)
    counts = {"row_counts": own.moments.to_arrays()["row_counts"]}  # without the other groups' rows
    moments = from_arrays(Summary(own.design, again.parts).moments.to_arrays() | counts)
    return Result(solve(Summary(own.design, ((own.design, moments),), {}, own.reading)))
