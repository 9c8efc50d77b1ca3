"""The `race` fixture, and the table that it prints at the end."""

import hardware
import pytest
from racing import Outcome, report, run_race

OUTCOMES: list[Outcome] = []
NOTES: list[str] = []


@pytest.fixture
def note():
    """Records a line to print at the end."""
    return NOTES.append


@pytest.fixture
def race(benchmark, request):
    """`race(ours, {"peer": call}, target=2)` times each call, and records the ratio to the fastest peer.

    A peer whose library is not installed is passed over. `limit` is the hardware limit in seconds.
    `digits` maps a contestant's return value to its correct digits.
    """

    def run(ours, peers, target=2.0, limit=None, digits=None):
        outcome = run_race(
            request.node.name.removeprefix("test_"), ours, peers, target, limit, digits, benchmark
        )
        OUTCOMES.append(outcome)
        return outcome

    return run


def pytest_terminal_summary(terminalreporter):
    if OUTCOMES:
        terminalreporter.section("races, the worst first")
        terminalreporter.write_line(report(OUTCOMES))
    if any(outcome.limit for outcome in OUTCOMES):
        rates = hardware.bytes_per_second() / 1e9, hardware.flops_per_second() / 1e9
        NOTES.append("the limits are {:.0f} GB/s and {:.0f} GFLOP/s".format(*rates))
    for line in NOTES:
        terminalreporter.write_line(line)
