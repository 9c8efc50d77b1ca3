"""Draw the pictures in docs/images. Run `python docs/draw_images.py`."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

import streamols as so

DOCS = Path(__file__).parent


def save(figure, name):
    """With a palette, which makes the file a third of the size."""
    png = BytesIO()
    figure.savefig(png, dpi=72)
    picture = (
        Image.open(png).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    )
    picture.save(DOCS / "images" / name, optimize=True)


pizza = DOCS.parent / "examples" / "pizza.csv"
save(so.regress(pizza, "sales").plot(pizza, predict_at=[10, 30]), "fit.png")

seven = DOCS.parent / "examples" / "seven-points.csv"
save(so.regress(seven, "y").diagnose(seven).plot(), "few-rows.png")

rng = np.random.default_rng(0)
x = rng.gamma(9, size=10_000_000)
y = 2 * x + x**2 / 20 + x / 4 * rng.standard_normal(len(x))
save(so.regress(x, y).diagnose(x, y).plot(), "many-rows.png")
