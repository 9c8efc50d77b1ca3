"""What scikit-learn expects of an estimator, without importing it. Its checks look for these phrases."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, Self


class NotFittedError(ValueError, AttributeError):
    """The model has seen no usable row. Where scikit-learn is loaded, the error is also of its class.

    >>> import streamols as so
    >>> try:
    ...     so.LinearRegression().predict([[1]])
    ... except so.NotFittedError:
    ...     print("fit it first")
    fit it first
    """


def not_fitted(model: object) -> Exception:
    return _not_fitted(
        f"this {type(model).__name__} is not fitted yet: give fit or partial_fit at least one usable row"
    )


def _not_fitted(message: str) -> Exception:
    theirs = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", None)
    return NotFittedError(message) if theirs is None else _joined_with(theirs)(message)


@cache
def _joined_with(theirs: type[Exception]) -> type[Exception]:
    """An error that a handler for either library's class catches."""
    members = {"__module__": __name__, "__reduce__": lambda error: (_not_fitted, error.args)}
    return type("NotFittedError", (NotFittedError, theirs), members)


def check_width(model: object, width: int, expected: int) -> None:
    if width != expected:
        raise ValueError(
            f"X has {width} features, but {type(model).__name__} is expecting {expected} features as input"
        )


def check_names(names: Sequence[str], expected: Sequence[str]) -> None:
    if tuple(names) == tuple(expected):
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

    _estimator_type = "regressor"  # the tag of scikit-learn before 1.6

    @classmethod
    @lru_cache(maxsize=16)
    def _defaults(cls) -> dict[str, Any]:
        from inspect import signature

        named = (
            p for p in signature(cls).parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        )
        return {parameter.name: parameter.default for parameter in named}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments."""
        for name in params.keys() - self._defaults().keys():
            raise ValueError(f"Invalid parameter {name!r} for {self!r}: choose from {list(self._defaults())}")
        vars(self).update(params)
        return self

    def get_metadata_routing(self) -> Any:
        """Which methods ask for weights, under scikit-learn's metadata routing."""
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        if hasattr(self, "_metadata_request"):  # the attribute that `clone` carries over
            return get_routing_for_object(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in (request.fit, request.partial_fit, request.score):
            method.add_request(param="sample_weight", alias=None)
        return request

    def set_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        """Whether metadata routing passes weights to `fit`, or the name under which it finds them."""
        return self._request("fit", sample_weight)

    def set_partial_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        """As `set_fit_request`, for `partial_fit`."""
        return self._request("partial_fit", sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """As `set_fit_request`, for `score`."""
        return self._request("score", sample_weight)

    def _request(self, method: str, alias: bool | str | None) -> Self:
        request = self.get_metadata_routing()
        getattr(request, method).add_request(param="sample_weight", alias=alias)
        self._metadata_request: Any = request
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
            input_tags=InputTags(sparse=True, allow_nan=getattr(self, "missing", "raise") != "raise"),
        )
