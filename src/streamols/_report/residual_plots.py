"""Six views of the residuals. Each draws every row if they are few, and their density otherwise."""

from __future__ import annotations

from collections.abc import Callable
from math import pi, sqrt
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from streamols._inference.arithmetic import Floats
from streamols._inference.residual_tests import INSTRUMENTED
from streamols._inference.residuals import Columns, Density, Histogram, ResidualSummary
from streamols._report import canvas
from streamols._report.canvas import ALERT, DATA, FIT, GUIDE, centres, draw_density, draw_points, halo
from streamols._report.formatting import count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_NAMED = 3  # rows that are shown with their numbers
FAR = 3.0  # a deleted studentized residual that stands out
HISTOGRAM_LIMIT = 6.0
TREND_WIDTH = 0.12  # of the range
TREND_SPARE = 0.0005  # of the rows
TREND_MIN_ROWS = 30


class Residuals(NamedTuple):
    summary: ResidualSummary
    histogram: Histogram
    n_terms: int


def _residuals(ax: Axes, residuals: Residuals) -> None:
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    _against_fitted(ax, residuals.summary, residuals.summary.by_fitted, lambda z: z)
    if residuals.summary.reasons.get("reset") == INSTRUMENTED:
        canvas.footnote(ax, "With instruments, a tilt is no fault")


def _scale_location(ax: Axes, residuals: Residuals) -> None:
    density = residuals.summary.by_fitted
    _against_fitted(ax, residuals.summary, density and _folded(density), lambda z: np.sqrt(np.abs(z)))
    ax.set_ylim(bottom=0)


def _against_fitted(
    ax: Axes, summary: ResidualSummary, density: Density | None, height: Callable[[Floats], Floats]
) -> None:
    worst = summary.outliers
    if density is not None:
        draw_density(ax, density)
        weights = density.counts.sum(axis=1)
        means = density.counts @ centres(density.y_edges) / np.where(weights > 0, weights, 1)
        _draw_trend(ax, centres(density.x_edges), means, weights)
    elif (rows := summary.points) is not None:
        draw_points(ax, rows["fitted"], height(rows["standardized"]))
        _draw_trend(ax, rows["fitted"], height(rows["standardized"]), rows["count"])
    far = np.abs(worst["deleted_studentized" if _has_leverage(summary) else "standardized"]) >= FAR
    _highlight(ax, worst["fitted"][far], height(worst["standardized"][far]), worst["row"][far])


def _has_leverage(summary: ResidualSummary) -> bool:
    return "slope_leverage" not in summary.outliers


def _folded(density: Density) -> Density:
    """The density of √|y|, taking y as uniform within each bin."""
    old = density.y_edges
    new = np.linspace(0, sqrt(np.abs(old).max()), min(len(old), 65))
    within = np.clip(new**2, old[:-1, None], old[1:, None]) - np.clip(
        -(new**2), old[:-1, None], old[1:, None]
    )
    return Density(density.x_edges, new, density.counts @ (np.diff(within) / np.diff(old)[:, None]))


def _draw_trend(ax: Axes, x: Floats, y: Floats, weights: Floats) -> None:
    """A local straight-line fit. It stops short of the last few rows at each end, which would swing it."""
    n, order = weights.sum(), np.argsort(x)
    if n < TREND_MIN_ROWS:
        return
    spare = max(2, TREND_SPARE * n)
    low, high = x[order][np.searchsorted(np.cumsum(weights[order]), [spare, n - spare])]
    if low == high:
        return
    grid = np.linspace(low, high, 60)
    distance = (x - grid[:, None]) / (TREND_WIDTH * (high - low))
    in_gap = np.abs(distance[:, weights > 0]).min(axis=1) > 1
    near = weights * np.exp(-(distance**2) / 2)
    near /= near.sum(axis=1, keepdims=True)
    centre = (near * distance).sum(axis=1)
    distance -= centre[:, None]
    slope = (near * distance) @ y / ((near * distance**2).sum(axis=1) + 0.01)  # level over a single value
    trend = np.where(in_gap, np.nan, near @ y - slope * centre)
    ax.plot(grid, trend, color=FIT, linewidth=1.3, zorder=4, path_effects=halo())


def _highlight(ax: Axes, x: Floats, y: Floats, rows: Floats) -> None:
    """The first few get their row numbers, unless those would overlap."""
    draw_points(ax, x, y, ALERT, s=26 if len(x) < 10 else 14, alpha=1)
    places = np.column_stack([x, y])[:N_NAMED]
    shares = (places - ax.dataLim.min) / [extent or 1 for extent in ax.dataLim.size]
    for i, (place, share) in enumerate(zip(places, shares, strict=True)):
        if not (np.abs(shares[:i] - share) < (0.2, 0.05)).all(axis=1).any():
            side, shift = ("right", -5) if share[0] > 0.5 else ("left", 5)
            name = ax.annotate(str(rows[i]), tuple(place), (shift, 0), textcoords="offset points", ha=side)
            name.set(va="center", size=8, zorder=5, path_effects=halo())


