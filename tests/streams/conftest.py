import itertools

import pytest

from sapwood.streams import read


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """`write(contents, name)` gives the path of a new file."""
    folder = tmp_path_factory.mktemp("files")
    count = itertools.count()

    def write(contents, name="data.csv"):
        path = folder / f"{next(count)}-{name}"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return write


@pytest.fixture(scope="session")
def load(write):
    """`load(contents, name, **options)` gives what `read` makes of it, as lists by column."""

    def load(contents, name="data.csv", **options):
        stream = read(write(contents, name), **options)
        assert all(batch.schema == stream.schema for batch in stream)
        table = stream.read_all()
        assert table.num_rows == stream.n_rows
        return table.to_pydict()

    return load


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of a few lines, set aside on disk, so that a small file takes a big one's paths."""
    from sapwood.streams.files import spool, text

    whole = text.Text.chunk
    monkeypatch.setattr(
        text.Text, "chunk", lambda self, size: whole(self, min(size, 50) if self.line else 200)
    )
    monkeypatch.setattr(spool, "IN_MEMORY", 500)
