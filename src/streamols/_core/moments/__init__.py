"""From blocks to the one state, and merging states."""

from streamols._core.variant import with_variant

__path__ = with_variant(__path__)
