"""What scikit-learn expects of an estimator, without importing it. Its checks look for these phrases."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, Self


class NotFittedError(ValueError, AttributeError):
    """The model has seen no usable row."""


def not_fitted(model: object) -> Exception:
    error: type[Exception] = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
    return error(
        f"this {type(model).__name__} is not fitted yet: give fit or partial_fit at least one usable row"
    )


def check_width(model: object, width: int, expected: int) -> None:
    if width != expected:
        raise ValueError(
            f"X has {width} features, but {type(model).__name__} is expecting {expected} features as input"
        )


def check_names(names: Sequence[str], expected: Sequence[str]) -> None:
    if names == expected:
        return
    message = "The feature names should match those that were passed during fit.\n"
    for heading, odd in [
        ("Feature names unseen at fit time:\n", sorted(set(names).difference(expected))),
        ("Feature names seen at fit time, yet now missing:\n", sorted(set(expected).difference(names))),
    ]:
        shown = [*odd[:5], "..."] if len(odd) > 5 else odd
        message += heading + "".join(f"- {name}\n" for name in shown) if odd else ""
    if set(names) == set(expected):
        message += "Feature names must be in the same order as they were in fit.\n"
    raise ValueError(message)


class Regressor:
    """Parameters are the keywords of `__init__`, kept unchanged as attributes."""

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        from inspect import signature

        return {name: parameter.default for name, parameter in signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments."""
        for name in params.keys() - self._defaults().keys():
            raise ValueError(f"Invalid parameter {name!r} for {self!r}: choose from {list(self._defaults())}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (f"{k}={v!r}" for k, v in self.get_params().items() if repr(v) != repr(defaults[k]))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=True, multi_output=True),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(allow_nan=getattr(self, "missing", None) == "drop"),
        )
