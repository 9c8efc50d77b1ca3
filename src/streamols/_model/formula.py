"""A formula's response and terms. formulaic parses it; every part must then have an effect."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple

from streamols._data.errors import MAX_TERMS, too_many_terms
from streamols._data.source import Schema
from streamols._extras import require
from streamols._model.expressions import QUOTED, parse
from streamols._model.spec import Term

Terms = dict[frozenset[str], Term]
"""In order. The intercept is the empty product."""

_INSTRUMENTS = "'y ~ a | x ~ z', where x is endogenous and z is its instrument"
# Stata's (x = z) and linearmodels' [x ~ z], but no call's keyword.
_BRACKETED_STAGE = re.compile(r"(?<![\w.])(\([^()=<>!,]*=(?!=)|\[[^\[\]~(]*~)")


class Formula(NamedTuple):
    response: str
    terms: tuple[Term, ...]
    """The exogenous ones."""
    intercept: bool
    computed: frozenset[str]
    has_dot: bool
    absorbed: tuple[Term, ...]
    endogenous: tuple[Term, ...]
    instruments: tuple[Term, ...]


def read_formula(formula: str, schema: Schema, rest: Sequence[str]) -> Formula:
    """`.` stands for those of `rest` that are in no other part."""
    left, right, factors, suspects, instruments = _parts(formula)
    reader = _Reader(formula, schema)
    is_one = schema.find(left) is not None or re.fullmatch(r"`[^`]*`|[^\W\d][\w.]*", left)
    response = reader.variable(reader.tree(f"`{left.strip('`')}`" if is_one else f"{{{left.strip('{}')}}}"))
    others = [reader.absorbed(factors), *(_by_order(reader.listed(part)) for part in (suspects, instruments))]
    named = {response}.union(*(term for part in others for term in part))
    used = {
        schema.resolve(c)
        for name in named
        for c in (parse(name).columns if name in reader.computed else [name])
    }
    terms = reader.terms(reader.tree(f"1 + {right}"), [name for name in rest if name not in used])
    if both := [term[0] for term in others[0] if len(term) == 1 and frozenset(term) in terms]:
        raise ValueError(
            f"{both[0]!r} is both a term and an absorbed factor, which leaves it no slope. What follows a | "
            f"is absorbed; write instruments as {_INSTRUMENTS}"
        )
    computed = frozenset(reader.computed.intersection(named.union(*terms.values())))
    return Formula(
        response, _by_order(terms.values()), frozenset() in terms, computed, reader.n_dots > 0, *others
    )


def _parts(formula: str) -> list[str]:
    """The five of `y ~ x | absorbed | endogenous ~ instruments`, of which some may be empty."""
    masked, depth, cuts = QUOTED.sub(lambda m: " " * len(m[0]), formula), 0, []
    if _BRACKETED_STAGE.search(masked):
        raise ValueError(
            f"cannot read the formula {formula!r}: write instruments without brackets, as {_INSTRUMENTS}"
        )
    for place, character in enumerate(masked):
        depth += (character in "([{") - (character in ")]}")
        cuts += [place] if character in "~|" and depth <= 0 else []
    parts = [formula[a + 1 : b].strip() for a, b in pairwise([-1, *cuts, len(formula)])]
    layouts = {"~": [0, 1], "~|": [0, 1, 2], "~|~": [0, 1, 3, 4], "~||~": [0, 1, 2, 3, 4]}
    if not (all(parts) and (layout := layouts.get("".join(masked[place] for place in cuts)))):
        whole = ", or in full 'y ~ a + b | absorbed | endogenous ~ instruments'" * (len(cuts) > 1)
        raise ValueError(f"the formula must have the form 'y ~ a + b'{whole}, not {formula!r}")
    return [parts[layout.index(number)] if number in layout else "" for number in range(5)]


def _by_order(terms: Iterable[Term]) -> tuple[Term, ...]:
    return tuple(sorted(filter(None, terms), key=len))


class _Reader:
    def __init__(self, formula: str, schema: Schema) -> None:
        self._formula, self._schema = formula, schema
        self.computed: set[str] = set()
        self._columns: set[str] = set()
        self.n_dots = 0

    def tree(self, text: str) -> Any:
        formulaic = require("formulaic", "formulas")
        try:
            return formulaic.parser.DefaultFormulaParser(include_intercept=False).get_ast(
                text.replace("as.factor(", "factor(")
            )
        except (formulaic.errors.FormulaicError, SyntaxError) as error:
            cause = str(error).splitlines()[0]
            raise ValueError(f"cannot read the formula {self._formula!r}: {cause}") from None

    def variable(self, token: Any) -> str:
        text: str = token.token
        if token.kind.value == "name":
            self._columns.add(text := self._schema.resolve(text))
        elif token.kind.value == "python":
            parse(text).require_quotes(self._schema)
            for column in parse(text).columns:
                self._schema.resolve(column)
            self.computed.add(text)
        else:
            raise ValueError(f"the formula cannot use the bare value {text}: write arithmetic inside I()")
        if text in self.computed & self._columns:
            raise ValueError(f"{text!r} is both a column and an expression in the formula: rename the column")
        return text

    def listed(self, text: str) -> list[Term]:
        """The terms of a part after a |, where only absorbed factors can be absent, as a 0."""
        n_dots, terms = self.n_dots, self.terms(self.tree(f"1 + {text}"), []) if text else {}
        if self.n_dots > n_dots or (text and not any(terms)):
            raise ValueError(f"each part after a | must name its terms, which {text!r} does not")
        return [term for term in terms.values() if term]

    def absorbed(self, text: str) -> tuple[Term, ...]:
        """Numbers count as codes anyway, so C(year) is the factor year."""
        if re.search(r"[\^\[~]", re.sub(r"\w\(.*?\)", "", QUOTED.sub("", text))):
            raise ValueError(
                f"cannot absorb {text!r}: write a:b for a level for each pair, and instruments as '| x ~ z' "
                "without brackets; a slope for each level, x:C(a), goes before the |"
            )

        def plain(name: str) -> str:
            is_column = name in self.computed and parse(name).is_column
            return self._schema.resolve(parse(name).columns[0]) if is_column else name

        return tuple(
            _limited(tuple(map(plain, term)) for term in self.listed("" if text == "0" else text)).values()
        )

    def terms(self, node: Any, rest: Sequence[str]) -> Terms:
        steps = []
        while _symbol(node) in ("+", "-") and len(node.args) == 2:  # a long sum is too deep for recursion
            steps.append((_symbol(node), node.args[1]))
            node = node.args[0]
        n_dots, terms = self.n_dots, self._operand(node, rest)
        has_intercept = frozenset() in terms
        for symbol, operand in reversed(steps):
            more = self._operand(operand, rest) if _symbol(operand) != "+" else self.terms(operand, rest)
            if symbol == "+":
                terms |= {key: term for key, term in more.items() if key not in terms}
                continue
            for key, term in more.items():
                # The dot leaves some columns out already, and to say so again does no harm.
                is_harmless = (
                    (self.n_dots > n_dots and key <= self._columns and len(key) == 1)
                    if key
                    else has_intercept
                )
                if terms.pop(key, None) is None and not is_harmless:
                    raise ValueError(
                        f"the formula takes out {':'.join(term) or '1'!r}, which is no term of it: "
                        "write a difference as I(a - b)"
                    )
        return _limited(terms.values())

    def _operand(self, node: Any, rest: Sequence[str]) -> Terms:
        match symbol := _symbol(node), getattr(node, "args", ()):
            case None, _:
                return _limited([() if node.token == "1" else (self.variable(node),)])
            case ".", _:
                self.n_dots += 1
                self._columns.update(rest)
                return _limited((name,) for name in rest)
            case "+" | "-", [_, _]:
                return self.terms(node, rest)
            case "+", [only]:
                return self.terms(only, rest)
            case "**" | "^", [base, power]:
                return _power(self.terms(base, rest), getattr(power, "token", ""), str(symbol))
            case ":" | "*" | "/" | "in", [first, second]:
                n_dots, left, right = self.n_dots, self.terms(first, rest), self.terms(second, rest)
                if self.n_dots == n_dots and (both := set().union(*left) & set().union(*right)):
                    raise _no_power(str(symbol), min(both))
                left, right = (right, left) if symbol == "in" else (left, right)
                outer = left if symbol in (":", "*") else _limited([sum(left.values(), ())])
                alone = {":": [], "*": [*left.values(), *right.values()]}.get(
                    str(symbol), list(left.values())
                )
                return _limited([*alone, *_crossed(outer, right).values()])
        raise ValueError(
            f"the formula must have the form 'y ~ a + b', and cannot use {symbol} as in {self._formula!r}"
        )


def _symbol(node: Any) -> str | None:
    return node.operator.symbol if hasattr(node, "operator") else None


def _limited(products: Iterable[Term]) -> Terms:
    terms: Terms = {}
    for term in products:
        terms.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        if len(terms) > MAX_TERMS + 1:
            raise too_many_terms(f"the formula has over {MAX_TERMS:,} terms")
    return terms


def _crossed(left: Terms, right: Terms) -> Terms:
    if len(left) * len(right) > 30 * MAX_TERMS:
        raise too_many_terms(f"the formula crosses {len(left):,} terms with {len(right):,}")
    return _limited(a + b for a, b in product(left.values(), right.values()))


def _power(base: Terms, power: str, symbol: str) -> Terms:
    if len(named := [term for term in base.values() if term]) == 1:
        raise _no_power(symbol, ":".join(named[0]))
    if not power.isdecimal() or int(power) < 1:
        raise ValueError(f"in a formula, {symbol} takes a whole number from 1: write arithmetic inside I()")
    terms = base
    for _ in range(min(int(power), len(base)) - 1):
        terms = _crossed(terms, base)
    return terms


def _no_power(symbol: str, name: str) -> ValueError:
    return ValueError(
        f"in a formula, {symbol} crosses terms and does not raise {name} to a power: "
        f"write I({name} ** 2) for its square"
    )
