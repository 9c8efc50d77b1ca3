"""What the user asked for, as plain data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from streamols._cached import cached
from streamols._data.errors import MAX_TERMS, listing, too_many_terms
from streamols._model.expressions import Expression, parse
from streamols._model.options import GAP_RULES, Options

Term = tuple[str, ...]
"""A product of variables. A variable is a column, or an expression in columns."""


@dataclass(frozen=True)
class Spec:
    """Names are those of the data."""

    options: Options
    responses: tuple[str, ...]
    terms: tuple[Term, ...]
    """The exogenous ones, then any endogenous ones and their instruments."""
    computed: frozenset[str] = frozenset()
    """The variables that are expressions. Each is named by its text."""
    categorical: frozenset[str] = frozenset()
    """The variables that are factors, whatever they hold."""
    numeric: frozenset[str] = frozenset()
    """The columns whose labels stand for numbers."""
    constant: bool = True
    """False if the formula takes the intercept out."""
    weights: str | None = None
    """The name under which a later pass looks for the weights."""
    counts_cases: bool = False
    """Whether the weights are a file's own, and so frequencies."""
    declines_weights: bool = False
    """Whether a file's own weights were switched off."""
    beside: frozenset[str] = frozenset()
    """Which of "y" and "weight" were values that are not known to be a column of the data."""
    excluded_rows: tuple[int, ...] = ()
    positions: tuple[str, ...] = ()
    """The names given to the columns of an array, if the data was one."""
    flat_y: bool = True
    implied: bool = False
    """Whether the predictors are simply the remaining columns."""
    absorbed: tuple[Term, ...] = ()
    endogenous: tuple[Term, ...] = ()
    instruments: tuple[Term, ...] = ()

    @property
    def intercept(self) -> bool:
        """Whether the model spans a constant, as absorbed factors do."""
        return (self.constant and self.options.fit_intercept) or bool(self.absorbed)

    @property
    def regressors(self) -> tuple[Term, ...]:
        return self.terms[: len(self.terms) - len(self.instruments)]

    @property
    def absorbed_names(self) -> list[str]:
        return [":".join(term) for term in self.absorbed]

    @cached
    def absorbed_variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for term in self.absorbed for name in term))

    @property
    def frequency(self) -> bool:
        return self.counts_cases or self.options.weight_kind == "frequency"

    @property
    def allow_missing(self) -> bool:
        return self.options.missing != "raise"

    @cached
    def gap_rule(self) -> str | None:
        """What is made of a row with a missing cell, if it is kept."""
        return self.options.missing if self.options.missing in GAP_RULES else None

    @property
    def condition(self) -> Expression | None:
        return None if self.options.where is None else parse(self.options.where, "where")

    @property
    def filter_columns(self) -> tuple[str, ...]:
        return self.condition.columns if self.condition else ()

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None or "weight" in self.beside

    @cached
    def predictors(self) -> tuple[str, ...]:
        """The variables in the terms."""
        return tuple(dict.fromkeys(name for term in self.terms for name in term))

    @cached
    def predictor_columns(self) -> tuple[str, ...]:
        return self.columns(self.predictors + self.absorbed_variables)

    @cached
    def zoneless_columns(self) -> frozenset[str]:
        """Those that are compared with a date that has no offset."""
        expressions = filter(None, [*map(parse, self.computed), self.condition])
        return frozenset(name for expression in expressions for name in expression.zoneless_columns)

    def columns(self, variables: Iterable[str]) -> tuple[str, ...]:
        """Those of the data that some variables are made from."""
        made_from = (parse(name).columns if name in self.computed else (name,) for name in variables)
        return tuple(dict.fromkeys(column for columns in made_from for column in columns))

    def label_columns(self, factors: Iterable[str]) -> frozenset[str]:
        """The columns that serve only as the labels of these factors, or to be compared with words."""
        factors = {*factors, *(name for name in self.absorbed_variables if name not in self.predictors)}
        plain = {name for name in factors if name not in self.computed or parse(name).is_column}
        others = [n for n in (*self.predictors, *self.responses, *self.absorbed_variables) if n not in plain]
        expressions = [parse(name) for name in others if name in self.computed]
        numbers = {*others, *(c for e in (*expressions, self.condition) if e for c in e.valued_columns)}
        return frozenset(self.columns(plain)).difference(numbers)

    def check(self) -> None:
        for names, what in ((self.terms, "predictors"), (self.responses, "responses")):
            if len(names) > MAX_TERMS:
                raise too_many_terms(f"there are {len(names):,} {what}")
        for term in {*self.endogenous, *self.instruments}:
            if sum({*term} == {*other} for other in self.terms) > 1:
                raise ValueError(
                    f"{':'.join(term)!r} has two parts in the formula: in 'y ~ a | b ~ c', the exogenous a "
                    "is its own instrument, the endogenous b stands only there, and c holds the other "
                    "instruments"
                )
        if both := frozenset(self.responses).intersection(self.absorbed_variables):
            raise ValueError(f"{min(both)!r} is both the response and an absorbed factor")
        if self.gap_rule:
            for found, what in [
                (self.absorbed, "absorbed factors"),
                (self.instruments, "instruments"),
                (self.categorical.intersection(self.predictors), "categorical predictors"),
                (self.options.durbin_watson, "durbin_watson=True"),
            ]:
                if found:
                    raise ValueError(f"missing={self.gap_rule!r} does not go with {what}: use missing='drop'")
        if self.options.half_life:
            for found, what in [
                (self.absorbed, "absorbed factors, whose sums by level do not fade: list a factor as a term"),
                (self.gap_rule, f"missing={self.gap_rule!r}, whose sums do not fade: use missing='drop'"),
                (self.options.durbin_watson, "durbin_watson=True, which is undefined for discounted rows"),
            ]:
                if found:
                    raise ValueError(f"half_life does not go with {what}")
        if self.absorbed and self.options.durbin_watson:
            raise ValueError("with absorbed factors, Durbin-Watson takes a second pass: diagnose() gives it")
        for term, count in Counter([*self.terms, *((name,) for name in self.responses)]).items():
            if count > 1:
                role = "both the response and a predictor" if term[0] in self.responses else "named twice"
                raise ValueError(f"{':'.join(term)!r} is {role}")
        require_distinct(map(":".join, self.terms))
        if both := self.categorical.intersection(self.responses):
            raise ValueError(f"the response {min(both)!r} cannot be categorical")
        if both := self.numeric.intersection(self.columns(self.categorical)):
            raise ValueError(f"{min(both)!r} cannot be both categorical and numeric")

    def renamed(self, other: Spec) -> Spec:
        """With the other's names for its columns, in the same order."""
        new = renaming(self, other)
        categorical, numeric = (
            frozenset(new.get(n, n) for n in names) for names in (self.categorical, self.numeric)
        )
        names = {"responses": other.responses, "terms": other.terms, "positions": other.positions}
        names["absorbed"] = other.absorbed
        return replace(self, categorical=categorical, numeric=numeric, **names)  # type: ignore[arg-type]

    def followed_by(self, later: Spec, n_rows: int) -> Spec:
        """Of a fit to this one's `n_rows` rows and then to the other's, if the two are the same model."""
        if later == self and not later.excluded_rows:
            return self
        for what, ours, theirs in [
            ("their responses", self.responses, later.responses),
            ("their formula or terms", *(sorted(map(":".join, spec.terms)) for spec in (self, later))),
            ("their absorbed factors", self.absorbed_names, later.absorbed_names),
            ("their instruments", *(sorted(map(":".join, spec.instruments)) for spec in (self, later))),
            ("their endogenous terms", *(sorted(map(":".join, spec.endogenous)) for spec in (self, later))),
            ("where", *([spec.condition and spec.condition.normal_form] for spec in (self, later))),
            ("missing", *([spec.gap_rule or "drop"] for spec in (self, later))),
            ("fit_intercept", [self.intercept], [later.intercept]),
            ("weight_kind", *(["frequency" if spec.frequency else "precision"] for spec in (self, later))),
            ("durbin_watson", [self.options.durbin_watson], [later.options.durbin_watson]),
            ("half_life", [self.options.half_life], [later.options.half_life]),
        ]:
            if ours != theirs:
                raise ValueError(
                    f"models that differ in {what} cannot merge: {listing(ours)} against {listing(theirs)}"
                )
        return replace(
            self,
            categorical=self.categorical | later.categorical,
            numeric=self.numeric | later.numeric,
            excluded_rows=self.excluded_rows + tuple(n_rows + row for row in later.excluded_rows),
        )


def renaming(old: Spec, new: Spec) -> dict[str, str]:
    names = (spec.predictors + spec.responses + spec.absorbed_variables for spec in (old, new))
    return dict(zip(*names, strict=True))


def require_distinct(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"two terms of the model would be called {name!r}: rename that column")
