import io
import subprocess
import sys
from urllib.error import URLError

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.utils import Bunch

from sapwood.streams import read
from sapwood.streams.files import spool
from sapwood.streams.options import Options
from sapwood.streams.sources import open_stream


@pytest.fixture
def no_copies(monkeypatch, tmp_path):
    monkeypatch.delenv("SAPWOOD_DATA", raising=False)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))


def offline(**_):
    raise URLError("no route")


@pytest.mark.parametrize(
    ("name", "n_rows"), [("electricity", 45_312), ("covertype", 581_012), ("airlines", 539_383)]
)
def test_data_sets_come_from_the_folder(data_folder, monkeypatch, name, n_rows):
    monkeypatch.setattr("sapwood.streams.datasets.fetched", None)
    assert read(name).n_rows == n_rows
    expected = pq.ParquetFile(data_folder / f"{name}.parquet").iter_batches(100)
    assert read(name, limit=100).read_all().to_pydict() == next(expected).to_pydict()


@pytest.mark.usefixtures("no_copies")
def test_a_data_set_is_fetched_once(monkeypatch):
    bunch = Bunch(
        data=np.array([[1, 0.5], [np.nan, 2]]),
        target=np.array(["UP", "DOWN"], object),
        feature_names=["day", "price"],
        categories={"day": ["1", "2"]},
    )
    expected = {"day": ["2", None], "price": [0.5, 2.0], "target": ["UP", "DOWN"]}
    for fetch in (lambda data_id, **_: {151: bunch}[data_id], offline):
        monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
        assert read("electricity").read_all().to_pydict() == expected


@pytest.mark.usefixtures("no_copies")
@pytest.mark.parametrize("name", ["airlines", "covertype"])
def test_offline(monkeypatch, name):
    monkeypatch.setattr("sklearn.datasets.fetch_openml", offline)
    monkeypatch.setattr("sklearn.datasets.fetch_covtype", offline)
    with pytest.raises(OSError, match=f"could not be downloaded.*SAPWOOD_DATA.*{name}.parquet"):
        read(name)


def test_a_file_comes_before_a_built_in_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sea").write_text("depth\n3\n")
    (tmp_path / "led").mkdir()
    assert read("sea").schema.names == ["depth"]
    assert read("led").n_rows == 200_000
    with pytest.raises(FileNotFoundError, match="did you mean 'agrawal'"):
        read("agrawl")
    with pytest.raises(OSError, match="led"):
        read(tmp_path / "led")


@pytest.mark.parametrize(
    "option",
    [
        *({"format": "xml"}, {"decimal": ";"}, {"date_order": "ydm"}, {"separator": "::"}),
        *({"encoding": "klingon"}, {"encoding": "hex"}, {"limit": -1}, {"seed": -1}),
    ],
)
def test_bad_options_name_their_flag(option):
    [name] = option
    with pytest.raises(ValueError, match="--" + name.replace("_", "-")):
        read("sea", **option)


class Endless(io.RawIOBase):
    def readable(self):
        return True

    def readinto(self, buffer):
        data = b"10,20.5\n" * (len(buffer) // 8)
        buffer[: len(data)] = data
        return len(data)


def test_an_endless_pipe_is_read_to_the_limit_in_bounded_memory(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(Endless())))
    monkeypatch.setattr(spool, "IN_MEMORY", 2**20)
    before = pa.total_allocated_bytes()
    stream = read("-", limit=1_000_000)
    assert pa.total_allocated_bytes() - before < 2**21
    assert sum(batch["column1"].to_numpy().sum() for batch in stream) == 10_000_000


def test_importing_leaves_the_heavy_libraries_alone():
    code = (
        "import sys, sapwood; before = set(sys.modules); import sapwood.streams;"
        "print({'sklearn', 'openpyxl', 'pandas'} & (set(sys.modules) - before))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("header", [[], ["id"]])
def test_lists_of_keys_on_two_sheets_are_not_half_read(tmp_path, header):
    book = openpyxl.Workbook()
    book.active.append(["To be erased"])
    for title, key in ("a", "007"), ("b", "008"):
        sheet = book.create_sheet(title)
        for cell in [*header, key]:
            sheet.append([cell])
    book.save(path := tmp_path / "keys.xlsx")
    options = Options(key="id", holds=lambda key: not header and key in ("007", "008"))
    with pytest.raises(ValueError, match=r"several sheets hold tables \('a', 'b'\)"):
        open_stream(path, options)
