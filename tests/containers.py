"""A pandas frame in each form of data. Every function takes the frame, and a folder for files."""

from itertools import count

import dask.dataframe as dd
import polars as pl
import pyarrow as pa
import pytest

_NUMBERS = count()


def as_csv(frame, folder):
    frame.to_csv(path := folder / f"rows-{next(_NUMBERS)}.csv", index=False)
    return path


def as_parquet(frame, folder):
    frame.to_parquet(path := folder / f"rows-{next(_NUMBERS)}.parquet", index=False)
    return path


def as_arrow(frame, _=None):
    return pa.Table.from_pandas(frame, preserve_index=False)


def as_chunks(frame, _=None):
    cut = len(frame) // 3
    return [frame[:0], frame[:1], frame[1 : cut + 1], frame[cut + 1 :]]


CONTAINERS = {
    "pandas": lambda frame, _: frame,
    "polars": lambda frame, _: pl.from_pandas(frame),
    "lazy": lambda frame, _: pl.from_pandas(frame).lazy(),
    "arrow": as_arrow,
    "stream": lambda frame, _: as_arrow(frame).to_reader(len(frame) // 3 + 1),
    "dict": lambda frame, _: {name: frame[name].to_numpy() for name in frame},
    "chunks": as_chunks,
    "generator": lambda frame, _: iter(as_chunks(frame)),
    "dask": lambda frame, _: dd.from_pandas(frame, npartitions=3, sort=False),
    "csv": as_csv,
    "parquet": as_parquet,
}


def containers(*names, but=()):
    """Runs a test with each of these, by default all, as `contain`."""
    names = [name for name in names or CONTAINERS if name not in but]
    return pytest.mark.parametrize("contain", [CONTAINERS[name] for name in names], ids=names)


every_container = containers()
every_rereadable = containers(but=["stream", "generator"])
