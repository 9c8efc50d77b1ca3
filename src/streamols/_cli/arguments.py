"""The command's options, and what can be checked without the data."""

from __future__ import annotations

import json
import os
import sys
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any, NoReturn

import streamols
from streamols._api.steps import METHODS
from streamols._cli.databases import add_database_options, settle_database
from streamols._cli.terminal import UsageError
from streamols._data.errors import unknown_name
from streamols._data.reading import LAYOUT, STORAGE, ReadOptions
from streamols._model.options import UNSEEN
from streamols._passes.robust import KINDS

STANDARD = "-"
"""In place of a path: standard input or output."""

_NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
_NEEDS = {
    "weight_kind": "weights",
    "p_enter": "stepwise",
    "p_remove": "stepwise",
    "force": "stepwise",
    "predictions": "predict",
    "dfbetas": "influence",
    "seed": "bootstrap",
    "partial_plots": "html",
    **{f"predict_{name}": "predict" for name in LAYOUT},
}
MODEL = ("formula", "where", "missing", "tolerance", "weight_kind", "durbin_watson", "n_threads")
_SETTLED = (
    *(option for option in MODEL if option != "n_threads"),
    "y", "x", "weights", "no_weights", "categorical", "numeric", "baseline", "no_intercept", "exclude_rows",
    "absorb", "by",
)  # fmt: skip
_ONE_MODEL = ("predict", "influence", "effects", "save", "partial_plots")
NEED_ROWS = ("diagnose", "robust", "cluster", "lags", "influence", "html", "casewise", "bootstrap")
ANSWERS = ("contrast", "marginal_means", "covariance", "best_subsets")
_EXAMPLES = """examples:
  streamols sales.csv -y sales -x population
  streamols 'part-*.parquet' --formula 'log(price) ~ log(carat) + cut' --diagnose --html report.html
  streamols sales.csv -y sales --predict new.csv > predictions.csv"""


class _Once(Action):
    """argparse would let the last of several values win."""

    def __call__(
        self, parser: ArgumentParser, args: Namespace, value: object, flag: str | None = None
    ) -> None:
        if getattr(args, self.dest) not in (None, value) and self.option_strings:
            raise UsageError(f"{flag} is given twice, but takes one value")
        setattr(args, self.dest, value)


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def parse(argv: Sequence[str] | None) -> Namespace:
    parser = _parser()
    args, unknown = parser.parse_known_intermixed_args(argv)
    for word in unknown:
        flags = [flag for flag in parser._option_string_actions if flag.startswith("--")]
        flag = word.partition("=")[0]
        raise UsageError(
            *unknown_name("option", flag, [f for f in flags if f.startswith(flag)] or flags).args
        )
    for option in ("column_names", "predict_column_names"):
        if len(names := getattr(args, option) or []) == 1:
            setattr(args, option, [name.strip() for name in names[0].split(",")])
    settle_database(args, bool(read_options(args)))
    if not args.files:
        _refuse_file_among_columns(args)
    if args.load:
        _refuse_with_load(args, _SETTLED, "is settled by the saved model")
        _refuse_with_load(args, NEED_ROWS, "needs all the rows of the model")
    for option in given(args, *_ONE_MODEL) if args.by else ():
        raise UsageError(f"{_flag(option)} takes one model: in place of --by, choose a group with --where")
    if (args.keep or args.keep_all) and not (args.predict or args.influence or args.casewise is not None):
        raise UsageError("--keep needs --predict or --influence, or --casewise")
    if args.unseen and not (args.predict or args.predict_at):
        raise UsageError("--unseen needs --predict or --predict-at")
    if args.weights and args.no_weights:
        raise UsageError("give either --weights or --no-weights")
    if len(dict(args.baseline or ())) < len(set(args.baseline or ())):
        raise UsageError("--baseline gives one column two levels")
    if not (args.files or args.load) and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("name a file first, as in: streamols sales.csv -y sales (--help lists the options)")
    args.files = args.files or [STANDARD] * (not args.load)
    if args.formula is not None and (args.y is not None or args.x):
        raise UsageError("give either --formula, or -y and -x")
    for option, needed in _NEEDS.items():
        if getattr(args, option) is not None and getattr(args, needed) is None:
            raise UsageError(f"{_flag(option)} needs {_flag(needed)}")
    if [*args.files, *(args.predict or ())].count(STANDARD) > 1:
        raise UsageError("standard input can be read only once")
    _settle_stepwise(args)
    _settle_robust(args)
    return args


def read_options(args: Namespace, predicting: bool = False) -> dict[str, Any]:
    flags = {
        o.name: f"predict_{o.name}" if predicting and o.name in LAYOUT else o.name
        for o in fields(ReadOptions)
    }
    stated = {name: value for name, flag in flags.items() if (value := getattr(args, flag)) is not None}
    return stated | given(args, STORAGE)


