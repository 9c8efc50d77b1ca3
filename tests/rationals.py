"""Arrays of exact fractions, as the reference for the kernels."""

from fractions import Fraction

import numpy as np


def exactly(values):
    values = np.asarray(values)
    return np.array([Fraction(value) for value in values.ravel().tolist()]).reshape(values.shape)


def of_parts(parts):
    """The sum along the first axis, as of a double-double number's parts."""
    return exactly(parts).sum(axis=0)


def error(ours, exact):
    return abs(ours - exact).astype(float)


def centred_products(data, weights=None):
    values = exactly(data)
    weights = exactly(np.ones(len(values)) if weights is None else weights)
    values = values - weights @ values / weights.sum()
    return values.T * weights @ values


def products_of(moments, prefix=""):
    arrays = moments.to_arrays()
    lower = np.zeros((moments.width,) * 2, dtype=object)
    lower[np.tril_indices(moments.width)] = of_parts(arrays[prefix + "products"])
    scales = exactly(arrays[prefix + "scales"])
    return (lower + np.tril(lower, -1).T) * np.outer(scales, scales)


def relative_error(ours, exact):
    """The worst in a Gram matrix, as a share of the two columns' lengths' product."""
    lengths = np.sqrt(exact.diagonal().astype(float))
    return (error(ours, exact) / np.outer(lengths, lengths)).max()
