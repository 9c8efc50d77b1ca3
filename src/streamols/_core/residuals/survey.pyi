from streamols._core.residuals.basis import Basis
from streamols._core.residuals.findings import Findings as Findings
from streamols._core.rows.rows import Rows

def survey(data: Rows, basis: Basis, n_worst: int, n_points: int, start: int, stop: int) -> Findings:
    """It keeps up to `n_points` rows, or with 0 counts them in grids."""

def scatter(
    data: Rows, basis: Basis, by_predictor: bool, n_worst: int, n_points: int, start: int, stop: int
) -> Findings:
    """Of the response against the first predictor, or against the fitted value."""
