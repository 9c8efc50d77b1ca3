"""The methods of a `Result` that look at rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from streamols._inference.regression import Floats, Regression
from streamols._input.options import Options
from streamols._input.sources import Source
from streamols._passes import prediction
from streamols._passes.fitting import State


class SecondPass:
    _state: State
    _options: Options
    _coding: Mapping[str, tuple[int, ...]]
    _regression: Regression

    def predict(self, data: Any, *, read_options: Any = None) -> Floats:
        """The fitted value for each row of `data`, or NaN where a predictor is missing."""
        model = (self._state.design, self._regression.predictors, self._regression.fit, self._options)
        fitted = prediction.predict_array(data, *model)
        if fitted is None:
            fitted = prediction.predict(Source(data, read_options=read_options), *model)
        return fitted[:, 0]
