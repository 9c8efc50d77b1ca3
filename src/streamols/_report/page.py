"""A report as one HTML page that needs no other file. What matters most comes first; the rest folds away."""

from __future__ import annotations

import warnings
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple

from jinja2 import Environment

from streamols._data.errors import printable
from streamols._report.document import Document, Heading, Part, html_of
from streamols._report.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each verdict has its own sign and border, for those who see no colour.
_SIGNS = {"looks fine": ("fine", "✓"), "doubtful": ("doubtful", "!"), "violated": ("violated", "✕")}
_UNKNOWN = ("unknown", "?")
_FIT_DIGITS = 4

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{{ title }}</title>
<style>
html { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; }
body { margin: 0; }
main { max-width: 78rem; margin: 0 auto 3rem; padding: 0 1rem; }
h1 { font-size: 1.6rem; margin: 1.2rem 0 0.7rem; }
h2 { font-size: 1.15rem; margin: 1.2rem 0 0.5rem; }
h1, p, pre, li, summary { overflow-wrap: anywhere; }
p { max-width: 60rem; margin: 0.5rem 0; }
pre { margin: 0.5rem 0; padding: 0.6rem 0.8rem; background: #f2f5f8; font-size: 0.95rem; }
header pre { font-size: 1.1rem; border-left: 4px solid #0072b2; }
header p, dt { color: #555; }
dl { display: flex; flex-wrap: wrap; gap: 0.4rem 2.2rem; margin: 0.9rem 0; }
dd { margin: 0; font-size: 1.35rem; font-weight: 600; }
.pair, .plots { display: grid; gap: 0 2rem; align-items: start; }
.pair { grid-template-columns: repeat(auto-fit, minmax(min(30rem, 100%), 1fr)); }
.plots { grid-template-columns: repeat(auto-fit, minmax(min(20rem, 100%), 1fr)); }
img { display: block; width: 100%; margin: 1rem 0; }
.pair img { max-width: 48rem; }
ul { list-style: none; margin: 0; padding: 0; }
li { margin: 0 0 0.4rem; padding: 0.3rem 0.7rem; border-left: 5px solid var(--ink); }
li strong { display: block; }
li strong::first-letter { text-transform: uppercase; }
li p { clear: both; margin: 0.1rem 0 0; font-size: 0.88rem; color: #444; }
.verdict { float: right; margin-left: 1rem; padding: 0 0.5rem; font-weight: 600; color: var(--ink); }
.fine { --ink: #1a6b3c; border-left-width: 1px; margin-left: 4px; }
.unknown { --ink: #555; border-left-style: dotted; }
.doubtful { --ink: #7a4f00; border-left-style: dashed; background: #fff8e5; }
.violated { --ink: #a62a0c; background: #fdf0ec; }
.doubtful .verdict, .violated .verdict { border: 1px solid var(--ink); border-radius: 0.3rem; }
.violated .verdict { color: #fff; background: var(--ink); text-transform: uppercase; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; margin: 0.7rem 0; font-variant-numeric: tabular-nums; }
caption { text-align: left; font-weight: 600; padding: 0.3rem 0; }
.titled caption { display: none; }
th, td { padding: 0.25rem 1ch; border-bottom: 1px solid #ddd; vertical-align: top; }
th { background: #f2f5f8; font-weight: 500; vertical-align: bottom; }
details { border-top: 1px solid #ccc; padding: 0.5rem 0; }
summary { cursor: pointer; font-weight: 600; }
@media print {
  html { font-size: 10px; print-color-adjust: exact; }
  main { max-width: none; margin: 0; padding: 0; }
  details::details-content { content-visibility: visible; display: block; }
  summary { list-style: none; font-size: 1.15rem; }
  .wide { overflow: visible; }
  th { overflow-wrap: anywhere; }
  li, tr, img, .wide, .titled { break-inside: avoid; }
  h2, summary, caption { break-after: avoid; }
}
</style>
</head>
<body>
{% macro show(parts) %}{% for part in parts %}<div class="wide">{{ html_of(part) | safe }}</div>
{% endfor %}{% endmacro -%}
{% macro draw(images) %}{% for description, image in images -%}
<img alt="{{ description }}" src="data:image/svg+xml;base64,{{ image }}">
{% endfor %}{% endmacro -%}
<main>
<header>
<h1>{{ title }}</h1>
{{ show(opening[:1]) }}<dl>
{% for column in fit %}<div><dt>{{ column.header }}</dt><dd>{{ column.cells[-1] }}</dd></div>
{% endfor %}</dl>
{{ show(opening[1:]) }}</header>
<div class="pair">
{% if verdicts %}<section>
<h2>Assumptions</h2>
<ul>
{% for style, sign, verdict, assumption, evidence, advice in verdicts -%}
<li class="{{ style }}"><span class="verdict">{{ sign }} {{ verdict }}</span>
<strong>{{ assumption }}</strong><p>{{ evidence }}</p>
{% if advice %}<p><em>{{ advice }}</em></p>{% endif %}</li>
{% endfor %}</ul>
</section>
{% endif %}<section>{{ draw(images[:1]) }}</section>
</div>
{% for fold in folds -%}
<details{{ ' open' if fold.is_open }}{{ ' class=titled' if fold.is_table }}>
<summary>{{ fold.title }}</summary>
{{ show(fold.parts) }}</details>
{% endfor %}{% if images[1:] %}<details class="titled"><summary>Plots of the residuals</summary>
<div class="plots">{{ draw(images[1:]) }}</div></details>
{% endif %}</main>
</body>
</html>
"""


class _Fold(NamedTuple):
    title: str
    parts: Sequence[Part]
    is_open: bool = False
    is_table: bool = False


def render_page(title: str, document: Document, figures: Mapping[str, Figure]) -> str:
    """`figures` are keyed by their descriptions, the main one first.

    The model's summary is the last section that has a table of `rsquared`.
    """
    verdicts = _table_with("verdict", document.parts)
    sections = _split([part for part in document.parts if part is not verdicts], _is_heading)
    summary = next((s for s in reversed(sections) if _table_with("rsquared", s) is not None), [])
    fit = _table_with("rsquared", summary)
    opening, *tables = _split([part for part in summary if part is not fit], _is_table) or [[]]
    folds = [*map(_fold, tables), *(_fold(section) for section in sections if section is not summary)]
    return _render(
        title,
        opening=opening[1:],
        fit=[] if fit is None else fit.rounded(_FIT_DIGITS).printed(),
        verdicts=[] if verdicts is None else list(_verdicts(verdicts)),
        folds=sorted(folds, key=lambda fold: not fold.is_open),
        images=[(printable(description), _encoded(figure)) for description, figure in figures.items()],
    )


def render_sections(title: str, document: Document) -> str:
    """For a document of several models, of which none is the main one."""
    return _render(title, opening=[], images=[], folds=[*map(_fold, _split(document.parts, _is_heading))])


def _render(title: str, **content: object) -> str:
    template = Environment(autoescape=True).from_string(_PAGE)
    return template.render(title=printable(title), html_of=html_of, **content)


def _is_heading(part: Part) -> bool:
    return isinstance(part, Heading)


def _is_table(part: Part) -> bool:
    return isinstance(part, Table)


def _table_with(column: str, parts: Sequence[Part]) -> Table | None:
    return next((part for part in parts if isinstance(part, Table) and column in part.columns), None)


def _split(parts: Sequence[Part], is_start: Callable[[Part], bool]) -> list[list[Part]]:
    runs: list[list[Part]] = []
    for part in parts:
        if is_start(part) or not runs:
            runs.append([])
        runs[-1].append(part)
    return runs


def _fold(parts: Sequence[Part]) -> _Fold:
    first = parts[0]
    if isinstance(first, Heading):
        return _Fold(printable(first.text), parts[1:], first.unfolded)
    if isinstance(first, Table):
        return _Fold(printable(first.title), parts, "estimate" in first.columns, is_table=True)
    return _Fold("Notes", parts)


def _verdicts(table: Table) -> Iterator[tuple[str, ...]]:
    columns = (map(printable, table[name]) for name in ("assumption", "verdict", "evidence", "advice"))
    for assumption, verdict, evidence, advice in zip(*columns, strict=True):
        advice = "" if advice == "Nothing to do." else advice
        yield *_SIGNS.get(verdict, _UNKNOWN), verdict, assumption, evidence, advice


def _encoded(figure: Figure) -> str:
    """Text is left to the browser, which has fonts for scripts that matplotlib lacks."""
    from matplotlib import rc_context

    image = BytesIO()
    with (
        rc_context({"svg.fonttype": "none", "svg.hashsalt": "streamols", "svg.image_inline": True}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
    return b64encode(image.getvalue()).decode()
