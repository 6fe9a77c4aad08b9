import base64
import json
import lzma

import numpy as np
import pytest

import sapwood
from sapwood.persistence.format import VERSION
from tests.model import zoo
from tests.model.write_old_files import FOLDER

ENTRIES = {
    f"{path.stem}/{kind}": entry
    for path in sorted(FOLDER.glob("*.json"))
    for kind, entry in json.loads(path.read_text()).items()
}


def test_todays_format_has_its_files():
    assert any(name.startswith(f"version-{VERSION}/") for name in ENTRIES)


@pytest.mark.parametrize("name", ENTRIES)
def test_an_old_file_loads_predicts_and_learns(name, tmp_path):
    entry = ENTRIES[name]
    (tmp_path / "old").write_bytes(lzma.decompress(base64.b64decode(entry["xz"])))
    model = sapwood.load(tmp_path / "old")
    np.testing.assert_allclose(zoo.answers(model, entry["rows"]), entry["answers"], atol=1e-12)
    before = model.to_dict()
    assert model.partial_fit(*zoo.examples(model, 100)).to_dict() != before
