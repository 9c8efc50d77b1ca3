"""From a state to a fit, and the statistics that need its factor."""

from streamols._core.variant import with_variant

__path__ = with_variant(__path__)
