"""Many small fits at once: groups and windows."""

from streamols._core.variant import with_variant

__path__ = with_variant(__path__)
