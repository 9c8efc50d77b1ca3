"""A small table with a column of each kind."""

import numpy as np
import pandas as pd


def sales(n=90, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": rng.uniform(1, 5, n),
            "b": rng.normal(size=n),
            "town": rng.choice(["Ash", "Elm", "Oak"], n),
            "day": np.datetime64("2024-01-01", "us") + rng.integers(0, 300, n).astype("m8[D]"),
            "w": rng.uniform(0.5, 2, n),
            "firm": rng.integers(1, 9, n),
        }
    )
    return frame.assign(y=9 + 2 * frame.a - frame.b + (frame.town == "Elm") + rng.normal(size=n))
