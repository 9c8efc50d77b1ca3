"""From the normal equations of bootstrap samples to errors and percentile intervals."""

from __future__ import annotations

from itertools import compress
from math import ceil, sqrt

import numpy as np

from streamols._core.residuals.resampling import count_entries
from streamols._data.errors import listing
from streamols._inference.aliasing import warn
from streamols._inference.arithmetic import Floats
from streamols._inference.robust_errors import RobustErrors
from streamols._inference.solution import Solution

_SINGULAR = 1e-10  # a sample that keeps less of the data's spread along some direction has lost it
_INVOLVED = 1e-8  # of a term's variance, along such a direction
_WARN_BELOW, _REFUSE_BELOW = 0.9, 0.1  # shares of the samples
_CELLS_AT_ONCE = 1 << 20
_ADVICE = "Merge or leave out rare levels, or use robust errors of the kind HC1."


def bootstrap_errors(solution: Solution, sums: Floats, seed: int) -> RobustErrors:
    """`sums` is samples × products. A sample that cannot estimate every term is left out."""
    basis, n_drawn = solution.basis, len(sums)
    step = max(_CELLS_AT_ONCE // count_entries(basis) ** 2, 1)
    solved, losses = zip(
        *(_solve(solution, sums[k : k + step]) for k in range(0, n_drawn, step)), strict=True
    )
    samples = np.concatenate(solved) * (0.0 if basis.is_perfect else sqrt(solution.nobs))
    n_used, note = len(samples), ""
    if n_used < n_drawn:
        lost = listing(compress(solution.terms, np.sum(losses, axis=0) > _INVOLVED))
        note = (
            f"{n_drawn - n_used:,} of the {n_drawn:,} bootstrap samples were left out, because they lack the "
            f"few rows that determine {lost}."
        )
        if n_used < max(_REFUSE_BELOW * n_drawn, 2):
            raise ValueError(f"too few samples remain: {note} {_ADVICE}")
        if n_used < _WARN_BELOW * n_drawn:
            warn(note := f"{note} The errors of those terms may be too small. {_ADVICE}")
    centred = samples - samples.mean(axis=0)
    return RobustErrors(
        centred.T @ centred / (n_used - 1),
        0.0 if basis.is_perfect else basis.spread**2,
        basis.unit / sqrt(basis.weight_scale),
        solution.df_resid,
        f"bootstrapped ({n_used:,} samples, seed {seed})",
        note,
        samples=samples,
    )


def _solve(solution: Solution, sums: Floats) -> tuple[Floats, Floats]:
    """How far each regular sample moves the whitened terms, and how much of each term the others lose."""
    kept, size = solution.kept, count_entries(solution.basis)
    terms = solution.basis.whitened_terms[kept, : size - 1]
    i, j = np.indices((size, size))
    products = sums[:, np.maximum(i, j) * (np.maximum(i, j) + 1) // 2 + np.minimum(i, j)] / solution.nobs
    grams, scores = terms @ products[:, :-1, :-1] @ terms.T, terms @ products[:, :-1, -1:]
    is_regular = (np.linalg.eigvalsh(grams) > _SINGULAR).all(axis=1)
    moves = np.zeros((np.count_nonzero(is_regular), len(kept)))
    moves[:, kept] = np.linalg.solve(grams[is_regular], scores[is_regular])[:, :, 0]
    spreads, directions = np.linalg.eigh(grams[~is_regular])
    lost = directions.transpose(0, 2, 1)[spreads <= _SINGULAR]
    return moves, np.square(lost @ solution.loadings[:, kept].T).sum(axis=0)


def percentile_limits(solution: Solution, alpha: float) -> Floats:
    """Of B samples in order, the (B + 1)·p-th stands for the quantile p."""
    errors = solution.robust
    assert errors is not None
    assert errors.samples is not None
    if len(errors.samples) < (needed := ceil(2 / alpha - 1)):
        warn(
            f"a {100 * (1 - alpha):.10g}% interval needs at least {needed:,} bootstrap samples; "
            f"these limits are only the extremes of {len(errors.samples):,}"
        )
    moves = np.quantile(errors.samples @ solution.loadings.T, [alpha / 2, 1 - alpha / 2], 0, method="weibull")
    return np.transpose(solution.params + moves * errors.scale * solution.fit.error_factors())