def given(args: Namespace, *names: str) -> dict[str, Any]:
    """Those of the options that were given. The library has the defaults."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _refuse_file_among_columns(args: Namespace) -> None:
    for words in [
        args.x,
        args.categorical,
        args.numeric,
        args.keep,
        args.absorb,
        args.force,
        args.by,
        *(args.block or ()),
    ]:
        if words and "." in words[-1] and os.path.isfile(words[-1]):
            raise UsageError(f"{words[-1]} is a file, but stands among the columns: name it first")


def _refuse_with_load(args: Namespace, options: Sequence[str], cause: str) -> None:
    for option in options:
        if getattr(args, option) is not None and getattr(args, option) is not False:
            raise UsageError(f"{_flag(option)} {cause}, so it cannot go with --load")


def _settle_stepwise(args: Namespace) -> None:
    if args.block and args.stepwise:
        raise UsageError("give either --block or --stepwise")
    args.p_enter, args.p_remove = args.p_enter or 0.05, args.p_remove or 0.10
    if args.stepwise == "both" and args.p_enter > args.p_remove:
        raise UsageError(f"--p-enter must not exceed --p-remove, which is {args.p_remove:g}")


def _settle_robust(args: Namespace) -> None:
    implied = {kind: name for name, kind in [("cluster", "cluster"), ("lags", "HAC")] if given(args, name)}
    if args.robust in (None, True):
        args.robust = next(iter(implied), args.robust)
    for kind, name in implied.items():
        if kind != args.robust:
            raise UsageError(f"{_flag(name)} is for --robust {kind}, not {args.robust}")
    if args.robust and args.bootstrap:
        raise UsageError("give either --bootstrap, or --robust, --cluster or --lags")
    if args.robust == "cluster" and not implied:
        raise UsageError("--robust cluster needs --cluster")


def _flag(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"


def _parser() -> ArgumentParser:
    parser = _Parser(
        prog="streamols",
        usage="streamols FILE... (-y COLUMN [-x COLUMN...] | --formula FORMULA) [options]",
        description="Linear regression on files of any size.",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.register("action", None, _Once)
    files = "CSV, Parquet, Arrow, xlsx, ods, SPSS, Stata or SAS files, folders or globs; - for standard input"
    parser.add_argument("files", nargs="*", metavar="FILE", help=files)
    parser.add_argument("--version", action="version", version=f"streamols {streamols.__version__}")
    for title, add_options in [
        ("the model", _model),
        ("models in steps; what follows applies to the last", _steps),
        ("more tables, from the same sums", _answers),
        ("checks, each one more pass over the data", _checks),
        ("prediction", _prediction),
        ("output", _output),
        ("reading files", _reading),
        ("reading a database, whose URL or file stands in place of FILE", add_database_options),
    ]:
        add_options(parser.add_argument_group(title).add_argument)
    return parser


def _model(add: Callable[..., Any]) -> None:
    add("-y", "--response", dest="y", metavar="COLUMN", help="the response")
    add("-x", "--predictors", dest="x", **_NAMES, help="the predictors (default: every other column)")
    add("-f", "--formula", help="such as 'log(price) ~ carat + cut', in place of -y and -x")
    add("--absorb", **_NAMES, help="factors of any size to fit but not list; a:b has a level for each pair")
    add("-w", "--weights", metavar="COLUMN", help="the weight of each row")
    add("--no-weights", action="store_true", help="ignore the weights that an SPSS file declares")
    add("--weight-kind", choices=("precision", "frequency"), help="default: precision")
    add("--categorical", **_NAMES, help="columns whose numbers are only codes")
    add("--numeric", **_NAMES, help="columns whose labels or text stand for numbers or dates")
    add("--where", metavar="CONDITION", help="fit only the rows that meet it, such as 'carat < 3'")
    add(
        "--exclude-rows",
        **_NAMES | {"metavar": "ROW"},
        type=_whole(0),
        help="leave these out; they count from 0",
    )
    add("--by", **_NAMES, help="a separate regression for each value of these columns")
    add("--load", metavar="MODEL", help="go on from a saved model; any files are added to it")
    add("--baseline", **_NAMES | {"metavar": "COLUMN=LEVEL"}, type=_pair, help="a factor's reference level")
    add("--no-intercept", action="store_true", help="fit through the origin")
    add(
        "--missing",
        choices=("drop", "raise", "mean", "pairwise"),
        help="for a row with a missing value (default: drop)",
    )
    add("--tolerance", type=float, metavar="T", help="drop a column whose 1 - R2 on earlier ones is below T")
    add("--threads", dest="n_threads", type=_whole(1), metavar="N", help="for the sums (default: all cores)")


def _steps(add: Callable[..., Any]) -> None:
    add("--block", **_NAMES | {"action": "append"}, help="enter these together; repeat it for each block")
    add("--stepwise", nargs="?", const="both", choices=tuple(METHODS), help="default: both")
    add("--p-enter", type=_probability, metavar="P", help="a term enters below this (default: 0.05)")
    add("--p-remove", type=_probability, metavar="P", help="a term leaves above this (default: 0.10)")
    add("--force", **_NAMES | {"metavar": "TERM"}, help="keep these in every step of --stepwise")


def _answers(add: Callable[..., Any]) -> None:
    add("--contrast", action="append", metavar="TEXT", help="estimate and test, as in 'arm[B] - arm[A]'")
    add("--marginal-means", action="append", metavar="FACTOR", help="adjusted means of a factor, or of a:b")
    add(
        "--best-subsets",
        nargs="?",
        const=sys.maxsize,
        type=_whole(1),
        metavar="N",
        help="the best model of each size, up to N terms (default: all)",
    )
    add("--covariance", action="store_true", help="the coefficients' covariances and correlations")


def _checks(add: Callable[..., Any]) -> None:
    add("--diagnose", action="store_true", help="check the assumptions, and list the worst rows")
    add(
        "--durbin-watson", action="store_true", help="track this statistic while fitting, with no more passes"
    )
    add(
        "--robust",
        nargs="?",
        const=True,
        type=_kind,
        metavar="KIND",
        help=f"{', '.join(KINDS)} (default: HC3; HC1 after absorbing or instrumenting)",
    )
    add(
        "--cluster",
        action="append",
        metavar="COLUMN",
        help="cluster the errors; repeat it for multi-way errors",
    )
    add("--lags", type=_whole(0), metavar="N", help="Newey-West (HAC) errors with so many lags")
    add(
        "--bootstrap",
        nargs="?",
        const=1000,
        type=_whole(2),
        metavar="N",
        help="bootstrap errors and percentile intervals, from N samples (default: 1000)",
    )
    add("--seed", type=_whole(0), metavar="N", help="of the bootstrap (default: 0)")
    add(
        "--casewise",
        nargs="?",
        const=3.0,
        type=float,
        metavar="Z",
        help="list the rows whose standardized residual is beyond Z (default: 3)",
    )
    add("--influence", metavar="OUT", help="save each row's residuals, leverage and Cook's distance")
    add("--dfbetas", action="store_const", const=True, help="add each row's effect on each coefficient")


def _prediction(add: Callable[..., Any]) -> None:
    add("--predict", **_NAMES | {"metavar": "FILE"}, help="predict these rows, with intervals")
    add("--predict-at", **_NAMES | {"metavar": "X"}, help="values of the one predictor, or COLUMN=X for each")
    add("-o", "--predictions", metavar="OUT", help="where to save them (default: standard output)")
    add("--unseen", choices=UNSEEN, help="for a level that the fit lacks (default: raise)")
    add("--keep", **_NAMES, help="columns to carry along into the predictions, --influence and --casewise")
    add("--keep-all", action="store_true", help="carry every column along")


def _output(add: Callable[..., Any]) -> None:
    add("--save", metavar="MODEL", help="save the model, for --load")
    add("--effects", metavar="OUT", help="save the effect of each absorbed level")
    add("--explain", action="store_true", help="work the solution as a textbook does")
    add(
        "--alpha",
        type=_probability,
        help="of the tables' and predictions' intervals (default: 0.05, for 95%%)",
    )
    add(
        "--digits",
        type=int,
        choices=range(1, 18),
        metavar="N",
        help="significant digits to print (default: 6)",
    )
    add("--json", action="store_true", help="print one JSON object in place of the text")
    add("--html", metavar="OUT", help="save one page with the tables, verdicts and plots")
    add(
        "--partial-plots", nargs="*", metavar="TERM", help="add partial regression plots (default: all terms)"
    )


def _reading(add: Callable[..., Any]) -> None:
    for option in fields(ReadOptions):
        keywords = {"metavar": None if "choices" in option.metadata else "VALUE", **option.metadata}
        keywords |= {"action": "extend"} if "nargs" in keywords else {}
        add(_flag(option.name), **keywords)
        if option.name in LAYOUT:
            add(_flag(f"predict_{option.name}"), **keywords | {"help": "the same, for the file of --predict"})
    add(_flag(STORAGE), type=_json_object, metavar="JSON", help='for a URL\'s store, such as {"anon": true}')


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise ArgumentTypeError("""write a JSON object in single quotes, as in '{"anon": true}'""")


def _pair(text: str) -> tuple[str, str]:
    column, equals, level = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"write COLUMN=LEVEL, as in cut=Ideal, not {text!r}")
    return column, level


def _kind(text: str) -> str:
    for kind in KINDS:
        if kind.lower() == text.lower():
            return kind
    raise ArgumentTypeError(f"choose from {', '.join(KINDS)}, not {text!r}")


def _whole(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise ArgumentTypeError(f"expected a whole number from {least}, not {text!r}")
        return int(text)

    return number


def _probability(text: str) -> float:
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"expected a number between 0 and 1, not {text!r}")
