"""Register tiles, the factorization that is built on them, and the rank rule."""

from streamols._core.variant import with_variant

__path__ = with_variant(__path__)
