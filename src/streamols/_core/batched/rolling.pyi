from streamols._core.batched.estimates import Estimates, Problem
from streamols._core.batched.series import Series
from streamols._core.batched.windows import Windows

def fit_windows(rows: Series, windows: Windows, problem: Problem, n_threads: int | None = None) -> Estimates:
    """A fit for the window that ends at each row."""