def _histogram(ax: Axes, residuals: Residuals) -> None:
    (edges, counts), n = residuals.histogram, residuals.summary.nobs
    width = 1 / 2 if n < 300 else 1 / 4 if n < 10_000 else 1 / 8  # each a multiple of the summary's
    reach = np.ceil(np.clip(np.abs(edges).max(), 3, HISTOGRAM_LIMIT))
    heights, bins = np.histogram(centres(edges), np.arange(-reach, reach + width, width), weights=counts)
    ax.stairs(heights, bins, fill=True, color=DATA, alpha=0.7)
    z = np.linspace(-reach, reach, 201)
    ax.plot(z, n * width * np.exp(-(z**2) / 2) / sqrt(2 * pi), color=FIT, linewidth=1.3)
    ax.locator_params(axis="y", integer=True)
    if beyond := counts[np.abs(centres(edges)) > reach].sum():
        canvas.footnote(ax, f"{count(beyond)} beyond ±{reach:.0f}")


def _ranked(residuals: Residuals) -> tuple[Floats, Floats]:
    """The standardized residuals in order, and Blom's position of each. A bin takes its mean rank."""
    if (rows := residuals.summary.points) is not None:
        order = np.argsort(rows["standardized"])
        values, counts = rows["standardized"][order], rows["count"][order]
    else:
        edges, counts = residuals.histogram
        values = np.concatenate([edges[:1], centres(edges)[1:-1], edges[-1:]])[: len(counts)]
        values, counts = values[counts > 0], counts[counts > 0]
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return values, (ranks - 3 / 8) / (counts.sum() + 1 / 4)


def _pp(ax: Axes, residuals: Residuals) -> None:
    values, positions = _ranked(residuals)
    draw_points(ax, positions, ndtr(values))
    ax.plot([0, 1], [0, 1], color=FIT, linewidth=0.8, zorder=4)


def _qq(ax: Axes, residuals: Residuals) -> None:
    values, positions = _ranked(residuals)
    quantiles = ndtri(positions)
    draw_points(ax, quantiles, values)
    ax.plot(quantiles[[0, -1]], quantiles[[0, -1]], color=FIT, linewidth=0.8, zorder=4)


def _leverage(ax: Axes, residuals: Residuals) -> None:
    summary = residuals.summary
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    strong: Columns = {
        name: values[summary.n_unit_leverage :] for name, values in summary.influential.items()
    }
    x, y = ("leverage", "studentized") if _has_leverage(summary) else ("slope_leverage", "standardized")
    if summary.by_leverage is not None:
        draw_density(ax, _widened(summary.by_leverage))
    elif summary.points is not None:
        draw_points(ax, summary.points[x], summary.points[y])
        n_notable = min(int((~(strong["cooks_distance"] < 4 / summary.nobs)).sum()), N_NAMED)
        strong = {name: values[:n_notable] for name, values in strong.items()}
    ax.update_datalim([(0, 0)])
    _highlight(ax, strong[x], strong[y], strong["row"])
    ax.autoscale_view()
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    ax.locator_params(axis="x", nbins=5)
    if _has_leverage(summary):
        _draw_cooks_contours(ax, residuals.n_terms)
    else:
        ax.set(xlabel="Leverage of the slopes alone", ylabel=_Z)
    if summary.n_unit_leverage == 1:
        canvas.footnote(ax, f"Not shown: row {summary.influential['row'][0]}, of leverage 1")
    elif summary.n_unit_leverage:
        canvas.footnote(ax, f"Not shown: {count(summary.n_unit_leverage)} rows of leverage 1")


def _widened(density: Density) -> Density:
    """A balanced design has one leverage, too thin to see on an axis that starts at 0."""
    low, high = density.x_edges[[0, -1]]
    if low < 0.98 * high:
        return density
    edges = (low + high) / 2 * np.array([0.99, 1.01])
    return Density(edges, density.y_edges, density.counts.sum(axis=0, keepdims=True))


def _draw_cooks_contours(ax: Axes, n_terms: int) -> None:
    leverage = np.linspace(0, min(ax.get_xlim()[1], 1), 200)[1:]
    for distance, dashes in [(0.5, ":"), (1.0, "--")]:
        height = np.sqrt(distance * n_terms * (1 - leverage) / leverage)
        if height[-10] < np.abs(ax.get_ylim()).max():
            ax.plot(leverage, height, dashes, color=GUIDE, linewidth=1, label=f"Cook's {distance:g}")
            ax.plot(leverage, -height, dashes, color=GUIDE, linewidth=1)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="best", fontsize="x-small", framealpha=0.6).set_zorder(2.5)


_Z = "Standardized residual"
KINDS = {
    "residuals": (_residuals, "Residuals against fitted", "Fitted value", _Z),
    "histogram": (_histogram, "Histogram and normal curve", _Z, "Rows"),
    "pp": (_pp, "Normal P-P", "Observed cumulative probability", "Expected cumulative probability"),
    "qq": (_qq, "Normal Q-Q", "Normal quantile", _Z),
    "scale_location": (_scale_location, "Scale-location", "Fitted value", "√|standardized residual|"),
    "leverage": (_leverage, "Residuals against leverage", "Leverage", "Studentized residual"),
}


def draw_residuals(ax: Axes, kind: str, summary: ResidualSummary, n_terms: int) -> None:
    draw, *labels = KINDS[kind]
    canvas.label(ax, *labels)
    if summary.histogram is None:
        canvas.explain_blank(ax, summary.reasons.get("standardized", "the residuals have no spread"))
    else:
        draw(ax, Residuals(summary, summary.histogram, n_terms))
        canvas.spread_ticks(ax)
