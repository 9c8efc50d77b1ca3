"""The data with the fitted line, curve or means."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from streamols._inference.arithmetic import Floats
from streamols._inference.residuals import Density, Scatter
from streamols._report.canvas import (
    ALERT,
    AS_TEXT,
    FIT,
    NEW,
    centres,
    draw_density,
    draw_points,
    figure_of,
    footnote,
    halo,
    label,
    short,
    spread_ticks,
)
from streamols._report.formatting import number
from streamols._report.text import width_of, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNIX_EPOCH = np.datetime64("1970-01-01")
_LINE: dict[str, Any] = {"color": FIT, "linewidth": 1.3}
_OF_MEAN = "95% interval of the mean"
_EQUATION_LINES = 3
_LEVEL_NAME = 24
_PARTIAL_NAME = 26
_STRIP = 0.5  # of the distance between two levels
_GOLDEN_RATIO = 1.618033988749895  # its multiples spread evenly


class Predictions(NamedTuple):
    x: Floats
    intervals: Mapping[str, Floats]


def span(scatter: Scatter, new: Predictions | None) -> Floats:
    """Values of x across all that is drawn."""
    x = np.concatenate([scatter.x, scatter.density.x_edges if scatter.density else [], new.x if new else []])
    x = x[np.isfinite(x)]
    return np.linspace(x.min(), x.max(), 101) if len(x) else x


def draw_against_fitted(ax: Axes, scatter: Scatter, response: str, new: Predictions | None) -> None:
    _draw_rows(ax, scatter)
    ax.plot(*[span(scatter, new)] * 2, label="Perfect prediction", path_effects=halo(), **_LINE)
    label(ax, "Observed against fitted", f"Fitted {short(response)}", short(response))
    _finish(ax, new)
    spread_ticks(ax)


def draw_line(
    ax: Axes,
    scatter: Scatter,
    response: str,
    line: Predictions,
    new: Predictions | None,
    equation: str,
    is_curve: bool,
    is_instrumented: bool,
) -> None:
    _draw_rows(ax, scatter)
    heights = np.concatenate([ax.get_ylim(), *(new.intervals.values() if new else ())])
    low, high = heights[np.isfinite(heights)].min(), heights[np.isfinite(heights)].max()
    x, y = line
    ax.plot(x, y["fitted"], label="Fit", path_effects=halo(), **_LINE)
    if np.isfinite(y["mean_low"]).any():
        ax.fill_between(x, y["mean_low"], y["mean_high"], color=FIT, alpha=0.15, linewidth=0, label=_OF_MEAN)
    if np.isfinite(y["low"]).any():
        ax.plot(x, y["low"], "--", color=FIT, linewidth=0.8, label="95% interval of a new row")
        ax.plot(x, y["high"], "--", color=FIT, linewidth=0.8)
    title = (
        f"{'Curve' if is_curve else 'Line'} of {'two-stage least squares' if is_instrumented else 'best fit'}"
    )
    label(ax, title, short(str(scatter.predictor)), short(response))
    _write_equation(ax, equation)
    _finish(ax, new)
    spread_ticks(ax)
    if is_curve:  # near a pole it would dwarf the data
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(bottom, 2 * low - high), min(top, 2 * high - low))


def draw_partial(ax: Axes, scatter: Scatter, response: str, slope: float) -> None:
    """The line passes through the origin, and its slope is the term's coefficient."""
    _draw_rows(ax, scatter)
    x = span(scatter, None)
    ax.plot(x, slope * x, label="Fit", path_effects=halo(), zorder=4, **_LINE)
    term, response = short(str(scatter.predictor), _PARTIAL_NAME), short(response, _PARTIAL_NAME)
    label(ax, f"Slope {number(slope, 4)}", f"{term}, given the rest", f"{response}, given the rest")
    if scatter.density is not None:
        footnote(ax, "Dots: farthest from the fit")
    spread_ticks(ax)
    if ax.xaxis.get_major_formatter().get_offset():  # such as 1e6, which a long label would run into
        ax.xaxis.labelpad += 11


