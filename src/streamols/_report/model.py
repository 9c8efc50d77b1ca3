"""A regression with its names."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from streamols._data.design import Design
from streamols._data.options import Options
from streamols._inference.regression import Regression

Coding = Mapping[str, tuple[int, ...]]
"""The columns of each term, a factor's levels together."""


class Model(NamedTuple):
    regression: Regression
    design: Design
    options: Options
    coding: Coding

    @property
    def response(self) -> str:
        return self.design.names[self.regression.response]

    @property
    def predictors(self) -> list[str]:
        names = self.design.names
        return [names[j] for j in self.regression.predictors]

    @property
    def terms(self) -> list[str]:
        return ["Intercept"] * self.regression.intercept + self.predictors

    @property
    def aliased(self) -> list[str]:
        return [self.design.names[self.regression.predictors[j]] for j in self.regression.fit.aliased]

    def variables(self, columns: Collection[int]) -> frozenset[str]:
        """Those that some columns are made of."""
        return frozenset(name for column in columns for name, _ in self.design.keys[column])

    def containing(self, terms: Sequence[Collection[int]]) -> list[list[int]]:
        """For each term, given by its columns, the positions of the interactions that contain it."""
        variables = [self.variables(columns) for columns in terms]
        products = [(j, names) for j, names in enumerate(variables) if len(names) > 1]
        larger = [(j, names) for j, names in products if len(names) > 2]  # only these can contain a product
        return [
            [j for j, outer in (products if len(names) == 1 else larger) if names and names < outer]
            for names in variables
        ]
