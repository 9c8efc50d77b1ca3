"""Slopes and validation errors against alpha."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from streamols._inference.arithmetic import Floats
from streamols._inference.penalty import Penalty
from streamols._model.summary import Summary
from streamols._report.canvas import ALERT, AS_TEXT, GUIDE, axes_for, figure_of, label, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from streamols._inference.validation import Validation

_MOST_NAMED = 8  # lines; the others are grey
_LONGEST_NAME = 24


def draw_path(ax: Any, summary: Summary, alphas: Floats, slopes: Floats, penalty: Penalty) -> Figure:
    """`slopes` are response × term × alpha. Per standard deviation, terms of any unit can be compared."""
    [ax], design, moments = axes_for(1, ax), summary.design, summary.moments
    terms, responses = design.term_names(design.predictors, False), design.spec.responses
    names = terms if len(responses) == 1 else [f"{y} ~ {term}" for y in responses for term in terms]
    deviations = moments.norms()[list(design.predictors)] / np.sqrt(moments.weight)
    lines = (slopes * deviations[:, None]).reshape(-1, len(alphas))
    order = np.argsort(-abs(lines).sum(axis=1), kind="stable")
    ax.plot(alphas, lines[order[_MOST_NAMED:]].T, color=GUIDE, linewidth=0.6, alpha=0.6)
    named = ax.plot(alphas, lines[order[:_MOST_NAMED]].T, marker="." * (len(alphas) < 10))
    _legend(ax, named, [short(names[j], _LONGEST_NAME) for j in order[:_MOST_NAMED]])
    return _finish(ax, "Path of the slopes", "Slope × standard deviation of its term", alphas, penalty.alpha)


def draw_errors(ax: Any, validation: Validation) -> Figure:
    [ax], n_folds, curves = axes_for(1, ax), validation.errors.shape[2], []
    for alphas, errors in zip(validation.alphas, validation.errors, strict=True):
        mean, spread = errors.mean(axis=1), errors.std(axis=1, ddof=1) / np.sqrt(n_folds)
        curves += ax.plot(alphas, mean, marker="." * (len(alphas) < 10))
        ax.fill_between(
            alphas, mean - spread, mean + spread, color=curves[-1].get_color(), alpha=0.2, linewidth=0
        )
    if len(curves) > 1:
        _legend(ax, curves, [f"l1_ratio {penalty.l1_ratio:g}" for penalty in validation.penalties])
    title = f"Error on {n_folds} folds, least at alpha = {validation.best.alpha:.3g}"
    return _finish(ax, title, "Mean squared error ± standard error", validation.alphas, validation.best.alpha)


def _legend(ax: Axes, lines: list[Any], names: list[str]) -> None:
    legend = ax.legend(lines, ["…"] * len(lines), fontsize="small", framealpha=0.7)
    for text, name in zip(legend.get_texts(), names, strict=True):  # it would skip a name that starts with _
        text.set(text=name, **AS_TEXT)


def _finish(ax: Axes, title: str, quantity: str, alphas: Floats, chosen: float) -> Figure:
    if chosen > 0 and alphas.min() > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min(initial=alphas.max() or 1.0))
    ax.axvline(chosen, color=ALERT, linestyle="--", linewidth=1)
    label(ax, title, "alpha", quantity)
    return figure_of(ax)
