"""R² of a fit on other rows."""

from collections.abc import Sequence
from functools import reduce
from math import nan

import numpy as np

from streamols import _core
from streamols._core import Fit, Moments
from streamols._data.chunks import WEIGHTS, Chunk
from streamols._data.design import Design
from streamols._data.encoding import Encoded
from streamols._data.expressions import as_floats
from streamols._data.options import Options
from streamols._data.sources import Source
from streamols._passes.driver import each_chunk
from streamols._passes.fitting import require_rows


def score(source: Source, design: Design, columns: Sequence[int], fit: Fit, options: Options) -> float:
    """As scikit-learn defines it: centred, 1 or 0 for a constant response, and NaN for a single row."""
    responses = design.recipe.responses

    def sum_errors(chunk: Chunk) -> Moments:
        encoded = Encoded(chunk, design, fixed=True)
        with encoded as rows:
            fitted = _core.predict(fit, rows, columns, options.allow_missing, options.n_threads)
        observed = [encoded.numbers[name] for name in responses]
        for column, values in zip(fitted.T, observed, strict=True):
            np.subtract(as_floats(values), column, out=column, casting="same_kind")
        rows = _core.Rows([*observed, fitted], encoded.numbers.get(WEIGHTS))
        return _core.summarise(rows, True, False, options.n_threads)

    moments = reduce(_core.merge, map(sum_errors, each_chunk(source, source.select(design))))
    require_rows(moments)
    totals, spreads = moments.norms().reshape(2, -1)
    errors = np.hypot(spreads, moments.means()[len(responses) :] * np.sqrt(moments.weight))
    scores = [
        1 - (e / total) ** 2 if total else float(e == 0) for e, total in zip(errors, totals, strict=True)
    ]
    return float(np.mean(scores)) if moments.n_rows > 1 else nan
