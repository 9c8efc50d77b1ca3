"""A plot takes no longer for many rows than for a million."""

from io import BytesIO

import numpy as np
import pytest
from racing import best_time

import streamols as so

plt = pytest.importorskip("matplotlib.pyplot")
plt.switch_backend("agg")


def rendered(figure):
    figure.savefig(BytesIO(), format="png")
    plt.close(figure)


def sample(n_rows):
    x, errors = np.random.default_rng(0).standard_normal((2, n_rows))
    return x, x + errors


def test_the_residual_plots_of_100_million_rows_take_as_long_as_of_one_million(note):
    chunks = [sample(1_000_000)]
    few, many = (so.regress(chunks * repeats).diagnose(chunks * repeats) for repeats in (1, 100))
    seconds = [best_time(lambda: rendered(diagnostics.plot()))[0] for diagnostics in (few, many)]  # noqa: B023
    note(f"the residual plots take {seconds[0]:.2f} s for 1M rows, and {seconds[1]:.2f} s for 100M")
    assert seconds[1] < 1.25 * seconds[0]


@pytest.mark.parametrize("n_rows", [10, 10_000, 1_000_000])
def test_plot_of_the_fit(race, n_rows):
    x, y = sample(n_rows)

    def with_statsmodels():
        import statsmodels.api as sm

        rendered(sm.graphics.plot_fit(sm.OLS(y, sm.add_constant(x)).fit(), 1, vlines=n_rows <= 10_000))

    race(lambda: rendered(so.regress(x, y).plot(x, y)), {"statsmodels": with_statsmodels})
