"""One run of the command: what is opened, checked and written, and in which order."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from contextlib import ExitStack

from streamols._api.estimator import LinearRegression
from streamols._api.loading import load
from streamols._api.result import Result
from streamols._cli.analysis import Analysis
from streamols._cli.arguments import ANSWERS, NEED_ROWS, STANDARD, given, read_options
from streamols._cli.databases import open_database
from streamols._cli.groups import Split
from streamols._cli.inputs import opener
from streamols._cli.outputs import check_targets, naming_faults, open_output
from streamols._cli.terminal import UsageError
from streamols._data.files.source import Files
from streamols._data.source import Source
from streamols._extras import require


def run(args: Namespace) -> None:
    if sys.stdout is None:
        raise ValueError("standard output is closed")
    with ExitStack() as cleanup:
        saved = None if args.load is None else _load(args.load)
        reading = saved._solution.summary.reading if saved else None
        data = open_database(args)
        if data is None and args.files:
            data = opener(args.files, read_options(args), cleanup)(reading)
        open_new = (
            opener(args.predict, read_options(args, predicting=True), cleanup) if args.predict else None
        )
        new = open_new and open_new(reading)
        targets = _targets(args, [files for files in (data, new) if files])
        analysis = Analysis(args, saved, data, open_new)
        if isinstance(data, Files) and any(v is not False for v in given(args, *NEED_ROWS).values()):
            data.parse_once(cleanup, analysis.clusters or ())
        reporter = Split(analysis) if args.by else analysis
        if new:
            analysis.require_predictors(new)
        printed = next((option for option, path in targets.items() if path == STANDARD), None)
        # Files are in place before anything is printed, so that a reader who leaves early costs nothing.
        with ExitStack() as pending:
            files = {
                option: open_output(path, pending) for option, path in targets.items() if option != printed
            }
            report = "" if printed else _report(reporter, args)
            for option, file in files.items():
                reporter.write(option, file, targets[option])
            if printed and "save" in files:  # a run that fails must not add its rows to the model
                reporter.write(printed, sys.stdout.buffer, STANDARD)
                return
        if printed:
            reporter.write(printed, sys.stdout.buffer, STANDARD)
        else:
            with naming_faults(STANDARD):
                print(report, flush=True)


def _report(reporter: Analysis | Split, args: Namespace) -> str:
    return (
        json.dumps(reporter.values(), allow_nan=False) if args.json else str(reporter.document(args.diagnose))
    )


def _load(path: str) -> Result:
    model = load(path)
    if not isinstance(model, Result | LinearRegression):
        raise ValueError(f"{path} holds a {type(model).__name__}, which has no report: load it in Python")
    return model if isinstance(model, Result) else model.result()


def _targets(args: Namespace, inputs: list[Source]) -> dict[str, str]:
    """The path for each option that writes something."""
    targets = given(args, "predictions", "influence", "effects", "html", "save")
    if args.predict and not args.json:
        targets = {"predictions": STANDARD, **targets}
    targets = check_targets(targets, inputs, args.load)
    # A page shows the explanation and the diagnostics too.
    reports = (
        ["json"] if "html" in targets else ["json", "explain", "diagnose", "casewise", "predict_at", *ANSWERS]
    )
    for option in (option for option, path in targets.items() if path == STANDARD):
        for other in filter(vars(args).get, reports):
            raise UsageError(
                f"--{other.replace('_', '-')} needs standard output: save to a file with --{option} FILE"
            )
    if "html" in targets:
        require("matplotlib", "plot")
    return targets
