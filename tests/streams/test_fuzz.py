"""Whatever is in a file, it is read whole or refused with a ValueError."""

import os
import random
import re
from contextlib import suppress

import pytest

from sapwood.streams import read
from tests.streams.test_delimited import SAVED
from tests.streams.test_formats import ARFF, SAME

ROUNDS = int(os.environ.get("SAPWOOD_FUZZ_ROUNDS", "120"))
SEEDS = {
    **SAME,
    "arff": ARFF.encode(),
    "svm": b"+1 1:0.5 3:-1e3 # note\n-1 qid:2 2:7\n",
    "txt": (SAVED["padded title"] + 'Total,"a\nb",1.2.2024 9:00,"(1,234)",\n').encode(),
    "columns.json": b'{"id":{"0":1,"1":2},"size":{"0":1.5,"1":null},"a":{"0":"x","1":"y"}}',
    "wrapped.json": b'{"n": 2, "data": [{"id": 1, "a": "xxxxxx"}, {"id": 2, "a": "yyyyyy"}]}',
    "split.json": b'{"columns":["id","a"],"index":[0,1],"data":[[1,"xxxxxxxx"],[2,"yyyyyyyy"]]}',
    "values.json": b'[["id","a"],[1,"xxxxxxxxxxxx"],[2,"yyyyyyyyyyyy"]]',
    "tsv": b"a\tb\tc\n1,234\t5%\t01/02/24\n-7\t$1.5\t13/02/24\n",
}
PIECES = [
    *(bytes([byte]) for byte in b",;\t\n\r \"'\\{}[]:%#.-+e09?\0\xff"),
    *(b"9" * 25, b"NA", b"inf", b"@data\n", b"\\ud800", b"\xc2\xa0", b"0000", b",,,\n"),
]
OPTIONS = [{}, {}, {"header": False}, {"key": "id"}, {"decimal": ","}, {"numbers": ["a", "size"]}]


def mutate(data, rng):
    for _ in range(rng.randint(1, 5)):
        i = rng.randint(0, len(data))
        j = rng.randint(0, len(data))
        piece = rng.choice([rng.choice(PIECES), rng.choice(PIECES), b"", data[j : j + 20]])
        data = data[:i] + piece + data[i + rng.choice([0, 1, len(piece), 8]) :]
    return data


@pytest.mark.parametrize("ending", SEEDS)
def test_mutated_files(tmp_path, ending):
    rng = random.Random(ending)
    path = tmp_path / f"data.{ending}"
    path.write_bytes(SEEDS[ending])
    assert read(path).read_all().num_rows >= 2
    accepted = 0
    for _ in range(ROUNDS):
        path.write_bytes(data := mutate(SEEDS[ending], rng))
        stream, message = None, str(path)
        try:
            stream = read(path, **rng.choice(OPTIONS))
            assert stream.read_all().num_rows == stream.n_rows, data
            accepted += stream.n_rows > 0
        except (ValueError, OSError) as error:
            message = str(error)
            # Only Parquet is parsed as it is iterated.
            assert stream is None or ending == "parquet", data
        assert message.startswith(str(path)), data
    # Refusing everything must not pass. Delimited text survives most edits, other formats few.
    assert accepted >= ROUNDS * (0.25 if ending in ("csv", "tsv", "txt") else 0.015)


def test_every_line_is_read_refused_or_noted(tmp_path):
    rng = random.Random(0)
    path, read_whole, cut_off = tmp_path / "data.csv", 0, 0
    firsts = ["#{}", "# {}", "k{}", "{}", "Total", "New York", "sum", "", "#x{}y"]
    for _ in range(ROUNDS):
        rows = [
            [
                rng.choice(firsts).format(i),
                *rng.choices(["1", "2.5", "", "a b"], k=rng.choice([0, 1, 2, 2, 2])),
            ]
            for i in range(rng.randint(1, 8))
        ]
        path.write_text("id,a,b\n" + "".join(",".join(row) + "\n" for row in rows))
        with suppress(ValueError):
            try:
                stream = read(path, key="id", header=True)
            except ValueError as error:
                if "cut off" not in str(error):
                    raise
                assert len([row for row in rows if any(row)][-1]) < 3, rows
                cut_off += 1
                continue
            left_out = [
                re.match(r"left out (\d*)", note) for note in stream.notes if " empty " not in note
            ]
            noted = sum(int(found[1] or 1) for found in left_out if found)
            assert stream.n_rows + noted == sum(map(any, rows)), (rows, stream.notes)
            read_whole += 1
    assert read_whole > 0.9 * (ROUNDS - cut_off) > 0.7 * ROUNDS
