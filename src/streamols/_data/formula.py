"""A formula as a recipe. The parser is formulaic's."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from streamols._data.expressions import Expression
from streamols._data.recipe import Recipe, Term
from streamols._extras import require


def parse_formula(formula: str, offered: Sequence[str], resolve: Callable[[str], str]) -> tuple[Recipe, bool]:
    """The recipe, and whether it has an intercept. `.` stands for the rest of `offered`."""
    if not isinstance(formula, str):
        raise TypeError(f"formula must be a string such as 'y ~ a + b', not {formula!r}")
    formulaic = require("formulaic", "formulas")
    expressions: dict[str, Expression] = {}

    def variable(text: str, method: str) -> str:
        if method == "literal":
            raise ValueError(f"the formula cannot use the bare number {text}: write arithmetic inside I()")
        if method == "lookup":
            return resolve(text)
        expressions[text] = Expression(text)
        return text

    def parse(rest: Sequence[str]) -> tuple[list[Term], list[Term]]:
        try:
            parsed = formulaic.Formula.from_spec(formula, context={"__formulaic_variables_available__": rest})
        except (formulaic.errors.FormulaicError, SyntaxError) as error:
            raise ValueError(f"cannot read the formula {formula!r}: {str(error).splitlines()[0]}") from None
        sides = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
        if not all(isinstance(side, formulaic.SimpleFormula) for side in sides):
            raise ValueError(f"the formula must have the form 'y ~ a + b', not {formula!r}")
        left, right = (
            [
                tuple(variable(f.expr, f.eval_method.value) for f in t.factors if f.expr != "1")
                for t in side or ()
            ]
            for side in sides
        )
        return left, right

    left, right = parse(offered)
    _refuse_bare_powers(formula)
    if [len(term) for term in left] != [1]:
        raise ValueError(
            f"the formula needs one response before the ~: {formula!r}; put arithmetic inside I()"
        )
    response = left[0][0]
    if "." in formula:  # formulaic leaves out of `.` only a response that is a bare name
        used = set(map(resolve, expressions[response].columns if response in expressions else [response]))
        _, right = parse([name for name in offered if name not in used])
    categorical = frozenset(name for name, expression in expressions.items() if expression.is_factor)
    return Recipe((response,), tuple(filter(None, right)), categorical, expressions), () in right


def _refuse_bare_powers(formula: str) -> None:
    """A formula's `**` crosses terms, so it would quietly leave a single one as it is."""
    tokens = require("formulaic.parser.algos.tokenize", "formulas").tokenize(formula)
    for base, operator in pairwise(tokens):
        if operator.token in ("**", "^") and base.kind.value in ("name", "python"):
            raise ValueError(
                f"in a formula, {operator.token} crosses terms and does not raise {base.token} to a power: "
                f"write I({base.token} ** 2) for its square"
            )
