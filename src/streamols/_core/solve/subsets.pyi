from collections.abc import Callable, Sequence

from streamols._core.solve.fit import Fit
from streamols._core.solve.tableau import Candidates

def best_subsets(
    candidates: Candidates,
    parts: Sequence[Sequence[int]],
    max_terms: int,
    solve: Callable[[list[int]], Fit],
) -> list[list[int]]:
    """For each size from 1, the positions of the terms that leave the least. The earliest win a tie.

    Args:
        parts: For each term, the earlier ones that a model must have in order to have it.
        solve: The fit of some terms. It has the last word on what they leave.
    """
