"""From the command's options to its outputs."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from streamols._api.extrapolation import Watch, extrapolation_notes
from streamols._api.fitting import single_design
from streamols._api.regress import fit_design
from streamols._api.result import Result
from streamols._api.row_tables import intervals
from streamols._api.steps import Steps
from streamols._cached import cached
from streamols._cli.arguments import MODEL, given
from streamols._cli.inputs import split_names
from streamols._cli.outputs import naming_faults
from streamols._cli.points import read_points
from streamols._cli.terminal import UsageError
from streamols._data.batch import KEY, Role
from streamols._data.errors import listing
from streamols._data.files.source import Files
from streamols._data.files.writing import TableWriter
from streamols._data.keys import as_objects
from streamols._data.labels import spell
from streamols._data.opening import Data
from streamols._data.reading import Reading
from streamols._data.source import Schema, Source
from streamols._inference.aliasing import warn
from streamols._model.design import Design
from streamols._model.options import Options, checked_again
from streamols._passes.robust import cluster_roles
from streamols._report.document import Document, Heading
from streamols._report.plain import plain
from streamols._report.summary import coefficients_at
from streamols._report.table import Table

if TYPE_CHECKING:
    from streamols._api.diagnostics import Diagnostics


class Analysis:
    """Each pass over the data is made when first needed, and only once."""

    def __init__(
        self,
        args: Namespace,
        saved: Result | None,
        files: Source | None,
        open_new: Callable[[Reading | None], Files] | None,
    ) -> None:
        self.args, self.saved, self.files, self._open_new = args, saved, files, open_new
        self.data = Data(files, args.y, False if args.no_weights else args.weights)
        self.clusters = args.cluster and [
            *map(self.data.schema.resolve, split_names(args.cluster, self.data.schema))
        ]
        self.keys = {Role(KEY.part, j): name for j, name in enumerate(self._terms(args.by or []))}
        if files and (roles := cluster_roles(self.data, self.clusters) | self.keys):
            self.data = self.data.with_roles(roles)
        self.blocks = list(map(self._terms, args.block or ()))
        self.alpha = args.alpha or 0.05
        self.group: str | None = None
        self.refusals: dict[str, ValueError] = {}
        """Why a group lacks some of its tables."""

    def of_group(self, name: str, fitted: Result, rows: Source) -> Analysis:
        group = Analysis(self.args, None, rows, None)
        group.group = name
        vars(group).update(design=self.design, full_model=fitted)
        return group

    def _terms(self, words: list[str]) -> list[str]:
        if not self.files:
            return words
        return [self.data.schema.find(name) or name for name in split_names(words, self.data.schema)]

    @cached
    def design(self) -> Design:
        if self.saved:
            return self.saved._solution.design
        args, schema = self.args, self.data.schema
        if args.y is None and args.formula is None:
            raise UsageError(
                f"name the response with -y, or give --formula; the columns are {listing(schema.names)}"
            )
        stated = Options(
            categorical=tuple(split_names(args.categorical or (), schema)),
            numeric=tuple(split_names(args.numeric or (), schema)),
            absorb=tuple(split_names(args.absorb or (), schema)),
            baseline=tuple(args.baseline or ()),
            fit_intercept=not args.no_intercept,
            **given(args, *MODEL),
        )
        options = checked_again(stated)
        x = split_names(args.x, schema) if args.x else [name for block in self.blocks for name in block]
        return single_design(self.data, (args.formula is None and x) or None, options, args.exclude_rows)

    def require_predictors(self, new: Files) -> None:
        """Before the fit, which may be long. A model in steps may need fewer."""
        spec, schema = self.design.spec, new.schema
        is_known = not (self.saved or self.args.stepwise or self.args.block)
        for name in (*spec.predictor_columns * is_known, *split_names(self.args.keep or (), schema)):
            if schema.find(name) is None:
                raise ValueError(
                    f"the file of --predict has no column {name!r}, only {listing(schema.names)}"
                )

    @cached
    def full_model(self) -> Result:
        if self.saved and self.files and self.saved._solution.robust is not None:
            raise ValueError(
                f"{self.args.load} has robust errors, which hold only for its own rows: fit all the files "
                "together, or add them to a model saved without --robust, --cluster or --lags"
            )
        if self.saved:
            return self.saved.update(self.files) if self.files else self.saved
        return fit_design(self.design, self.data)

    @cached
    def steps(self) -> Steps[Result] | None:
        if (args := self.args).stepwise:
            keep = self._terms(args.force or [])
            return self.full_model.stepwise(args.stepwise, args.p_enter, args.p_remove, keep)
        return self.full_model.blocks(*self.blocks) if self.blocks else None

    @cached
    def result(self) -> Result:
        args, result = self.args, self.full_model if self.steps is None else self.steps.final
        if args.bootstrap:
            return result.bootstrap(self.files, args.bootstrap, **given(args, "seed"))
        return (
            result.robust(self.files, kind=args.robust, cluster=self.clusters, lags=args.lags)
            if args.robust
            else result
        )

    @cached
    def diagnostics(self) -> Diagnostics:
        return self.result.diagnose(self.files)._for_command()

    @cached
    def cases(self) -> Any:
        return self.result.casewise(self.files, self.args.casewise, self._kept(self.data.schema))

    @cached
    def points(self) -> dict[str, Any] | None:
        if not self.args.predict_at:
            return None
        points = read_points(self.args.predict_at, self.result._solution, self.design.spec.predictor_columns)
        for note in extrapolation_notes(self.result._solution, points):
            warn(f"for {self.group}, {note}" if self.group else note)
        return points

    @cached
    def predicted(self) -> Table:
        table: Table = self.result.intervals(self.points, self.alpha, keep=True, **given(self.args, "unseen"))
        return table

    @cached
    def explanation(self) -> Document:
        from streamols._api.explaining import explain_with

        rows = None if self.saved else self.result._data(self.files, None, None, None)
        return explain_with(self.result._solution, rows, self.points, self.args.digits)

    @cached
    def contrasts(self) -> Table | str:
        return self._answer("contrasts", lambda: self.result.contrast(self.args.contrast, alpha=self.alpha))

    @cached
    def marginal_means(self) -> dict[str, Table | str]:
        return {
            name: self._answer(
                f"marginal means of {name}",
                partial(self.result.marginal_means, self._terms([name]), self.alpha),
            )
            for name in self.args.marginal_means or ()
        }

    @cached
    def subsets(self) -> Table | str:
        return self._answer("best subsets", lambda: self.full_model.best_subsets(self.args.best_subsets))

    def _answer(self, subject: str, tabulate: Callable[[], Table]) -> Table | str:
        """A group that cannot give a table says why, and keeps the rest of its report."""
        try:
            return tabulate()
        except ValueError as error:
            if self.group is None:
                raise
            self.refusals[subject] = error
            return f"There are no {subject}: {error}."

    def document(self, diagnose: bool) -> Document:
        args = self.args
        document = self.result.summary(args.digits, self.alpha, covariance=args.covariance)
        document += Document([*([self.contrasts] if args.contrast else []), *self.marginal_means.values()])
        if args.best_subsets:
            document += Document([Heading("Best subsets", unfolded=True), self.subsets])
        if self.steps is not None:
            document = self.steps.summary(args.digits, self.alpha) + document
        if self.args.explain:
            document += self.explanation
        if self.points:
            document += Document(
                [Heading("Predictions", unfolded=True), self.predicted.select(max_rows=None)]
            )
        if self.args.casewise is not None:
            cases = self.cases.select(max_rows=None) if len(self.cases) else f"{self.cases.title}: no rows."
            document += Document([Heading("Casewise diagnostics"), cases])
        if diagnose:
            document += self.diagnostics.summary()
        return Document(document.parts, args.digits)

    def values(self) -> dict[str, Any]:
        args, values = self.args, self.result.to_dict()
        if args.alpha:
            values["alpha"], values["conf_int"] = args.alpha, plain(self.result.conf_int(args.alpha))
            values["coefficients"] = coefficients_at(self.result._solution, args.alpha).to_dict()
        if args.contrast:
            values["contrasts"] = _as_values(self.contrasts)
        if args.marginal_means:
            values["marginal_means"] = {name: _as_values(own) for name, own in self.marginal_means.items()}
        if args.covariance:
            values["coefficient_covariance"] = self.result.coefficient_covariance.to_dict()
            values["coefficient_correlation"] = self.result.coefficient_correlation.to_dict()
        if args.best_subsets:
            values["best_subsets"] = _as_values(self.subsets)
        if self.steps is not None:
            values["steps"] = self.steps.to_dict()
        if self.points:
            values["predicted_at"] = self.predicted.to_dict()
        if args.explain:
            values["explanation"] = str(Document(self.explanation.parts, args.digits))
        if args.diagnose:
            values["diagnostics"] = self.diagnostics.to_dict()
        if args.casewise is not None:
            values["casewise"] = self.cases.to_dict()
        if args.predict and args.predictions is None:
            values["predictions"] = self._predict(None).to_dict()
        return values

    def write(self, option: str, file: IO[bytes], path: str) -> None:
        with naming_faults(path):
            if option in ("html", "save"):
                file.write(self._page().encode() if option == "html" else self.result.__getstate__())
            else:
                with TableWriter(file, path, numbered=option != "effects") as out:
                    writers = {"predictions": self._predict, "influence": self._measure_influence}
                    writers.get(option, self._list_effects)(out)
            file.flush()

    def _predict(self, out: Any) -> Any:
        """Its files are opened only now, since the fit has found out how numbers are spelled."""
        assert self._open_new is not None
        solution, unseen = self.result._solution, self.args.unseen or "raise"
        new, watch = Data(self._open_new(solution.summary.reading)), Watch(solution)
        table = intervals(solution, new, self.alpha, unseen, self._kept(new.schema), out, watch)
        for note in watch.notes():
            warn(note)
        return table

    def _measure_influence(self, out: Any) -> None:
        keep = self._kept(self.data.schema)
        self.result.influence(self.files, dfbetas=bool(self.args.dfbetas), keep=keep, out=out)

    def _kept(self, schema: Schema) -> list[str] | bool:
        return self.args.keep_all or split_names(self.args.keep or (), schema)

    def _list_effects(self, out: TableWriter) -> None:
        if not self.result.absorbed:
            raise UsageError("--effects needs absorbed factors: give --absorb, or a | in the formula")
        for name in self.result.absorbed:
            table = self.result.effects(name)
            labels = {
                "factor": np.full(len(table["n"]), name, object),
                "level": as_objects([*map(spell, table["level"])]),
            }
            out.write(labels, {"estimate": table["estimate"], "n": table["n"]})

    def _page(self) -> str:
        from streamols._api.plotting import page_figures, partial_figures
        from streamols._report.page import render_page

        title = f"Regression of {self.result.response}"
        if self.result._solution.spec.gap_rule == "pairwise" and self.args.partial_plots is None:
            return render_page(title, self.document(self.args.diagnose), {})  # it has no residuals
        rows = self.result._data(self.files, None, None, None)
        figures = page_figures(self.result._solution, rows, self.diagnostics._summary, self.points)
        if self.args.partial_plots is not None:
            figures |= partial_figures(self.result._solution, rows, self.args.partial_plots or None)
        return render_page(title, self.document(diagnose=True), figures)


def _as_values(answer: Table | str) -> dict[str, Any]:
    return {"error": answer} if isinstance(answer, str) else answer.to_dict()
