"""Whatever is in a file, it is read whole or refused with a ValueError."""

import os
import random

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
