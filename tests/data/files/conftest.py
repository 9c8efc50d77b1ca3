import polars as pl
import pytest

from streamols._data.files import delimited, open_files


@pytest.fixture
def read():
    """Read files whole, into a dict of lists."""

    def read(paths, columns=None, labels=(), numbers=(), **options):
        table = open_files(paths, options)
        frames = [batch.frame for batch in table.batches(columns or table.names, labels, numbers)]
        return pl.concat(frames).to_dict(as_series=False)

    return read


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2000)
