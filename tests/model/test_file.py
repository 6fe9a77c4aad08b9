import datetime as dt
import io
import math
import tracemalloc
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy

import sapwood
from sapwood.persistence import format as file
from sapwood.persistence.values import RAW_DTYPES
from tests.oracles import model_file

VALUES = [
    *(None, True, 7, -(10**300), 0.1, -0.0, math.inf, math.nan, "é\0\udc80", b"\xff"),
    *((1, ("a", 2.0)), {3}, range(1, 9, 2), {1: "a"}, {"$": "array", "value": [0]}),
    *(Decimal("1.10"), Fraction(1, 3), UUID(int=5), dt.date(1, 1, 1), dt.time(1, 2, 3, 4)),
    dt.datetime(2024, 2, 29, 1, 2, 3, 4),
    dt.datetime(2024, 1, 1, tzinfo=dt.UTC),
    dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
    dt.timedelta(days=-30, microseconds=1),
    *(np.float32(0.1), np.float64("nan"), np.uint64(2**64 - 1), np.True_, np.str_("a")),
    *(np.datetime64("2024-01-01"), np.datetime64(1, "ns"), np.timedelta64(30, "D")),
    *(np.array(["a", "bc"]), np.array(["a", 1, (1, 2)], dtype=object)),
    pd.Timestamp("2024-01-01 00:00:00.000000001", tz="Asia/Tokyo"),
    *(pd.Timedelta(days=30), pd.Timedelta(-1, "ns")),
]


def written(contents):
    buffer = io.BytesIO()
    file.write(buffer, contents)
    return buffer.getvalue()


def read(data):
    return file.read(io.BytesIO(data))


@pytest.fixture
def refusal(tmp_path):
    def load(data):
        (tmp_path / "bad.sapwood").write_bytes(data)
        with pytest.raises(ValueError, match=r"cannot load .*bad\.sapwood: ") as caught:
            sapwood.load(tmp_path / "bad.sapwood")
        return str(caught.value).partition("bad.sapwood: ")[2]

    return load


@pytest.mark.parametrize("value", VALUES, ids=ascii)
def test_a_value_comes_back_with_its_type(value):
    back = read(written({"in": [value]}))["in"][0]
    assert (type(back), repr(back)) == (type(value), repr(value))


def test_a_random_generator_goes_on_where_it_was():
    generator = np.random.RandomState(3)
    generator.normal()
    assert read(written(generator)).normal(size=3).tolist() == generator.normal(size=3).tolist()


@given(
    st_numpy.arrays(
        st.sampled_from([order + name for name in RAW_DTYPES for order in "<>"]),
        st_numpy.array_shapes(min_dims=0, min_side=0),
    )
)
def test_arrays_come_back_whatever_their_layout(array):
    for back, sent in zip(read(written([array, array.T])), [array, array.T], strict=True):
        np.testing.assert_array_equal(back, sent.astype(sent.dtype.str[1:]), strict=True)
        assert back.flags.c_contiguous
        assert back.flags.writeable


def test_the_layout_is_the_documented_one():
    array = np.arange(6, dtype=np.int32).reshape(2, 3)
    contents, arrays = model_file.take_apart(written({"a": array, "b": (1,)}))
    assert contents == {"a": {"$": "array", "value": [0]}, "b": {"$": "tuple", "value": [1]}}
    np.testing.assert_array_equal(arrays[0], array, strict=True)
    np.testing.assert_array_equal(read(model_file.assemble(contents, arrays))["a"], array)


def test_arrays_are_not_copied_on_the_way(tmp_path):
    array = np.arange(1_000_000.0)
    with open(tmp_path / "big", "w+b") as handle:
        tracemalloc.start()
        file.write(handle, array)
        writing = tracemalloc.get_traced_memory()[1]
        back = file.read(handle)
        reading = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert writing < 0.1 * array.nbytes
    assert reading < 1.1 * array.nbytes
    np.testing.assert_array_equal(back, array)


SMALL = written({"a": np.arange(3.0), "b": "text"})


def test_every_truncation_is_named(refusal):
    assert refusal(b"") == "the file is empty"
    for size in range(1, len(SMALL)):
        assert "truncated" in refusal(SMALL[:size])
    assert "corrupt" in refusal(SMALL + b"\n")


def test_every_flipped_bit_is_noticed():
    for bit in range(8 * len(SMALL)):
        data = bytearray(SMALL)
        data[bit // 8] ^= 1 << bit % 8
        with pytest.raises(ValueError, match=r"corrupt|not a sapwood model|newer"):
            read(data)


def test_foreign_and_newer_files(refusal):
    assert refusal(b"a,b\n1,2\n") == "it is not a sapwood model file"
    assert "version 5, newer" in refusal(model_file.join([], {}, b"", version=5))


@pytest.mark.parametrize("name", ["load", "to_river", "os.system", "Model", "__class__", 7, None])
def test_a_file_can_name_only_a_model(refusal, name):
    contents = {"class": name, "parameters": {}, "metadata": {}, "learned": None}
    assert "which this sapwood does not have" in refusal(model_file.join([], contents, b""))


@pytest.mark.parametrize(
    ("index", "raw", "cause"),
    [
        ([["O", [1]]], bytes(8), "unknown type"),
        ([["f8", [2**39]]], bytes(8), "do not match"),
        ([["f8", [-1, -1]]], bytes(8), "impossible shape"),
        ([["f8", [0, 2**50]]], b"", "impossible shape"),
        ([["b1", [1]]], b"\2", "booleans"),
        ([7], b"", "malformed"),
    ],
)
def test_a_lying_index(refusal, index, raw, cause):
    assert cause in refusal(model_file.join(index, {}, raw))


@pytest.mark.parametrize(
    "contents",
    [
        b"[" * 100_000,
        b"\xff",
        b"9" * 100_000,
        {"$": "array", "value": [0]},
        {"$": "eval", "value": ["1"]},
        {"$": "numpy", "value": ["O", 1]},
        {"$": "numpy", "value": ["M8[s],O", 1]},
        {"$": "fraction", "value": ["1e999999999"]},
        {"$": "objects", "value": ["U", ["x" * 10_000] + [""] * 10_000]},
        {"$": "random-state", "value": [[1] * 624, 10**6, 0, 0.0]},
        {"$": "datetime", "value": ["2024-01-01T00:00+00:00", "../zone"]},
    ],
    ids=lambda contents: ascii(contents)[:40],
)
def test_malformed_values(contents):
    with pytest.raises((ValueError, TypeError, KeyError, RecursionError)):
        read(model_file.join([], contents, b""))


def test_a_missing_file_is_the_usual_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        sapwood.load(tmp_path / "absent")
