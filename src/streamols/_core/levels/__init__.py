"""Factors of any number of levels: numbering them, summing by them, and absorbing them."""

from streamols._core.variant import with_variant

__path__ = with_variant(__path__)
