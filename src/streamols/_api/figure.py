"""A public figure, declared in one line."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np

from streamols._inference.solution import Solution

Value = TypeVar("Value")


class Figure(Generic[Value]):
    """A read-only attribute, taken from the object that its class names in `_FIGURES_OF`.

    That object has it under the same name, unless it is computed. With `keep`, that is done only once.
    """

    def __init__(
        self, doc: str, compute: Callable[[Solution], Value] | None = None, keep: bool = False
    ) -> None:
        self.__doc__, self._compute, self._keep = doc, compute, keep

    def __set_name__(self, owner: Any, name: str) -> None:
        self._name, self._origin = name, attrgetter(owner._FIGURES_OF)

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        value: Any = self if instance is None else vars(instance).get(self._name)
        if value is None:
            origin = self._origin(instance)
            value = self._compute(origin) if self._compute else getattr(origin, self._name)
            if self._keep:
                vars(instance)[self._name] = value
        return value.copy() if isinstance(value, np.ndarray | dict) else value  # type: ignore[return-value]

    def __set__(self, instance: object, value: NoReturn) -> None:
        raise AttributeError(f"{self._name} is read-only")