def draw_levels(
    ax: Axes,
    scatter: Scatter,
    response: str,
    levels: Sequence[str],
    means: Predictions,
    new: Predictions | None,
) -> None:
    """The rows of a level lie side by side, so that equal values do not hide each other."""
    if scatter.density is None:
        offsets = (np.arange(len(scatter.x)) * _GOLDEN_RATIO % 1 - 0.5) * _STRIP
        _draw_rows(ax, replace(scatter, x=scatter.x + offsets))
    else:
        _draw_rows(ax, replace(scatter, density=_in_strips(scatter.density, len(levels))))
    x, y = means
    ax.hlines(y["fitted"], x - 0.35, x + 0.35, zorder=2.5, label="Mean", path_effects=halo(), **_LINE)
    if np.isfinite(y["mean_low"]).any():
        style: dict[str, Any] = {"color": FIT, "alpha": 0.2, "linewidth": 0, "zorder": 2}
        bars = ax.bar(x, y["mean_high"] - y["mean_low"], 0.7, y["mean_low"], label=_OF_MEAN, **style)
        for bar in bars:
            bar.sticky_edges.y.clear()
    names = [short(level, _LEVEL_NAME) for level in levels]
    room = 72 * ax.bbox.width / figure_of(ax).dpi / len(levels)  # in points
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    if room < 22:
        slant = {"rotation": 90, "size": "small"}
    ax.set_xticks(x, names, **AS_TEXT, **(slant if 7 * max(map(width_of, names)) > room else {}))
    ax.set_xlim(-0.6, len(levels) - 0.4)
    label(ax, "Mean of each level", short(str(scatter.predictor)), short(response))
    _finish(ax, new)


def _in_strips(density: Density, n_levels: int) -> Density:
    """A wide bin for each level, and an empty one between each two."""
    counts = np.zeros((2 * n_levels - 1, density.counts.shape[1]))
    levels = np.clip(np.rint(centres(density.x_edges)), 0, n_levels - 1).astype(int)
    np.add.at(counts, 2 * levels, density.counts)
    return Density(
        (np.arange(n_levels)[:, None] + [-_STRIP / 2, _STRIP / 2]).ravel(), density.y_edges, counts
    )


def _draw_rows(ax: Axes, scatter: Scatter) -> None:
    if scatter.density is None:
        draw_points(ax, scatter.x, scatter.y, label="Observed")
    else:
        ax.figure.colorbar(draw_density(ax, scatter.density), ax=ax, label="Rows", fraction=0.04, pad=0.02)
        draw_points(ax, scatter.x, scatter.y, ALERT, s=12, label="Farthest from the fit")


def _write_equation(ax: Axes, equation: str) -> None:
    """Between the title and the frame, where it covers nothing."""
    lines = wrapped(equation, max(int(72 * ax.bbox.width / figure_of(ax).dpi / 6), 20))
    if len(lines) <= _EQUATION_LINES:
        place = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "center", "va": "bottom"}
        ax.annotate("\n".join(lines), (0.5, 1), (0, 5), **place, **AS_TEXT)  # type: ignore[arg-type]
        ax.set_title(ax.get_title(), pad=10 + 13 * len(lines), **AS_TEXT)


def _finish(ax: Axes, new: Predictions | None) -> None:
    if new is not None:
        ax.vlines(new.x, new.intervals["low"], new.intervals["high"], color=NEW, linewidth=1, zorder=4)
        ax.scatter(new.x, new.intervals["fitted"], color=NEW, marker="D", zorder=5, label="Predicted")
    figure = figure_of(ax)
    is_alone = all(other is ax or other.get_label() == "<colorbar>" for other in figure.axes)
    if is_alone and figure.get_constrained_layout() and figure.get_figwidth() > 6:
        handles = ax.get_legend_handles_labels()
        figure.legend(*handles, loc="outside lower center", ncols=3, fontsize="small", frameon=False)
    else:
        ax.legend(loc=_free_corner(ax), fontsize="small", framealpha=0.6).set_zorder(2.5)


def _free_corner(ax: Axes) -> Literal["upper left", "upper right"]:
    """The one that the line leaves. Matplotlib's own search is slow over a density."""
    heights = np.asarray(ax.lines[0].get_ydata() if ax.lines else [])
    return "upper right" if len(heights) and heights[-1] < heights[0] else "upper left"


def show_dates(ax: Axes) -> None:
    """Unless matplotlib counts days from elsewhere, or cannot name years so remote."""
    from matplotlib import dates

    first, last = dates.date2num(np.array(["0001-01-01", "9999-01-01"], "datetime64[D]"))  # type: ignore[no-untyped-call]
    low, high = ax.get_xlim()
    if np.datetime64(dates.get_epoch()) == _UNIX_EPOCH and first < low and high < last:  # type: ignore[no-untyped-call]
        locator = dates.AutoDateLocator()  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
