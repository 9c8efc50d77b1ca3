"""From the caller's columns, read in place, to blocks that stay in cache."""

from streamols._core.variant import with_variant

__path__ = with_variant(__path__)
