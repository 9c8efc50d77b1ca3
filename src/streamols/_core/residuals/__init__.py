"""Passes that evaluate a fit on rows: prediction, influence, diagnostics and sandwiches."""

from streamols._core.variant import with_variant

__path__ = with_variant(__path__)
