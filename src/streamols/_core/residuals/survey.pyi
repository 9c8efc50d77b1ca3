from streamols._core.residuals.basis import Basis
from streamols._core.residuals.findings import Findings
from streamols._core.rows.rows import Rows

def survey(
    data: Rows, basis: Basis, weighs_levels: bool, n_worst: int, n_points: int, start: int, stop: int
) -> Findings:
    """It keeps up to `n_points` rows, or with 0 counts them in grids.

    With `weighs_levels`, a row's pull at the effects of an absorbed factor makes it a suspect too.
    """
