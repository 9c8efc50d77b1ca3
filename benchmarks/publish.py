"""Write a run's races into docs/benchmarks.md, and draw the README's chart.

Run `pytest benchmarks --benchmark-json=run.json`, then `python benchmarks/publish.py run.json`.
A file that was not run keeps its table.
"""

import json
import re
import sys
from dataclasses import fields
from pathlib import Path

from matplotlib.figure import Figure
from racing import Outcome, duration
from tabulate import tabulate

DOCS = Path(__file__).parent.parent / "docs"
HEADING = "## Every race\n"
WIDTHS = [1, 4, 10, 32, 100]
COLOURS = {"streamols": "#d55e00", "NumPy": "#0072b2", "oneDAL": "#56b4e9", "polars-ds": "#888888"}


def read(path):
    """The outcomes, by the file that holds their races."""
    files = {}
    for run in json.loads(Path(path).read_text())["benchmarks"]:
        outcome = Outcome(**{field.name: run["extra_info"][field.name] for field in fields(Outcome)})
        files.setdefault(Path(run["fullname"].partition("::")[0]).name, []).append(outcome)
    return files


def table(outcomes):
    rows = [
        [
            f"`{outcome.name}`",
            duration(outcome.seconds),
            outcome.rival,
            f"{outcome.ratio:.2f}",
            f"{outcome.target:.3g}" + ("" if outcome.verdict == "met" else f", {outcome.verdict.lower()}"),
            f"{outcome.limit / outcome.seconds:.0%}" if outcome.limit else "",
        ]
        for outcome in outcomes
    ]
    headers = ["Case", "streamols", "Fastest peer", "Ratio", "Target", "Of the limit"]
    return tabulate(rows, headers, "github", disable_numparse=True)


def draw(outcomes):
    by_name = {outcome.name: outcome for outcome in outcomes}
    races = [by_name[f"ordinary[{width}]"] for width in WIDTHS]
    axes = Figure(figsize=(7.5, 3), layout="constrained").add_subplot()
    for k, (tool, colour) in enumerate(COLOURS.items()):
        speeds = [race.peers[race.rival] / (race.peers | {"streamols": race.seconds})[tool] for race in races]
        bars = axes.bar(
            [j + (k - 1.5) / 5 for j in range(len(races))], speeds, 0.19, color=colour, label=tool
        )
        if tool == "streamols":
            axes.bar_label(bars, fmt="%.1f×")
    axes.set_xticks(range(len(races)), map(str, WIDTHS))
    axes.set(xlabel="Predictors, in 300 MB of data", ylabel="Speed, with the fastest peer at 1")
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.legend(loc="outside upper center", ncols=len(COLOURS), frameon=False)
    axes.figure.savefig(DOCS / "images" / "speed.png", dpi=100)


if __name__ == "__main__":
    files = read(sys.argv[1])
    if "test_arrays.py" in files:
        draw(files["test_arrays.py"])
    page = DOCS / "benchmarks.md"
    text, _, races = page.read_text(encoding="utf-8").partition(HEADING)
    tables = dict(re.findall(r"### `(.+)`\n\n((?:\|.*\n)+)", races))
    tables |= {name: f"{table(outcomes)}\n" for name, outcomes in files.items()}
    sections = "".join(f"\n### `{name}`\n\n{tables[name]}" for name in sorted(tables))
    page.write_text(text + HEADING + sections, "utf-8")
