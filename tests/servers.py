"""For tests that need a server or a driver, which not every machine has."""

import os

import pytest


def require(found: bool, what: str) -> None:
    """Skip the test unless `what` was found. Where STREAMOLS_REQUIRE_SERVERS=1, as in CI, fail it."""
    if found:
        return
    if os.environ.get("STREAMOLS_REQUIRE_SERVERS") == "1":
        pytest.fail(f"needs {what}, and STREAMOLS_REQUIRE_SERVERS=1 forbids skipping", pytrace=False)
    pytest.skip(f"needs {what}")
