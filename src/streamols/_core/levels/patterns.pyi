import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.cells import Cells

def patterns_of(cells: Cells, firsts: NDArray[np.intp], n_threads: int | None) -> Cells: ...
