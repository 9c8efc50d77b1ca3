import pytest

from streamols._data.files import delimited
from streamols._data.files.coding import as_polars
from streamols._data.files.source import Files
from streamols._data.request import Request


@pytest.fixture
def read():
    """Read files whole, into a dict of lists."""

    def read(paths, columns=None, labels=(), numbers=(), **options):
        table = Files(paths, options)
        request = Request(columns or table.schema.names, frozenset(labels), frozenset(numbers))
        frames = [batch.columns for batch in table.batches(request)]
        return {
            name: [cell for frame in frames for cell in as_polars(name, frame[name])]
            for name in request.columns
        }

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
