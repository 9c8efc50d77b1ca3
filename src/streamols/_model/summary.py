"""All that is kept of the rows: what is merged, sent and saved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any, cast

from streamols import _core
from streamols._core import Moments, Rows
from streamols._core.moments.discounting import effective, summarise_discounted
from streamols._data.errors import listing
from streamols._data.reading import Reading
from streamols._data.synonyms import code_for_label
from streamols._model.design import Design
from streamols._model.factor import Factor
from streamols._model.spec import Spec, renaming

if TYPE_CHECKING:
    from streamols._core.levels.absorbing import Absorption
    from streamols._model.by_level import ByLevel
    from streamols._model.pairs import Pairs
    from streamols._model.tallies import Tallied, Tallies

    State = Moments | ByLevel | Pairs

WEIGHTS = ""
"""Stands for the weights among the names of variables."""


class Summary:
    """A design with its moments. Adding rows makes a new one.

    Args:
        parts: The moments of consecutive rows, each laid out by a design of its own. They stay apart while
            that takes less room, so that a column of ids meets the limit on levels before it fills memory.
        missing: The number of missing values of each variable that has any.
        reading: How the files were read, if there were any.
        tallies: The sums by the levels of absorbed factors, if there are any, and rows.
    """

    __slots__ = ("_effective", "design", "missing", "parts", "reading", "tallies")

    _effective: tuple[Moments, float]

    def __init__(
        self,
        design: Design,
        parts: tuple[tuple[Design, State], ...],
        missing: Mapping[str, int] = {},
        reading: Reading | None = None,
        tallies: Tallies | None = None,
    ) -> None:
        self.tallies = tallies
        self.design, self.parts, self.missing, self.reading = design, parts, missing, reading

    def __reduce__(self) -> tuple[Any, ...]:
        return Summary, (self.design, self.parts, self.missing, self.reading, self.tallies)

    @property
    def state(self) -> State:
        """The parts as one."""
        design, parts = self.design, self.parts
        if len(parts) > 1 or parts[0][0] is not design:
            merge: Any = (lambda a, b: a.merge(b)) if design.spec.gap_rule else _core.merge
            whole = self.by_level or reduce(merge, (_moved(*part, design) for part in parts))
            parts = self.parts = ((design, whole),)
        return parts[0][1]

    @property
    def moments(self) -> Moments:
        own, state = (parts := self.parts)[0]
        if len(parts) > 1 or own is not self.design:
            state = self.state
        if type(state) is Moments:
            return state
        return pairs.completed(self.design) if (pairs := self.pairs) else cast("ByLevel", state).expanded

    @property
    def effective(self) -> tuple[Moments, float]:
        """For inference on discounted rows: the moments with the discounts scaled to count as frequencies,
        and the number of observations."""
        if not hasattr(self, "_effective"):
            self._effective = effective(self.moments, self.design.spec.frequency)
        return self._effective

    @property
    def counted(self) -> Moments:
        """The moments as inference counts them. A penalty is weighed against `moments`."""
        return self.effective[0] if self.design.spec.options.half_life else self.moments

    @property
    def pairs(self) -> Pairs | None:
        """For a design that keeps its incomplete rows."""
        return cast("Pairs", self.state) if self.design.spec.gap_rule else None

    @property
    def by_level(self) -> ByLevel | None:
        """For a design that has a wide factor."""
        if not (design := self.design).wide:
            return None
        from streamols._model.by_level import ByLevel, joined

        own, first = (parts := self.parts)[0]
        if (
            len(parts) == 1
            and own is design
            and isinstance(first, ByLevel)
            and first.levels == design.wide_columns
        ):
            return first
        return joined(parts, design)  # type: ignore[arg-type]  # pairs have no factors

    @property
    def tallied(self) -> Tallied:
        assert self.tallies is not None
        return self.tallies.whole(self.design)

    @property
    def absorption(self) -> Absorption | None:
        return self.tallies.absorption(self.design, self.moments) if self.tallies else None

    @property
    def n_rows(self) -> int:
        """Those in the fit."""
        parts = self.parts
        return parts[0][1].n_rows if len(parts) == 1 else sum([moments.n_rows for _, moments in parts])

    @property
    def n_read(self) -> int:
        return sum([moments.n_read for _, moments in self.parts])

    def merge(self, later: Summary) -> Summary:
        """With more rows of the same pass, whose levels may differ."""
        design = self.design
        if later.design is not design and later.n_rows:  # a column without values has no type
            design = design.union(later.design) if self.n_rows else replace(later.design, spec=design.spec)
        missing = Counter(self.missing) + Counter(later.missing) if later.missing else self.missing
        readings = self.reading and later.reading and self.reading.union(later.reading)
        parts = self.parts + later.parts
        widths, width = [moments.width for _, moments in parts], len(design.keys)
        if sum(widths) >= 2 * width if design.wide else sum([w * w for w in widths]) >= width * width:
            parts = ((design, Summary(design, parts).state),)
        tallies = self.tallies and later.tallies and self.tallies.then(later.tallies, design)
        return Summary(
            design,
            parts,
            missing,
            readings or self.reading or later.reading,
            tallies or self.tallies or later.tallies,
        )

    def with_rows(self, rows: Rows) -> Summary:
        """For a design without factors. It spares a few rows the cost of a summary of their own."""
        design, earlier, missing = self.design, self.moments, self.missing
        options = design.spec.options
        drops = options.missing == "drop"
        if options.half_life:
            moments = summarise_discounted(rows, options.half_life, drops, options.n_threads, earlier)
        else:
            moments = _core.summarise(rows, drops, options.durbin_watson, options.n_threads, earlier)
        if moments.n_dropped != earlier.n_dropped:
            before, after = (Counter(missing_by_name(design, part)) for part in (earlier, moments))
            missing = Counter(missing) + (after - before)
        return Summary(design, ((design, moments),), missing, self.reading)

    def followed_by(self, later: Summary) -> Summary:
        """With the rows of another fit, which must be of the same model."""
        spec = self.design.spec.followed_by(later.design.spec, self.n_read)
        both = self.respecified(spec).merge(later)
        if both.reading and both.reading.codes:
            both._require_labels(both.reading)
        return both.without_faded_levels()

    def _require_labels(self, reading: Reading) -> None:
        """A code would be a second level beside its label."""
        spec, factors = self.design.spec, self.design.factors
        labels = spec.label_columns(factors)
        for name in [*factors, *spec.absorbed_variables]:
            if not (codes := reading.codes_of(labels.intersection(spec.columns([name])))):
                continue
            if name in factors:
                bare = set(codes).intersection(factors[name].levels)
            else:
                variable = spec.absorbed_variables.index(name)
                bare = self.tallied.levels.among(variable, codes) if self.tallies else set()
            if bare:
                raise code_for_label(repr(name), min(bare))

    def without_faded_levels(self) -> Summary:
        """A level whose rows have all been discounted to nothing is no level, unless it is a named
        baseline."""
        design, options = self.design, self.design.spec.options
        if not (options.half_life and design.factors and self.n_rows):
            return self
        shares: Counter[tuple[str, str | None]] = Counter()
        for key, mean in zip(design.keys, self.moments.means().tolist(), strict=True):
            if all(level is not None for _, level in key):
                shares.update(dict.fromkeys(key, mean))
        named = {level for _, level in options.baseline}
        if not (faded := {pair for pair, share in shares.items() if not share and pair[1] not in named}):
            return self
        factors = {
            name: Factor.of((level for level in factor.levels if (name, level) not in faded), factor.declared)
            for name, factor in design.factors.items()
        }
        return Summary(replace(design, factors=factors), self.parts, self.missing, self.reading)

    def respecified(self, spec: Spec) -> Summary:
        """With other options, or other names in the same order."""
        if spec is self.design.spec or spec == self.design.spec:
            return self
        design, new = self.design.respecified(spec), renaming(self.design.spec, spec)
        missing = {new.get(name, name): count for name, count in self.missing.items()}
        tallies = self.tallies and self.tallies.renamed(self.design, design)
        return Summary(design, ((design, self.state),), missing, self.reading, tallies)

    @property
    def other_columns(self) -> set[str | None]:
        """Those that the fitted data had beside the predictors."""
        return {*self.design.spec.responses, self.design.spec.weights}

    def with_reading(self, reading: Reading) -> Summary:
        return Summary(self.design, self.parts, self.missing, reading, self.tallies)

    def extras(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """What a subclass adds to the saved header, and to the arrays."""
        return {}, {}

    def missing_counts(self) -> dict[str, int]:
        """For every variable, the responses first."""
        spec = self.design.spec
        counts = {
            name: self.missing.get(name, 0)
            for name in spec.responses + spec.predictors + spec.absorbed_variables
        }
        if spec.is_weighted or WEIGHTS in self.missing:
            counts[spec.weights or "(weights)"] = self.missing.get(WEIGHTS, 0)
        return counts

    def costliest(self) -> str:
        """The variables that have the most missing values, in words."""
        counts = (+Counter(self.missing_counts())).most_common(3)
        return ", ".join(f"{name!r} ({count:,})" for name, count in counts)

    def require_meant(self) -> None:
        if self.design.factors:
            moments = self.state
            nobs = (
                moments.weight
                if self.design.spec.frequency and not self.design.spec.options.half_life
                else moments.n_rows
            )
            require_meant(self.design, nobs, self.missing, moments.n_dropped)
        elif pairs := self.pairs:
            pairs.completed(self.design)

    def require_rows(self) -> None:
        if self.n_rows:
            return
        moments, causes = self.moments, []
        n_selected = moments.n_read - moments.n_excluded  # each fold may have read the others' rows too
        if n_excluded := self.n_read - n_selected:
            where = self.design.spec.options.where
            causes.append(
                f"{n_excluded:,} are left out by " + (f"where={where!r}" if where else "exclude_rows")
            )
        if moments.n_dropped:
            causes.append(f"{moments.n_dropped:,} have a missing value, most often in {self.costliest()}")
        if n_weightless := n_selected - moments.n_dropped:
            causes.append(f"{n_weightless:,} have a weight of zero")
        raise ValueError(f"no row can be used: {'; '.join(causes) or 'the data has 0 samples'}")


def missing_by_name(design: Design, moments: Moments) -> dict[str, int]:
    """As the core counts them: for the weights, and the variables that have a column of their own."""
    *counts, in_weights = moments.missing_counts().tolist()
    own = {term[0]: count for term, count in zip(design.dense, counts, strict=False) if len(term) == 1}
    return own | {WEIGHTS: in_weights}


def require_meant(
    design: Design, nobs: float, missing: Mapping[str, int], n_dropped: int, idle: Set[str] = frozenset()
) -> None:
    """Refuse a model that is hardly the one meant. `idle` variables are known to have no coefficient."""
    spec = design.spec
    for name, factor in design.factors.items():
        if len(factor.levels) >= max(nobs, 3) and name not in spec.categorical:
            raise ValueError(
                f"column {name!r} holds other text in every row, such as {listing(factor.levels[:2])}: leave "
                "it out, name it in numeric if it spells numbers or dates, or name it in categorical"
            )
    idle = {
        *idle,
        *(name for name, factor in design.factors.items() if len(factor.levels) == 1 and spec.intercept),
    }
    inevitable = max((count for name, count in missing.items() if name not in idle), default=0)
    if spec.implied and n_dropped > inevitable and (costly := sorted(filter(missing.get, idle))):
        raise ValueError(
            f"column {costly[0]!r} costs {missing[costly[0]]:,} rows that lack it, and then adds nothing: "
            "name the predictors in x, or fill its gaps"
        )


def _moved(own: Design, moments: State, design: Design) -> Moments | Pairs:
    """In the layout of a design with other levels. Those that it has not seen get zeros."""
    if (isinstance(moments, Moments) or design.spec.gap_rule) and (own is design or own.keys == design.keys):
        return cast("Moments | Pairs", moments)
    return moments.take(design.places_among(own.places))
