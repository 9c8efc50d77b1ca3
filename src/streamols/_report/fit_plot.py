"""The data with the fitted line."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamols._inference.arithmetic import Floats
from streamols._inference.residuals import Scatter
from streamols._report.canvas import ALERT, FIT, NEW, draw_density, draw_points, halo, label, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNIX_EPOCH = np.datetime64("1970-01-01")


class Predictions(NamedTuple):
    x: Floats
    intervals: Mapping[str, Floats]


def span(scatter: Scatter, new: Predictions | None) -> Floats:
    """Values of x across all that is drawn."""
    x = np.concatenate([scatter.x, scatter.density.x_edges if scatter.density else [], new.x if new else []])
    x = x[np.isfinite(x)]
    return np.linspace(x.min(), x.max(), 101) if len(x) else x


def draw_fit(
    ax: Axes, scatter: Scatter, response: str, line: Predictions | None, new: Predictions | None, dates: bool
) -> None:
    """Without a `line`, x is the fitted value. With `dates`, it counts days."""
    if scatter.density is None:
        draw_points(ax, scatter.x, scatter.y, label="Observed")
    else:
        ax.figure.colorbar(draw_density(ax, scatter.density), ax=ax, label="Rows", fraction=0.04, pad=0.02)
        draw_points(ax, scatter.x, scatter.y, ALERT, s=12, label="Farthest from the fit")
    if line is None:
        ax.plot(
            *[span(scatter, new)] * 2,
            color=FIT,
            linewidth=1.3,
            path_effects=halo(),
            label="Perfect prediction",
        )
        label(ax, "Observed against fitted", f"Fitted {short(response)}", short(response))
    else:
        _draw_line(ax, line)
        label(ax, "Line of best fit", short(str(scatter.predictor)), short(response))
    if new is not None:
        ax.vlines(new.x, new.intervals["low"], new.intervals["high"], color=NEW, linewidth=1, zorder=4)
        ax.scatter(new.x, new.intervals["fitted"], color=NEW, marker="D", zorder=5, label="Predicted")
    if dates:
        _show_dates(ax)
    # The corner that the line leaves free. Matplotlib's own search is slow over a density.
    falls = line is not None and len(line.x) and line.intervals["fitted"][-1] < line.intervals["fitted"][0]
    ax.legend(loc="upper right" if falls else "upper left", fontsize="small", framealpha=0.6).set_zorder(2.5)


def _draw_line(ax: Axes, line: Predictions) -> None:
    x, y = line
    ax.plot(x, y["fitted"], color=FIT, linewidth=1.3, path_effects=halo(), label="Fit")
    if np.isfinite(y["mean_low"]).any():
        name = "95% interval of the mean"
        ax.fill_between(x, y["mean_low"], y["mean_high"], color=FIT, alpha=0.15, linewidth=0, label=name)
    if np.isfinite(y["low"]).any():
        ax.plot(x, y["low"], "--", color=FIT, linewidth=0.8, label="95% interval of a new row")
        ax.plot(x, y["high"], "--", color=FIT, linewidth=0.8)


def _show_dates(ax: Axes) -> None:
    """Unless matplotlib counts days from elsewhere, or cannot name years so remote."""
    from matplotlib import dates

    first, last = dates.date2num(np.array(["0001-01-01", "9999-01-01"], "datetime64[D]"))  # type: ignore[no-untyped-call]
    low, high = ax.get_xlim()
    if np.datetime64(dates.get_epoch()) == _UNIX_EPOCH and first < low and high < last:  # type: ignore[no-untyped-call]
        locator = dates.AutoDateLocator()  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
