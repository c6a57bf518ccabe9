import pytest

from fedgrav.sources import Overrides, concatenate, files, open_source
from fedgrav.sources.formats import lines


@pytest.fixture
def read(tmp_path):
    """Writes text or bytes to a file, and gives its source and all its rows."""

    def read(content, like=None, **overrides):
        path = tmp_path / "input"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        source = open_source(path, Overrides(**overrides), like)
        return source, concatenate(list(source))

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small file span many batches."""

    def shrink(size=600):
        monkeypatch.setattr(lines, "BLOCK_BYTES", size)
        monkeypatch.setattr(files, "MAX_BATCH_CELLS", size)
        monkeypatch.setattr(lines, "_READ_BYTES", 97)

    return shrink
