"""Timing contestants on the same data in the same run."""

import time
import warnings
from dataclasses import dataclass, field

from tabulate import tabulate

BUDGET = 0.25  # seconds of repeats for each contestant
PAUSE = 0.15  # BLAS threads spin for a while after a call
NEAR_LIMIT = 1.25
SHORT_CALL = 100e-6  # seconds; a shorter call need only match its peer


@dataclass
class Outcome:
    name: str
    seconds: float
    peers: dict[str, float]
    target: float
    limit: float | None
    digits: dict[str, float] = field(default_factory=dict)

    @property
    def rival(self):
        return min(self.peers, key=self.peers.get)

    @property
    def ratio(self):
        return self.peers[self.rival] / self.seconds

    @property
    def verdict(self):
        if self.ratio >= self.target:
            return "met"
        return "at the limit" if self.limit and self.seconds <= NEAR_LIMIT * self.limit else "MISSED"


@dataclass
class Timed:
    """A peer in another process, which has timed itself."""

    seconds: float
    value: object


def timed(call, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        value = call()
    return (time.perf_counter() - start) / repeats, value


def best_time(call, rival=float("inf")):
    """The best of several runs after a warm-up, and the call's value. One far behind `rival` gets two."""
    if isinstance(call, Timed):
        return call.seconds, call.value
    time.sleep(PAUSE)
    first, value = timed(call)
    if first > 5:
        return first, value
    second = timed(call)[0]
    if second > max(4 * rival, BUDGET / 4):
        return second, value
    repeats = max(1, int(0.002 / second))
    rounds = min(max(2, int(BUDGET / (second * repeats))), 50)
    return min(second, *(timed(call, repeats)[0] for _ in range(rounds))), value


def run_race(name, ours, peers, target, limit, digits, benchmark):
    import pytest

    seconds, values = {}, {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for peer, call in peers.items():
            try:
                seconds[peer], values[peer] = best_time(call, min(seconds.values(), default=float("inf")))
            except ModuleNotFoundError:
                continue
        if not seconds:
            pytest.skip("no peer is installed")
        own, values["streamols"] = best_time(ours)
        # A shared machine has slow spells, so the two leaders take turns once more.
        if seconds[rival := min(seconds, key=seconds.get)] < 2:
            seconds[rival] = min(seconds[rival], best_time(peers[rival])[0])
            own = min(own, best_time(ours)[0])
        benchmark.pedantic(ours, rounds=1 if own > 0.1 else 3, iterations=max(1, int(0.002 / own)))
    target = min(target, 1) if own < SHORT_CALL else target
    correct = {who: digits(value) for who, value in values.items()} if digits else {}
    outcome = Outcome(name, own, seconds, target, limit, correct)
    benchmark.extra_info.update(vars(outcome), ratio=outcome.ratio)
    return outcome


def duration(seconds):
    if seconds >= 10:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e6:.3g} µs" if seconds < 1e-3 else f"{seconds * 1e3:.4g} ms"


def report(outcomes):
    def entry(outcome, who, seconds):
        return duration(seconds) + (f" [{outcome.digits[who]:.1f}]" if who in outcome.digits else "")

    rows = [
        [
            outcome.name,
            f"{outcome.ratio:.2f}",
            f"{outcome.target:.3g}",
            outcome.verdict,
            f"{outcome.limit / outcome.seconds:.0%}" if outcome.limit else "",
            entry(outcome, "streamols", outcome.seconds),
            ", ".join(
                f"{who} {entry(outcome, who, outcome.peers[who])}"
                for who in sorted(outcome.peers, key=outcome.peers.get)
            ),
        ]
        for outcome in sorted(outcomes, key=lambda outcome: outcome.ratio)
    ]
    headers = ["case", "ratio", "target", "", "of limit", "streamols [digits]", "peers, the fastest first"]
    return tabulate(rows, headers, disable_numparse=True)
