"""From the command's options to its outputs."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any

from streamols._data.errors import listing
from streamols._data.files import FileTable
from streamols._data.sources import Source
from streamols._doors.cli.arguments import STANDARD, given, read_options
from streamols._doors.cli.inputs import open_input, split_names
from streamols._doors.cli.outputs import check_targets, naming_faults, open_output, write_table
from streamols._doors.cli.terminal import UsageError
from streamols._doors.regress import regress
from streamols._extras import require
from streamols._report.document import Document
from streamols._report.table import Table
from streamols._results.result import Result

if TYPE_CHECKING:
    from streamols._results.diagnostics import Diagnostics
    from streamols._results.steps import Steps


def run(args: Namespace) -> None:
    if sys.stdout is None:
        raise ValueError("standard output is closed")
    with ExitStack() as cleanup:
        data = open_input(args.files, read_options(args), cleanup)
        new = args.predict and open_input(args.predict, read_options(args, predicting=True), cleanup)
        targets = _targets(args, data, new)
        analysis = Analysis(args, data, new)
        printed = next((option for option, path in targets.items() if path == STANDARD), None)
        # Files are in place before anything is printed, so that a reader who leaves early costs nothing.
        with ExitStack() as pending:
            files = {
                option: open_output(path, pending) for option, path in targets.items() if option != printed
            }
            report = (
                analysis.as_json() if args.json else "" if printed else str(analysis.document(args.diagnose))
            )
            for option, file in files.items():
                analysis.write(option, file, targets[option])
        if printed:
            analysis.write(printed, sys.stdout.buffer, STANDARD)
        else:
            with naming_faults(STANDARD):
                print(report, flush=True)


def _targets(args: Namespace, data: FileTable, new: FileTable | None) -> dict[str, str]:
    """The path for each option that writes something."""
    targets = given(args, "predictions", "influence", "html")
    if new and not args.json:
        targets = {"predictions": STANDARD, **targets}
    targets = check_targets(targets, [data, new] if new else [data])
    # A page shows the explanation and the diagnostics too.
    reports = ["json"] if "html" in targets else ["json", "explain", "diagnose"]
    for option in (option for option, path in targets.items() if path == STANDARD):
        for other in filter(vars(args).get, reports):
            raise UsageError(f"--{other} needs standard output: save to a file with --{option} FILE")
    if "html" in targets:
        require("matplotlib", "plot")
    return targets


class Analysis:
    """Names are checked at once. Each pass over the data is made when first needed, and only once."""

    def __init__(self, args: Namespace, data: FileTable, new: FileTable | None) -> None:
        self.args, self.data, self.new = args, data, new
        self.source = source = Source(data)
        if args.y is None and args.formula is None:
            raise UsageError(
                f"name the response with -y, or give --formula; the columns are {listing(data.names)}"
            )
        self.cluster = None if args.cluster is None else source.resolve(args.cluster)
        self.blocks = [
            [source.find(n) or n for n in split_names(block, source)] for block in args.block or ()
        ]
        self.predictors = None if args.formula is not None else self._predictors()
        if new and not (args.stepwise or args.block):
            for name in self.predictors or ():
                if Source(new).find(name) is None:
                    raise ValueError(
                        f"the file of --predict has no column {name!r}, only {listing(new.names)}"
                    )

    def _predictors(self) -> list[str]:
        args, source = self.args, self.source
        if args.x or self.blocks:
            in_blocks = [name for block in self.blocks for name in block]
            return list(map(source.resolve, split_names(args.x, source) if args.x else in_blocks))
        taken = {self.cluster, *map(source.resolve, given(args, "y", "weights").values())}
        return [name for name in source.names if name not in taken]

    @cached_property
    def full_model(self) -> Result:
        args = self.args
        return regress(
            self.data,
            args.y,
            self.predictors,
            categorical=split_names(args.categorical or (), self.source),
            baseline=dict(args.baseline or ()),
            fit_intercept=not args.no_intercept,
            durbin_watson=args.durbin_watson,
            **given(args, "formula", "weights", "weight_kind", "missing", "tolerance", "n_threads"),
        )

    @cached_property
    def steps(self) -> Steps | None:
        if self.args.stepwise:
            return self.full_model.stepwise(self.args.stepwise, self.args.p_enter, self.args.p_remove)
        return self.full_model.blocks(*self.blocks) if self.blocks else None

    @cached_property
    def result(self) -> Result:
        result = self.full_model if self.steps is None else self.steps.final
        if self.args.robust:
            return result.robust(self.data, kind=self.args.robust, cluster=self.cluster, lags=self.args.lags)
        return result

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return self.result.diagnose(self.data)

    def document(self, diagnose: bool) -> Document:
        document = self.result.summary()
        if self.steps is not None:
            document = self.steps.summary() + document
        if self.args.explain:
            document += self.result.explain()
        return document + self.diagnostics.summary() if diagnose else document

    def as_json(self) -> str:
        args, values = self.args, self.result.to_dict()
        if self.steps is not None:
            values["steps"] = self.steps.to_dict()
        if args.explain:
            values["explanation"] = str(self.result.explain())
        if args.diagnose:
            values["diagnostics"] = self.diagnostics.to_dict()
        if self.new and args.predictions is None:
            values["predictions"] = self.result.intervals(self.new, **given(args, "alpha")).to_dict()
        return json.dumps(values, allow_nan=False)

    def write(self, option: str, file: IO[bytes], path: str) -> None:
        with naming_faults(path):
            if option == "html":
                file.write(self._page().encode())
            else:
                write_table(self._rows(option), file, path)
            file.flush()

    def _rows(self, option: str) -> Iterator[Table]:
        if option == "influence":
            return self.result._influence_chunks(self.data, dfbetas=bool(self.args.dfbetas))
        return self.result._interval_chunks(self.new, **given(self.args, "alpha"))

    def _page(self) -> str:
        from streamols._report.canvas import new_axes
        from streamols._report.page import render_page

        figures: dict[str, Any] = {
            "The data and the fit": self.result.plot(self.data, ax=new_axes(1, managed=False)),
            "Six views of the residuals": self.diagnostics.plot(ax=new_axes(6, managed=False)),
        }
        return render_page(f"Regression of {self.result.response}", self.document(diagnose=True), figures)
