"""K-fold cross-validation from a state for each fold. No row is read again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from streamols import _core
from streamols._core import Moments
from streamols._core.solve.penalized import held_out_errors
from streamols._core.threads import default_threads, run_all
from streamols._inference.arithmetic import Floats
from streamols._inference.penalty import Penalty, Problem, underflows
from streamols._model.folds import Folded

_CYCLES_PER_ALPHA = 4  # for each pair of predictors


class Validation(NamedTuple):
    penalties: Sequence[Penalty]
    """One for each l1_ratio."""
    alphas: Floats
    """Penalty × alpha."""
    errors: Floats
    """Penalty × alpha × fold: mean squared errors, averaged over the responses."""

    @property
    def best(self) -> Penalty:
        """Of those that differ only by rounding, the first, which is the heaviest."""
        means = self.errors.mean(axis=2)
        if not np.isfinite(means).all():
            raise ValueError("the squared errors exceed float64: give the response another unit")
        ratio, place = divmod(int(np.argmax(means <= means.min() * (1 + 1e-12))), means.shape[1])
        penalty: Penalty = self.penalties[ratio]
        return penalty._replace(alpha=float(self.alphas[ratio, place]))


def validate(folded: Folded, penalties: Sequence[Penalty], alphas: Floats) -> Validation:
    design, n_threads = folded.design, folded.design.spec.options.n_threads
    model = design.predictors, design.responses, design.spec.intercept
    whole = folded.moments
    lengths = Problem(whole, *model, whole).lengths(design.responses)
    if underflows(lengths, lengths, whole.weight):  # every alpha would tie
        raise ValueError("the squared errors are below float64: give the response another unit")

    def errors_of(training: Moments, held_out: Moments) -> Floats:
        problem = Problem(training, *model, training)
        return np.array(
            [
                np.mean(
                    [
                        held_out_errors(training, held_out, design.predictors, y, problem.intercept, slopes)
                        for y, slopes in zip(design.responses, penalty.path(problem, own), strict=True)
                    ],
                    axis=0,
                )
                for penalty, own in zip(penalties, alphas, strict=True)
            ]
        )

    tasks = (partial(errors_of, *pair) for pair in _splits(folded, range(len(folded.folds)), None))
    cycles, errors = _CYCLES_PER_ALPHA * alphas.size * len(design.predictors) ** 2, []
    while some := list(islice(tasks, n_threads or default_threads())):  # each holds a state or two
        errors += run_all(some, cycles, n_threads)
    return Validation(penalties, alphas, np.stack(errors, axis=2))


def _splits(folded: Folded, folds: range, others: Moments | None) -> Iterator[tuple[Moments, Moments]]:
    """Each fold, after the merge of all the rest. By halving, that takes K·log K merges and no
    subtraction."""
    if len(folds) == 1:
        assert others is not None
        yield others, folded.moments_of(folds[:1])
        return
    halves = folds[: len(folds) // 2], folds[len(folds) // 2 :]
    for half, rest in (halves, halves[::-1]):
        yield from _splits(folded, half, reduce(_core.merge, filter(None, [others, folded.moments_of(rest)])))
