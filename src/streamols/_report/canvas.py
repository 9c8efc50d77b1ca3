"""What every plot shares: its axes, its colours, and points that are few or many."""

from __future__ import annotations

from math import ceil
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from streamols._data.errors import printable
from streamols._extras import require
from streamols._inference.arithmetic import Floats
from streamols._inference.residuals import Density
from streamols._report.text import wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# They stay apart for the colour-blind.
DATA, FIT, ALERT, NEW, GUIDE = "#0072b2", "#222222", "#d55e00", "#cc2f9a", "#888888"
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_PANEL = np.array([4.2, 3.6])  # inches
_LONGEST_NAME = 60
_AXIS_LINE = 40


def new_axes(n_panels: int, managed: bool = True, small: bool = False) -> list[Axes]:
    """On a new figure. A `managed` one is known to pyplot, so that `plt.show()` shows it."""
    n_columns = 2 if n_panels == 4 else min(n_panels, 3 if n_panels <= 12 else 5)
    n_rows = ceil(n_panels / n_columns)
    size = _PANEL * (n_columns, n_rows) if n_panels > 1 or small else _PANEL * (1.7, 1.35)
    create = (
        require("matplotlib.pyplot", "plot").figure
        if managed
        else require("matplotlib.figure", "plot").Figure
    )
    figure = create(figsize=tuple(size), layout="constrained")
    return [figure.add_subplot(n_rows, n_columns, i + 1) for i in range(n_panels)]


def given_axes(ax: Any) -> list[Axes]:
    """One, or any nesting of several."""
    axes = list(np.ravel(np.array(ax, dtype=object)))
    if not axes or not all(isinstance(one, require("matplotlib.axes", "plot").Axes) for one in axes):
        raise TypeError(f"ax must be matplotlib axes, not {type(ax).__name__}")
    return axes


def axes_for(n_panels: int, ax: Any) -> list[Axes]:
    """The given ones, or else new ones."""
    axes = new_axes(n_panels) if ax is None else given_axes(ax)
    if len(axes) != n_panels:
        raise ValueError(f"there are {n_panels} plot(s) to draw, but ax has {len(axes)} axes")
    return axes


def figure_of(ax: Axes) -> Figure:
    return ax.figure.figure  # a subfigure's figure is the whole one


def label(ax: Axes, title: str, x: str, y: str) -> None:
    ax.set_title(title, **AS_TEXT)
    ax.set_xlabel(x, **AS_TEXT)
    ax.set_ylabel("\n".join(wrapped(y, _AXIS_LINE)), **AS_TEXT)


def spread_ticks(ax: Axes) -> None:
    """Matplotlib spaces the numbers along x as if each had four characters at most."""
    formatter, room = ax.xaxis.get_major_formatter(), 72 * ax.bbox.width / figure_of(ax).dpi
    longest = max(map(len, formatter.format_ticks(list(ax.get_xticks()))), default=0)
    if longest > 4:
        ax.locator_params(axis="x", nbins=int(np.clip(room / (7 * longest + 10), 2, 8)))


def short(name: str, longest: int = _LONGEST_NAME) -> str:
    """A user's name for a variable, fit for an axis."""
    name = printable(name)
    half = longest // 2  # long names often differ only at their ends
    return name if len(name) <= longest else f"{name[:half]}…{name[1 - half :]}"


def explain_blank(ax: Axes, reason: str) -> None:
    text = fill(f"Nothing to draw: {printable(reason)}.", 36)
    ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes, **AS_TEXT)
    ax.set(xticks=[], yticks=[])


def footnote(ax: Axes, text: str) -> None:
    """In a strip of its own, above all that is drawn."""
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.08 * (high - low))
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
    ax.text(0.98, 0.98, text, ha="right", va="top", size="small", bbox=box, transform=ax.transAxes, **AS_TEXT)


def draw_points(ax: Axes, x: Floats, y: Floats, color: str = DATA, **style: Any) -> None:
    """The more there are, the smaller and fainter."""
    crowd = max(len(x) / 100, 1.0)
    style = {"s": max(26 / crowd**0.5, 6), "alpha": max(0.9 / crowd**0.25, 0.4), **style}
    ax.scatter(x, y, color=color, linewidths=0, rasterized=len(x) > 500, zorder=3, **style)


def draw_density(ax: Axes, density: Density) -> Any:
    """Darker where there are more rows, on a logarithmic scale. A lone row still shows."""
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    shades = LinearSegmentedColormap.from_list("density", ["#b5d5ea", DATA, "#03253f"])
    counts = np.ma.masked_less_equal(density.counts.T, 0)
    scale = LogNorm(1, max(density.counts.max(), 10))
    mesh = ax.pcolormesh(density.x_edges, density.y_edges, counts, cmap=shades, norm=scale, rasterized=True)
    # Leave a margin, as around points.
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    return mesh


def halo() -> list[Any]:
    """A white outline, which keeps a line or a label clear over a dark density."""
    from matplotlib.patheffects import withStroke

    return [withStroke(linewidth=2.4, foreground="white")]


def centres(edges: Floats) -> Floats:
    return edges[:-1] / 2 + edges[1:] / 2
