"""A report as one HTML page that needs no other file."""

from __future__ import annotations

import warnings
from base64 import b64encode
from collections.abc import Mapping
from io import BytesIO
from typing import TYPE_CHECKING

from jinja2 import Environment

from streamols._data.errors import printable
from streamols._report.document import Document

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{{ title }}</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; }
main { max-width: 76rem; margin: 0 auto 3rem; padding: 0 1rem; }
h3 { font-size: 1.4rem; margin: 2rem 0 0.8rem; border-bottom: 2px solid #0072b2; }
h3, p { overflow-wrap: anywhere; }
pre, .wide { overflow-x: auto; }
table { border-collapse: collapse; margin: 0.7rem 0; font-variant-numeric: tabular-nums; }
caption { text-align: left; font-weight: 600; padding: 0.3rem 0; }
th, td { padding: 0.25rem 0.6rem; border-bottom: 1px solid #ddd; vertical-align: top; }
th { background: #f2f5f8; font-weight: 500; }
td[style*="right"] { white-space: nowrap; }
img { display: block; max-width: 100%; margin: 1rem 0; }
@media print { body { font-size: 10px; } .wide, img { break-inside: avoid; } }
</style>
</head>
<body>
<main>
{% for part in parts %}<div class="wide">{{ part | safe }}</div>
{% endfor %}<h3>Plots</h3>
{% for description, image in images.items() -%}
<img alt="{{ description }}" src="data:image/svg+xml;base64,{{ image }}">
{% endfor %}</main>
</body>
</html>
"""


def render_page(title: str, document: Document, figures: Mapping[str, Figure]) -> str:
    """`figures` are keyed by their descriptions."""
    return (
        Environment(autoescape=True)
        .from_string(_PAGE)
        .render(
            title=printable(title),
            parts=[Document([part])._repr_html_() for part in document.parts],
            images={description: _encoded(figure) for description, figure in figures.items()},
        )
    )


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
