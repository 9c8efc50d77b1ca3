"""Pickles of release 0.1.0 name the estimators in these modules."""

import sys

sys.modules[f"{__name__}.estimator"] = sys.modules[f"{__name__}.ridge"] = sys.modules["streamols"]
